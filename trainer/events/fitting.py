"""Fits the ranker on replayed moments, and stops on the latest of them."""

from collections.abc import Callable, Sequence

from rankq.trainer import boosting
from rankq.trainer.events.examples import examples, joined
from rankq.trainer.events.log import Log
from rankq.trainer.events.splits import count_of_cuts, learning_splits, stopping_split
from rankq.trainer.options import OBJECTIVES, Objective, TrainOptions
from rankq.trainer.parameters import by_main_name

_MOST_MOMENTS = 24_000
_FEWEST_GROUPS = 300  # with fewer, trees learn noise and a blend does better
_STOPPING_MOMENTS = 4_000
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
    """The chosen objective's first, then the others' if they are to be compared. None on too little data."""
    cuts, parts = count_of_cuts(log), list[boosting.Groups]()
    report(f"Replaying the log at {cuts} cuts")
    for number, split in enumerate(learning_splits(log)):
        parts += examples(split, features, _MOST_MOMENTS // cuts, options.seed + number)
    count = sum(len(part.offsets) - 1 for part in parts)
    if count < _FEWEST_GROUPS:
        return {}
    train, parts = (
        joined(parts),
        list(examples(stopping_split(log), features, _STOPPING_MOMENTS, options.seed)),
    )
    validation = joined(parts) if parts else None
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
