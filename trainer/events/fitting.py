"""Fits the ranker on replayed moments, and stops on the latest of them."""

from collections.abc import Callable, Sequence

import numpy as np

from rankq.trainer import boosting
from rankq.trainer.events.examples import examples, joined
from rankq.trainer.events.log import Log
from rankq.trainer.events.splits import learning_splits
from rankq.trainer.options import OBJECTIVES, Objective, TrainOptions
from rankq.trainer.parameters import by_main_name

_MOST_MOMENTS = 24_000
_FEWEST_GROUPS = 300  # with fewer, trees learn noise and a blend does better
_VALIDATION_SHARE = 0.1
_MOST_ROUNDS = 150
_PARAMETERS = {
    "max_depth": 6,
    "eta": 0.08,
    "max_bin": 64,
    "min_child_weight": 10,
    "colsample_bytree": 0.6,
    "subsample": 1.0,
    "lambda": 10,
}


def fit_rankers(
    log: Log, features: Sequence[str], options: TrainOptions, report: Callable[[str], None]
) -> dict[Objective, boosting.Fit]:
    """The chosen objective's first, then the others' if they are to be compared. None on too little data."""
    splits, parts = list(learning_splits(log)), list[boosting.Groups]()
    for number, split in enumerate(splits, 1):
        report(f"Replaying the log, cut {number} of {len(splits)}")
        parts += examples(split, features, _MOST_MOMENTS // len(splits), splits[-1].until, options.seed)
    count = sum(len(part.offsets) - 1 for part in parts)
    if count < _FEWEST_GROUPS:
        return {}
    groups = joined(parts)
    del parts
    train, validation = map(groups.take, np.split(np.arange(count), [int(count * (1 - _VALIDATION_SHARE))]))
    del groups
    chosen: Objective = options.objective or "pointwise"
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
