"""Fits the ranker on replayed moments, and stops early on later ones."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from rankq.shared.signals.snapshot import Snapshot
from rankq.trainer.events.examples import Examples, examples, joined
from rankq.trainer.events.log import Log
from rankq.trainer.events.splits import Split, learning_splits, stopping_split
from rankq.trainer.learning import boosting, listwise
from rankq.trainer.learning.groups import Groups
from rankq.trainer.learning.parameters import by_main_name
from rankq.trainer.options import OBJECTIVES, Objective, TrainOptions

_MOMENTS = 26_000, 120_000  # the fewest and the most that are asked for
_EVENTS_PER_MOMENT = 40  # a large log's cuts cost far more than asking them does
_STOPPING_MOMENTS = 4_000
_FEWEST_GROUPS = 300  # with fewer, trees learn noise and a blend does better
_MOST_THREADS = 2  # each holds a whole set of tables
_MOST_ROUNDS = 120
_BASE_MARGIN = 0.5  # of the best linear weights, which leaves the trees room to overrule them
_PARAMETERS = {
    "max_depth": 5,
    "eta": 0.12,
    "max_bin": 64,
    "min_child_weight": 20,
    "colsample_bytree": 0.4,
    "subsample": 1.0,
    "lambda": 50,
}


class Fitted(NamedTuple):
    base_margin: dict[str, float]  # by channel
    fits: dict[Objective, boosting.Fit]  # the chosen objective's first, then any to compare it with


def fit_rankers(log: Log, final: Snapshot, options: TrainOptions, report: Callable[[str], None]) -> Fitted:
    """Empty on too little data."""
    learning, stopping = _replay(log, final, options.seed, report)
    if learning is None:
        return Fitted({}, {})
    found = listwise.linear_weights(learning.orders, learning.groups.labels, learning.groups.offsets)
    weights = np.round(_BASE_MARGIN * found, 3)

    def started(given: Examples) -> Groups:
        return given.groups._replace(base_margin=(given.orders @ weights - weights.sum()).astype(np.float32))

    chosen: Objective = options.objective or "listwise"
    fits, count = {}, len(learning.groups.offsets) - 1
    for objective in dict.fromkeys([chosen, *(OBJECTIVES if options.compare else ())]):
        report(f"Fitting {objective} on {count:,} moments and {len(final.features)} features")
        fits[objective] = boosting.fit(
            started(learning),
            started(stopping) if stopping else None,
            objective=objective,
            parameters=_PARAMETERS | by_main_name(options.parameters),
            seed=options.seed,
            most_rounds=options.rounds or _MOST_ROUNDS,
            names=final.features,
            scheduler=options.scheduler,
        )
    return Fitted(dict(zip((c.name for c in final.channels), weights.tolist(), strict=True)), fits)


def _replay(
    log: Log, final: Snapshot, seed: int, report: Callable[[str], None]
) -> tuple[Examples | None, Examples | None]:
    """The moments to learn from, and those to stop on."""
    splits = list(learning_splits(log))
    report(f"Replaying the log at {len(splits)} cuts")

    def replayed(split: Split, most: int, number: int) -> list[Examples]:
        return list(examples(split, final, most, seed + number))

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        later = pool.submit(replayed, stopping_split(log), _STOPPING_MOMENTS, 0)
        shares = [int(np.clip(len(log) // _EVENTS_PER_MOMENT, *_MOMENTS)) // max(len(splits), 1)] * len(
            splits
        )
        parts = [part for own in pool.map(replayed, splits, shares, range(len(splits))) for part in own]
    if sum(len(part.groups.offsets) - 1 for part in parts) < _FEWEST_GROUPS:
        return None, None
    return joined(parts), joined(later.result()) if later.result() else None
