"""A worker follows the live pointer and the experiment, and no answer mixes two releases."""

import gc
import threading
import weakref
from dataclasses import replace

import pytest

from rankq import CorruptRelease, NoRelease, RankRequest, ScoreRequest
from rankq.shared.store import health, models
from rankq.shared.store.releases import experiments, releases
from rankq.worker import release_cache as cache
from tests.support.site import eventually, ids, in_thread

REQUEST = {"user_id": "u1", "at": 2e9}


@pytest.fixture
def by_popularity(trained):
    return trained.release.with_settings(blend={"hot": 1.0})


def test_twenty_publications_under_load_give_no_error_and_no_mixed_answer(site, trained, by_popularity):
    expected = {site.release: site.answer(REQUEST).items}
    other = trained.publish(site.store, by_popularity)
    expected[other] = site.answer(REQUEST).items
    assert expected[other] != expected[site.release]
    with in_thread(site.worker):
        for turn in range(20):
            like, release = [(site.release, trained.release), (other, by_popularity)][turn % 2]
            newest = trained.publish(site.store, release)
            expected[newest] = expected[like]
            releases.prune(site.store)
            for job in site.client.enqueue_many([REQUEST] * 30):
                result = site.client.result(job.id)
                assert result.items == expected[result.release]
        eventually(lambda: site.client.recommend(**REQUEST).release == newest)


def test_jobs_are_answered_while_a_release_loads(site, trained, monkeypatch):
    loading, may_finish, prepare = threading.Event(), threading.Event(), cache._prepare

    def prepare_slowly(*arguments):
        loading.set()
        may_finish.wait(30)
        return prepare(*arguments)

    with in_thread(site.worker):
        site.client.recommend("u1")
        monkeypatch.setattr(cache, "_prepare", prepare_slowly)
        newest = trained.publish(site.store)
        assert loading.wait(30)
        assert site.client.recommend("u1").release == site.release
        may_finish.set()
        eventually(lambda: site.client.recommend("u1").release == newest)


def test_a_replaced_release_is_freed_with_no_full_garbage_collection(site, trained):
    """A worker runs none, so a reference cycle in a release would keep it for good."""
    site.answer(REQUEST | {"exclude": ["i1"], "exclude_tags": ["tea"], "caps": {"brand": 2}})
    arrays = site.worker.scorer.releases.get("default").by_id[site.release].engine.release.arrays
    old = [weakref.ref(array) for array in arrays.values()]
    del arrays
    gc.collect()  # which makes the release old
    site.client.enqueue(RankRequest(candidates=[]))
    site.drain()
    trained.publish(site.store)
    site.drain()
    assert not any(array() is not None for array in old)


def test_a_corrupt_release_is_refused_and_the_worker_keeps_its_own(site, trained):
    site.drain()
    corrupt = trained.publish(site.store)
    site.redis.setrange(site.store.key("release", corrupt, "0"), 500, "damage")
    assert site.answer(REQUEST).release == site.release
    trained.publish(site.store, replace(trained.release, arrays={}))
    assert site.answer(REQUEST).release == site.release
    with pytest.raises(CorruptRelease, match="rankq rollback"):
        cache.ReleaseCache(site.store).get("default")


def test_each_user_gets_their_own_arm_of_an_experiment(site, by_popularity):
    treatment = releases.put(site.store, by_popularity).id
    experiment = experiments.start(site.store, site.release, treatment, share=0.5)
    jobs = site.client.enqueue_many([{"user_id": f"u{number}"} for number in range(40)])
    site.drain()
    results = [site.client.result(job.id) for job in jobs]
    assert [result.release for result in results] == [experiment.arm_of(f"u{n}") for n in range(40)]
    assert {result.release for result in results} == {site.release, treatment}
    experiments.stop(site.store)
    treated = next(result.user_id for result in results if result.release == treatment)
    assert site.answer({"user_id": treated}).release == site.release


def test_a_deleted_model_is_not_served_from_memory(site, trained):
    before = ids(site.answer(REQUEST))
    models.delete(site.store)
    site.client.record("u1", "another")
    with pytest.raises(NoRelease):
        site.worker.scorer.score_one(ScoreRequest(**REQUEST))
    models.delete(site.store)
    trained.install(site.store)
    assert ids(site.answer(REQUEST)) == before


def test_a_release_that_needs_a_missing_signal_says_so_in_jobs_and_in_the_status(site, trained):
    signals = [*trained.release.settings.signals, "seasonal"]
    trained.publish(site.store, trained.release.with_settings(signals=signals))
    with in_thread(site.worker):
        with pytest.raises(CorruptRelease, match="seasonal"):
            site.client.recommend("u1")
        eventually(lambda: "seasonal" in " ".join(health.report(site.store, ["default"])["problems"]))
