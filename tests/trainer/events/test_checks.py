"""The gate, on a generated shop: poison stays out or does no harm, and healthy trainings go live."""

import random

import numpy as np
import pytest

from rankq.shared.ranking.ranker import ranker_of
from rankq.shared.signals.queries import Candidates
from rankq.trainer.evaluation import gate
from rankq.trainer.evaluation.hold_out import HoldOut, Outcomes
from rankq.trainer.events import checks
from rankq.trainer.events.checks import tables_of
from rankq.trainer.events.replay import hold_out_moments, score_hold_out
from rankq.trainer.events.splits import Split
from tests.support.event_logs import fit, log_of, shop_rows, stock

_, ROWS = shop_rows(users=500, items=400, events=10_000)
OLD, NEWER, END = ROWS[:8_000], ROWS[8_000:8_800], ROWS[8_800][2]


@pytest.fixture(scope="module")
def live():
    return fit(stock(OLD))[0]


@pytest.fixture(scope="module")
def quality():
    """NDCG@10 on the clean events that no training here is given."""
    log = log_of(ROWS)

    def measure(release):
        tables = tables_of(release, log)
        rankers = {"it": ranker_of(release, tables.snapshot)}
        return np.nanmean(
            score_hold_out(log, tables, hold_out_moments(Split(log, END, np.inf)), rankers).ndcg("it")
        )

    return measure


def retrain(live, rows, **options):
    store = stock(OLD)
    gate.publish(store, live)
    return fit(stock(rows, store=store), **options)


def flood(bots, each):
    at = OLD[-1][2]
    return [
        (f"bot{bot}", f"i{395 + n % 5}", at + 1 + bot + n, "purchase")
        for bot in range(bots)
        for n in range(each)
    ]


def backdated():
    draw = random.Random(0)
    return [(user, draw.choice(OLD)[1], at + 7, kind) for user, _, at, kind in OLD]


@pytest.mark.parametrize("with_fresh_events", [False, True])
@pytest.mark.parametrize(
    "poison", [flood(1, 5_000), flood(1_000, 5), backdated()], ids=["bot", "bots", "backdated"]
)
def test_poison_stays_out_or_costs_under_five_percent(live, quality, poison, with_fresh_events):
    release, objection = retrain(live, poison + NEWER * with_fresh_events)
    assert objection or quality(release) > 0.95 * quality(live)


def disguised(user_of, at_of, others=0):
    """A flood on three items, in which each round also holds some ordinary events."""
    draw = random.Random(0)
    return [
        (user_of(n), item, at_of(n), "purchase")
        for n in range(3_000 if others == 0 else 150)
        for item in ["i397", "i398", "i399", *(row[1] for row in draw.sample(OLD, others))]
    ]


@pytest.mark.parametrize(
    "poison",
    [
        disguised(lambda n: OLD[n][0], lambda n: END + n),
        disguised("bot{}".format, lambda n: END - n, others=4),
        disguised("bot{}".format, lambda n: END),
    ],
    ids=["by known users", "among ordinary events", "most of the log at one time"],
)
def test_a_disguised_flood_is_named(live, poison):
    assert "on 3 of the items" in retrain(live, NEWER + poison)[1]


def test_a_flood_is_found_in_a_log_without_times():
    store = stock([(user, item, None, kind) for user, item, _, kind in OLD])
    gate.publish(store, fit(store)[0])
    release, _ = fit(stock(disguised("bot{}".format, lambda n: None), store=store), refresh=True)
    assert any("on 3 of the items" in note for note in release.evaluation["notes"])


def test_new_items_that_take_over_every_day_are_no_flood():
    draw = random.Random(0)
    news = [
        (f"u{draw.randrange(200)}", f"story{n // 500}-{draw.randrange(8)}", END + n) for n in range(4_000)
    ]
    store = stock(news[:3_500])
    gate.publish(store, fit(store)[0])
    release, objection = fit(stock(news[3_500:], store=store))
    assert objection is None
    assert not any("flood" in note for note in release.evaluation["notes"])


@pytest.mark.parametrize("poison", [flood(1_000, 5), backdated()], ids=["bots", "backdated"])
def test_a_refresh_is_checked_too(live, quality, poison):
    release, objection = retrain(live, poison, refresh=True)
    assert objection or quality(release) > 0.95 * quality(live)


def test_a_clearly_worse_ranker_is_objected_to_with_the_figures(live):
    _, objection = retrain(live, NEWER, parameters={"min_child_weight": 1e9})
    assert "NDCG@10" in objection


def test_a_worse_ranker_is_objected_to_without_new_events_too(live):
    assert "same held-out events" in retrain(live, [], parameters={"min_child_weight": 1e9})[1]


def test_the_published_tables_are_judged_apart_from_the_ranker(live):
    """The next-item table holds the latest moments' answers, so serving its order only seems better."""
    reciting = live.with_settings(blend={"next": 1.0})
    assert retrain(reciting, [])[1] is None


def test_the_whole_log_after_its_first_few_events_is_no_flood(store):
    gate.publish(store, fit(stock(ROWS[:40], store=store))[0])
    release, objection = fit(stock(OLD, store=store))
    assert objection is None
    assert not any("flood" in note for note in release.evaluation["notes"])


def test_ten_healthy_retrainings_in_a_row_all_go_live(store):
    done = 0
    for size in (4_000, 4_000, 4_003, 4_100, 4_500, 4_520, 5_500, 5_800, 7_000, 7_010, 7_400):
        release, objection = fit(stock(ROWS[done:size], store=store), seed=size)
        assert objection is None
        gate.publish(store, release)
        done = size


def test_a_refresh_keeps_the_ranker_and_follows_a_trend(live):
    release, objection = retrain(
        live, [(f"fan{n}", "i399", OLD[-1][2] + n) for n in range(300)], refresh=True
    )
    assert objection is None
    assert release.settings.hot[0] == "i399" != live.settings.hot[0]
    assert release.arrays["booster"].tobytes() == live.arrays["booster"].tobytes()


@pytest.mark.parametrize(("missed_items", "refused"), [(1, False), (40, True)])
def test_a_loss_on_one_item_is_chance_however_many_users_pick_it(missed_items, refused):
    moments = np.arange(400)
    missed = moments < 80
    items = np.where(missed, moments % missed_items, moments)
    liked = Outcomes(np.arange(401), items, np.ones(400, np.float32))
    candidates = Candidates(np.arange(401) * 2, np.zeros(800, np.int32), np.zeros(800, np.int32))
    labels = np.tile(np.float32([1, 0]), 400)
    ours, theirs = (
        HoldOut(moments, moments, liked, candidates, labels, {"": scores})
        for scores in (np.where(missed.repeat(2), 1 - labels, labels), labels)
    )
    assert bool(checks._judge("", ours, theirs).objection) == refused
