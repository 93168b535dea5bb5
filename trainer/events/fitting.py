"""Fits the ranker on replayed moments, and stops early on later ones."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from rankq.trainer import boosting
from rankq.trainer.events.examples import examples, joined
from rankq.trainer.events.log import Log
from rankq.trainer.events.splits import Split, learning_splits, stopping_split
from rankq.trainer.options import OBJECTIVES, Objective, TrainOptions
from rankq.trainer.parameters import by_main_name

_MOST_MOMENTS = 26_000
_STOPPING_MOMENTS = 4_000
_FEWEST_GROUPS = 300  # with fewer, trees learn noise and a blend does better
_MOST_THREADS = 2  # each holds a whole set of tables
_MOST_ROUNDS = 120
_PARAMETERS = {
    "max_depth": 5,
    "eta": 0.12,
    "max_bin": 64,
    "min_child_weight": 20,
    "colsample_bytree": 0.4,
    "subsample": 1.0,
    "lambda": 50,
}


def fit_rankers(
    log: Log, features: Sequence[str], options: TrainOptions, report: Callable[[str], None]
) -> dict[Objective, boosting.Fit]:
    """The chosen objective's first, then the others' if they are to be compared. Empty on too little data."""
    splits = list(learning_splits(log))
    report(f"Replaying the log at {len(splits)} cuts")

    def replayed(split: Split, most: int, number: int) -> list[boosting.Groups]:
        return list(examples(split, features, most, options.seed + number))

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        later = pool.submit(replayed, stopping_split(log), _STOPPING_MOMENTS, 0)
        shares = [_MOST_MOMENTS // max(len(splits), 1)] * len(splits)
        parts = [part for own in pool.map(replayed, splits, shares, range(len(splits))) for part in own]
    count = sum(len(part.offsets) - 1 for part in parts)
    if count < _FEWEST_GROUPS:
        return {}
    train, validation = joined(parts), joined(later.result()) if later.result() else None
    del parts, splits
    chosen: Objective = options.objective or "listwise"
    fits = {}
    for objective in dict.fromkeys([chosen, *(OBJECTIVES if options.compare else ())]):
        report(f"Fitting {objective} on {count:,} moments and {len(features)} features")
        fits[objective] = boosting.fit(
            train,
            validation,
            objective=objective,
            parameters=_PARAMETERS | by_main_name(options.parameters),
            seed=options.seed,
            most_rounds=options.rounds or _MOST_ROUNDS,
            names=features,
            scheduler=options.scheduler,
        )
    return fits
