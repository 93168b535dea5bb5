"""Turns replayed moments into labelled rows for XGBoost."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rankq.shared.numeric.arrays import Floats, offsets_of
from rankq.shared.ranking.channel_scores import WeightedChannels
from rankq.shared.ranking.ranker import Aligned
from rankq.shared.signals.snapshot import Snapshot
from rankq.trainer.evaluation.formulas import group_numbers
from rankq.trainer.events.cut import tables_before
from rankq.trainer.events.replay import choose_moments, outcomes, replay
from rankq.trainer.events.splits import Split
from rankq.trainer.learning.groups import Groups

MOMENTS_PER_USER = 100
AHEAD = 5  # events after the moment that also count as likes
AHEAD_DISCOUNT = 0.3
NEGATIVES_KEPT = 0.25


class Examples(NamedTuple):
    groups: Groups
    orders: Floats  # [rows, channels]: what a base margin weighs


def examples(split: Split, final: Snapshot, most: int, seed: int) -> Iterator[Examples]:
    """In the columns of `final`. A like that recall missed is not added: no worker would see such a row."""
    log = split.log
    moments = choose_moments(log, split.since, split.until, most, MOMENTS_PER_USER, seed)
    if not len(moments) or log.time.min() >= split.since:
        return
    tables = tables_before(log, split.since, seed, for_trees=True)
    align, random = Aligned(tables.snapshot.features, final.features), np.random.default_rng(seed)
    orders = WeightedChannels(final, {channel.name: 1.0 for channel in final.channels}, rooted=True)
    for batch, candidates, columns in replay(log, tables, moments):
        liked = outcomes(log, batch, AHEAD, AHEAD_DISCOUNT, split.horizon)
        labels = liked.of_candidates(candidates, tables.index_of)
        query = group_numbers(candidates.offsets)
        teaches = np.bincount(query, labels, len(batch)) > 0
        kept = teaches[query] & ((labels > 0) | (random.random(len(labels)) < NEGATIVES_KEPT))
        sizes = np.bincount(query[kept], minlength=len(batch))[teaches]
        aligned = align(columns)
        groups = Groups(aligned[:, kept].T, labels[kept], offsets_of(sizes))
        yield Examples(groups, orders.parts(aligned, candidates.offsets)[:, kept].T)


def joined(parts: Sequence[Examples]) -> Examples:
    groups = Groups(
        np.ascontiguousarray(np.concatenate([part.groups.features for part in parts])),
        np.concatenate([part.groups.labels for part in parts]),
        offsets_of(np.concatenate([np.diff(part.groups.offsets) for part in parts])),
    )
    return Examples(groups, np.concatenate([part.orders for part in parts]))
