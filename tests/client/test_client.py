import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from unittest.mock import Mock

import fakeredis
import pytest
import redis

import rankq
from rankq import (
    Client,
    InvalidInput,
    JobFailed,
    NoRelease,
    NoWorker,
    QueueFull,
    ScoreRequest,
    SimilarRequest,
)
from rankq.shared.contract.pseudonym import pseudonym
from rankq.shared.store.connection import connect
from tests.support.site import Site, eventually, ids, in_thread


def test_importing_the_client_loads_nothing_heavy():
    code = "import sys; from rankq import *; Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "scipy", "xgboost", "duckdb"} & set(loaded)
    assert "rankq.client" in loaded
    with pytest.raises(AttributeError):
        rankq.Missing  # noqa: B018


def test_the_whole_loop_runs_on_fakeredis(trained):
    site = Site(connect(fakeredis.FakeRedis(server=fakeredis.FakeServer(), decode_responses=True)), trained)
    assert site.client.latest("u1") is None
    first = site.answer({"user_id": "u1", "exclude_seen": True})
    assert site.client.record("u1", first.items[0].item_id, type="click", request_id=first.request_id)
    assert first.items[0].item_id not in ids(site.answer({"user_id": "u1", "exclude_seen": True}))


@pytest.mark.parametrize(
    "options", [{}, {"decode_responses": True}, {"protocol": 3}, {"socket_timeout": 0.5}]
)
def test_the_apps_own_connection_serves_and_is_left_as_it_is(site, redis_url, options):
    own = redis.Redis.from_url(redis_url, **options)
    client = Client(own)
    with pytest.raises(NoWorker):
        client.recommend("u1", timeout=0.6 if "socket_timeout" in options else 0)
    with in_thread(site.worker):
        assert client.recommend("u1") == client.latest("u1")
        assert client.enqueue("u2").latest_result(timeout=4).return_value["user_id"] == "u2"
    assert own.get_connection_kwargs().items() >= options.items()
    assert own.get_retry() is None


def test_threads_that_share_a_client_get_their_own_answers(site):
    users = [f"u{number}" for number in range(150)]
    with in_thread(site.worker), ThreadPoolExecutor(20) as pool:
        assert [result.user_id for result in pool.map(site.client.recommend, users)] == users
        assert "i7" not in ids(site.client.similar("i7", n=3))
        assert site.client.recommend(7).user_id == "7"


def test_a_clients_model_is_the_default_of_every_call(site, trained):
    trained.install(site.store.of("other"))
    client = Client(site.redis, model="other")
    jobs = client.enqueue_many(
        [ScoreRequest(user_id="u1"), SimilarRequest(item_id="i1"), {"model": "default"}]
    )
    site.drain()
    assert [client.result(job).model for job in jobs] == ["other", "other", "default"]
    assert client.latest("u1") == site.client.latest("u1", model="other") != site.client.latest("u1")


def test_only_a_plain_request_replaces_the_stored_list(site):
    plain = site.answer({"user_id": "u1", "n": 4})
    for fields in {"exclude": ["i1"]}, {"events": [{"item_id": "i1"}]}, {"candidates": ["i1"]}:
        site.answer({"user_id": "u1", **fields})
    site.answer(SimilarRequest(user_id="u1", item_id="i1"))
    assert site.client.latest("u1") == plain
    assert len(site.logged()) == 5


def test_a_list_computed_ahead_is_logged_when_it_is_first_read(site):
    ahead = site.answer({"user_id": "u1", "shown": False})
    assert site.logged() == []
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(site.client.latest, ["u1"] * 16)) == [ahead] * 16
    assert site.logged() == [pseudonym(ahead.request_id)]


def test_an_unavailable_item_is_in_no_later_answer(site):
    before = site.answer({"user_id": "u1"})
    gone = {before.items[0].item_id, site.client.recommend(timeout=0, fallback=True).items[0].item_id}
    site.client.put_items({"item_id": item_id, "available": False} for item_id in gone)
    later = [
        site.client.result(before.request_id),
        site.client.latest("u1"),
        site.client.recommend("u1", timeout=0, fallback=True),
        site.client.recommend(timeout=0, fallback=True),
        site.answer({"user_id": "u1"}),
        site.answer({"n": 1000}),
    ]
    assert all(result.items and not gone & set(ids(result)) for result in later)


def test_a_job_that_nobody_waits_for_is_not_scored(site):
    with pytest.raises(NoWorker, match="Start `rankq worker`"):
        site.client.recommend("u1", timeout=0.05)
    assert site.queue.count == 0
    assert site.redis.keys("rq:job:*") == []


def test_the_job_of_a_caller_that_died_expires_at_its_deadline(site, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(site.redis, "xread", Mock(side_effect=KeyboardInterrupt))
        site.client.recommend("u1", timeout=0.05)
    eventually(lambda: not site.redis.keys("rq:job:*"))
    site.drain()
    assert (site.worker.counters["dropped"], site.logged(), site.client.latest("u1")) == (1, [], None)


def test_a_result_that_is_late_can_be_asked_for_again(site):
    job = site.client.enqueue("u1")
    with pytest.raises(NoWorker):
        site.client.result(job.id, timeout=0.01)
    site.drain()
    assert site.client.result(job.id, timeout=0).request_id == job.id
    with pytest.raises(JobFailed, match="no job"):
        site.client.result("unknown")


def test_a_fallback_says_so_obeys_the_request_and_is_logged(site, trained):
    stored, hot = site.answer({"user_id": "u1"}), trained.release.settings.hot
    seen = {event.item_id for event in trained.events if event.user_id == "u2"}

    def fallback(user, **fields):
        result = site.client.recommend(user, timeout=0, fallback=True, **fields)
        assert site.logged()[-1] == pseudonym(result.request_id) != pseudonym(stored.request_id)
        return result.fallback, ids(result)

    assert fallback("u1", n=3, exclude=ids(stored)[:1]) == ("stored", ids(stored)[1:4])
    assert fallback("new") == ("hot", hot[:10])
    assert fallback("u2", n=1000, exclude_seen=True) == (
        "hot",
        [item_id for item_id in hot if item_id not in seen],
    )
    assert fallback("u2", exclude_seen=False) == ("hot", hot[:10])
    assert fallback("u1", candidates=["unknown", hot[5], hot[2]]) == ("hot", [hot[2], hot[5], "unknown"])


def test_a_full_queue_takes_none_of_the_jobs(site):
    client = Client(site.redis, most_queued=1_000)
    with pytest.raises(QueueFull, match="1,000 jobs"):
        client.enqueue_many([{}] * 1_001)
    assert site.queue.count == 0
    client.enqueue_many([{}] * 1_000)
    with pytest.raises(QueueFull):
        client.recommend("u1")
    assert client.recommend("u1", fallback=True).fallback == "hot"


def test_an_untrained_model_is_named_with_or_without_a_worker(site):
    with pytest.raises(NoRelease, match="'other' has no release"):
        site.client.recommend("u1", model="other", timeout=0)
    with in_thread(site.worker), pytest.raises(NoRelease, match="'other' has no release"):
        site.client.recommend("u1", model="other")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.recommend("u1", n=0), "n: "),
        (lambda client: client.recommend("u1", colour="red"), "colour"),
        (lambda client: client.enqueue({"two\nlines": 1}), "lines"),
        (
            lambda client: client.recommend(events=[{"item_id": "i" * 500, "event_id": "e" * 500}] * 10_000),
            "8 MB",
        ),
        (lambda client: client.recommend("u1", timeout=float("nan")), "timeout"),
        (lambda client: client.recommend("u1", candidates=["i"] * 10_001), "candidates"),
        (lambda client: client.enqueue_many([{"user_id": "u1"}, {"user_id": ""}]), "user_id"),
        (lambda client: client.enqueue_many({"user_id": "u1"}), "Give a list"),
        (lambda client: client.rank([{"item_id": "d", "features": {"f": "x" * 2**25}}]), "32 MB"),
        (lambda client: client.rank([{"item_id": "d", "features": [1.5]}]), "features"),
        (lambda client: client.record("u1", "i1", timestamp="yesterday"), "timestamp"),
        (lambda client: client.put_items([{"title": "Tea"}]), "item_id"),
        (lambda client: client.latest("u1", model="a:b"), "model"),
        (lambda client: client.forget(None), "user_id"),
        (lambda client: client.result(None), "job or its id"),
        (lambda client: client.recommend("u1", filters={"brand": "\ud800"}), "Unicode"),
    ],
)
def test_bad_input_is_refused_in_one_line_and_nothing_is_written(store, call, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        call(Client(store.redis))
    assert "\n" not in str(refusal.value)
    assert store.redis.keys() == []


def test_every_spelling_of_a_time_means_the_same():
    spellings = 1_767_225_600, 1_767_225_600_000, "1767225600", "2026-01-01T02:00+02:00", date(2026, 1, 1)
    assert {ScoreRequest(at=at).at for at in (*spellings, datetime(2026, 1, 1))} == {1_767_225_600}


def test_merging_gives_the_user_the_visitors_history(site):
    site.client.record("visitor", "i5", timestamp=2e9)
    site.client.put_users([{"user_id": "member", "country": "NZ"}])
    site.client.merge_users("visitor", "member")
    assert "i5" not in ids(site.answer({"user_id": "member", "n": 1000, "exclude_seen": True}))
    assert "i5" in ids(site.answer({"user_id": "visitor", "n": 1000, "exclude_seen": True}))
