"""Turns replayed moments into labelled rows for XGBoost."""

from collections.abc import Iterator, Sequence

import numpy as np

from rankq.shared.arrays import offsets_of
from rankq.shared.ranker import Aligned
from rankq.trainer.boosting import Groups
from rankq.trainer.events.cut import tables_before
from rankq.trainer.events.replay import choose_moments, outcomes, replay
from rankq.trainer.events.splits import Split
from rankq.trainer.metrics.formulas import group_numbers

MOMENTS_PER_USER = 100
AHEAD = 5  # events after the moment that also count as likes
AHEAD_DISCOUNT = 0.3
NEGATIVES_KEPT = 0.25


def examples(split: Split, features: Sequence[str], most: int, seed: int) -> Iterator[Groups]:
    """A like that recall missed is not added, since no worker would ever see such a row."""
    log = split.log
    moments = choose_moments(log, split.since, split.until, most, MOMENTS_PER_USER, seed)
    if not len(moments) or log.time.min() >= split.since:
        return
    tables = tables_before(log, split.since, seed)
    align, random = Aligned(tables.snapshot.features, features), np.random.default_rng(seed)
    for batch, candidates, columns in replay(log, tables, moments):
        liked = outcomes(log, batch, AHEAD, AHEAD_DISCOUNT, split.horizon)
        labels = liked.of_candidates(candidates, tables.index_of)
        query = group_numbers(candidates.offsets)
        teaches = np.bincount(query, labels, len(batch)) > 0
        kept = teaches[query] & ((labels > 0) | (random.random(len(labels)) < NEGATIVES_KEPT))
        sizes = np.bincount(query[kept], minlength=len(batch))[teaches]
        yield Groups(align(columns[:, kept]).T, labels[kept], offsets_of(sizes))


def joined(parts: Sequence[Groups]) -> Groups:
    return Groups(
        np.ascontiguousarray(np.concatenate([part.features for part in parts])),
        np.concatenate([part.labels for part in parts]),
        offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
    )
