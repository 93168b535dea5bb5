import os

import pytest
import xgboost
from distributed import LocalCluster

from rankq.shared.contract.errors import JobFailed
from rankq.trainer.learning import boosting, cluster
from tests.support import labelled_rows
from tests.support.redis_server import free_port

TRAIN, LATER = labelled_rows.groups(300), labelled_rows.groups(300, seed=1)


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        yield local.scheduler_address


@pytest.mark.parametrize("objective", ["pointwise", "rank:ndcg", "listwise"])
def test_two_processes_reach_the_quality_of_one(scheduler, objective):
    train, later = (groups._replace(base_margin=groups.features[:, 4]) for groups in (TRAIN, LATER))
    local, spread = (
        boosting.fit(
            train, later, objective=objective, parameters={"nthread": 1}, most_rounds=15, scheduler=address
        )
        for address in (None, scheduler)
    )
    best = [max(fit.curves["validation likelihood"]) for fit in (local, spread)]
    assert best[1] == pytest.approx(best[0], rel=0.02)


def test_losing_a_worker_is_a_clear_error(scheduler):
    class Dies(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 2 and xgboost.collective.get_rank() == 1:
                os._exit(1)

    with pytest.raises(JobFailed, match="Nothing was published"):
        cluster.train(scheduler, {"objective": "reg:squarederror"}, TRAIN, 50, None, [Dies()])


def test_a_scheduler_that_is_not_there_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with pytest.raises(JobFailed, match="Cannot reach"):
        boosting.fit(TRAIN, None, scheduler=f"tcp://127.0.0.1:{free_port()}")
