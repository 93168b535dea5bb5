"""Count which items stand near each other in users' histories."""

from typing import NamedTuple

import numpy as np

from rankq.shared.numeric.arrays import Floats, Ints, Offsets, offsets_of
from rankq.shared.numeric.kernel import kernel
from rankq.shared.numeric.top_k import empty_top_k, insert_top_k
from rankq.shared.signals.kit.table import Table
from rankq.shared.signals.training_data import FEWEST_LINKING, Likes, TrainingData

_HALF_LIFE = 0.5  # of a pair's age
_ONE_SITTING = 3600.0  # seconds; a pair further apart counts for less


class _Sources(NamedTuple):
    offsets: Offsets  # [items + 1], into `events`
    events: Offsets  # [likes]: their places, by item
    freshness: Floats  # [likes]


class _Window(NamedTuple):
    before: int
    after: int
    same_moment: float


def nearby(
    data: TrainingData, *, before: int, after: int, same_moment: float, damping: float, width: int
) -> Table:
    """Row i: the items within a window of events around i, as a share of i's users.

    `same_moment` is the weight of a pair in one basket, and `damping` the power of an item's
    popularity that its weight is divided by. A user counts once for each pair of items, and
    a pair with one user is left out.
    """
    likes = data.likes
    freshness = np.exp2(-likes.age / np.float32(_HALF_LIFE))
    users = np.bincount(data.pairs.item, np.exp2(-data.pairs.age / _HALF_LIFE), data.items)
    scale = ((users / users.mean() + 1) ** -damping).astype(np.float32)
    offsets, by_item = (
        offsets_of(np.bincount(likes.item, minlength=data.items)),
        np.argsort(likes.item, kind="stable"),
    )
    sources, window = _Sources(offsets, by_item, freshness), _Window(before, after, same_moment)
    items, weights = _count(likes, sources, window, scale, width)
    weights /= users[:, None] + 2
    return Table.from_padded(items, weights)


@kernel
def _count(
    likes: Likes, sources: _Sources, window: _Window, scale: Floats, width: int
) -> tuple[Ints, Floats]:
    user, item, moment, time, _, _ = likes
    offsets, events_by_item, freshness = sources
    before, after, same_moment = window
    best, scores = empty_top_k(len(scale), width)
    sums, touched = np.zeros(len(scale), np.float32), np.empty(len(scale), np.int32)
    last_user = np.zeros(len(scale), np.int32)  # plus 1, so that 0 means untouched
    voters = np.zeros(len(scale), np.int32)
    for source in range(len(scale)):
        size = 0
        for place in range(offsets[source + 1] - 1, offsets[source] - 1, -1):
            event = events_by_item[place]
            for other in range(max(event - before, 0), min(event + after + 1, len(item))):
                target, steps = item[other], abs(moment[other] - moment[event])
                if user[other] != user[event] or target == source or last_user[target] == user[event] + 1:
                    continue
                if steps == 0 and same_moment == 0:
                    continue
                if last_user[target] == 0:
                    touched[size] = target
                    size += 1
                last_user[target], voters[target] = user[event] + 1, voters[target] + 1
                closeness = same_moment if steps == 0 else 1 / np.sqrt(steps)
                sitting = 1.0 if abs(time[other] - time[event]) < _ONE_SITTING else 0.5
                sums[target] += closeness * sitting * freshness[event]
        for place in range(size):
            target = touched[place]
            if voters[target] >= FEWEST_LINKING and sums[target] * scale[target] > scores[source, width - 1]:
                insert_top_k(best[source], scores[source], target, sums[target] * scale[target])
            sums[target], last_user[target], voters[target] = 0, 0, 0
    return best, scores
