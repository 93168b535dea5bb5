"""What format 1 stored must open in every later version."""

import json

import pytest

from rankq import Client
from rankq.shared.store.events import histories
from rankq.shared.store.metrics import ledger
from rankq.shared.store.releases import releases
from rankq.trainer.online.job import MetricsJob
from tests.format_1 import contents
from tests.support.store_contents import events_of

EXPECTED = json.loads(contents.EXPECTED.read_text())


def assert_same_metrics(found, expected):
    """A later version may count more kinds of figure."""
    overall = {name: found["overall"][name] for name in expected["overall"]}
    assert found | {"overall": overall} == expected | {"overall": pytest.approx(expected["overall"])}


def test_the_dump_is_small_and_nothing_in_it_expires(old):
    assert contents.DUMP.stat().st_size < 500_000
    assert {old.redis.ttl(key) for key in old.redis.scan_iter()} == {-1}


def test_every_record_reads_as_it_was_written(old):
    assert contents.records(old) == EXPECTED["records"]
    assert old.redis.exists(histories.archive_key(old, "heavy"))
    assert sum(row[0] == "heavy" for row in events_of(old)) == 3_500


def test_both_kinds_of_release_give_the_answers_that_they_gave(old):
    for name, scores in contents.answers(old).items():
        assert scores, name
        assert list(scores) == list(EXPECTED["answers"][name]), name
        assert scores == pytest.approx(EXPECTED["answers"][name], rel=1e-4, abs=1e-5), name
    assert "booster" in releases.live(old).arrays


def test_old_event_ids_archived_events_and_tombstones_still_turn_writes_away(old):
    client = Client(old.redis)
    _, item_id, time, kind, _ = min(
        (row for row in events_of(old) if row[0] == "heavy"), key=lambda row: row[2]
    )
    assert not client.record("heavy", item_id, type=kind, timestamp=time)
    assert not client.record("u2", "i5", event_id="order-1")
    assert not client.record("gone", "i5")
    assert client.record("u2", "i5", event_id="order-2")


def test_the_counted_metrics_stand_and_the_log_adds_to_them(old, monkeypatch):
    open_ledger = ledger.Ledger.__init__

    def on_the_day_of_the_dump(self, *arguments, **options):
        open_ledger(self, *arguments, **options)
        self.now = EXPECTED["written"]  # or the job would retire these pages, as they age

    monkeypatch.setattr(ledger.Ledger, "__init__", on_the_day_of_the_dump)
    before = contents.metrics(old)
    MetricsJob(old).run()
    after = contents.metrics(old)

    assert_same_metrics(before, EXPECTED["metrics"])
    assert_same_metrics(after, EXPECTED["metrics_with_the_log"])
    assert [(one["overall"]["clicks"], one["uncounted"]) for one in (before, after)] == [(8, 4), (10, 0)]
