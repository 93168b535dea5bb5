"""Grows a booster on a Dask cluster. Its workers need rankq installed."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import numpy as np
import xgboost

from rankq.shared.contract.errors import InvalidInput, JobFailed
from rankq.trainer.evaluation.formulas import group_numbers
from rankq.trainer.learning.groups import Groups
from rankq.trainer.learning.parameters import cause_of

try:
    import dask.array
    import distributed
    import xgboost.dask
    from distributed.comm.addressing import get_address_host
except ImportError:
    raise InvalidInput("--scheduler needs Dask. Install rankq[dask].") from None

CONNECT_SECONDS = 10


def connect(address: str) -> Any:
    """A client of a cluster that has a worker. Close it."""
    dask_api: Any = distributed
    try:
        client = dask_api.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise JobFailed(f"Cannot reach the Dask scheduler: {cause_of(error)}. Check --scheduler.") from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except OSError:
        client.close()
        raise JobFailed(f"The Dask cluster has no worker. Start one: dask worker {address}") from None
    return client


def train(
    address: str,
    settings: dict[str, Any],
    groups: Groups,
    rounds: int,
    custom: Any,
    callbacks: Sequence[xgboost.callback.TrainingCallback],
) -> xgboost.Booster:
    boosting = {"num_boost_round": rounds, "obj": custom, "callbacks": callbacks}
    client = connect(address)
    try:
        workers = sorted(client.nthreads())[: len(groups.offsets) - 1]
        return _watched(client, workers, lambda: _grow(client, workers, settings, groups, boosting))
    except Exception as error:  # a worker's own error comes back as it was raised there
        raise JobFailed(
            f"Training on the Dask cluster failed ({cause_of(error) or type(error).__name__}). "
            "Nothing was published: train again."
        ) from None
    finally:
        client.close()


def _grow(
    client: Any, workers: list[str], settings: dict[str, Any], groups: Groups, boosting: dict[str, Any]
) -> xgboost.Booster:
    ranks = settings["objective"].startswith("rank:")
    # Whole groups stay together, since pairs are made within a worker.
    edges = groups.offsets[np.linspace(0, len(groups.offsets) - 1, len(workers) + 1).astype(int)]
    arrays: Any = dask.array

    def shared_out(values: Any) -> Any:
        if values is None:
            return None
        return arrays.concatenate(
            [
                arrays.from_delayed(
                    client.scatter(part, workers=[worker], hash=False), part.shape, part.dtype
                )
                for worker, part in zip(workers, np.split(values, edges[1:-1]), strict=True)
            ]
        )

    with client.as_current():
        data = xgboost.dask.DaskDMatrix(
            client,
            shared_out(groups.features),
            shared_out(groups.labels),
            base_margin=shared_out(groups.base_margin),
            qid=shared_out(group_numbers(groups.offsets) if ranks else None),
        )
        # XGBoost's tracker would otherwise guess an interface, and may open a wider one than Dask's.
        host = get_address_host(client.scheduler_info()["address"])
        tracker = xgboost.collective.Config(tracker_host_ip=host)
        trained = xgboost.dask.train(client, settings, data, coll_cfg=tracker, **boosting)
    booster: xgboost.Booster = trained["booster"]
    return booster


def _watched(client: Any, workers: list[str], grow: Callable[[], xgboost.Booster]) -> xgboost.Booster:
    """XGBoost can wait for ever for a worker that is gone, so it runs in a thread that may be abandoned."""
    outcome: Future[xgboost.Booster] = Future()

    def run() -> None:
        try:
            outcome.set_result(grow())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not wait([outcome], timeout=0.5).done:
        if lost := set(workers) - set(client.nthreads()):
            raise ConnectionError(f"the worker at {min(lost)} was lost")
    return outcome.result()
