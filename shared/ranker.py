"""From features to scores between 0 and 1: by trees, or by a blend of the channels' own orders."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rankq.shared.arrays import Array, Floats, Ints, Offsets
from rankq.shared.forest import Forest
from rankq.shared.kernel import kernel
from rankq.shared.orders import WeightedOrders
from rankq.shared.queries import Candidates, Queries
from rankq.shared.recall.kit.ranked import no_places, offer
from rankq.shared.release import Release
from rankq.shared.snapshot import Snapshot

_TIE_BREAK = 1e-4  # hot's say in a blend that gives it none


class Scored(NamedTuple):
    queries: Queries
    candidates: Candidates
    columns: Floats
    scores: Floats  # of the first rows; any others were only there to be compared with

    def of_query(self, q: int) -> tuple[Ints, Floats, Ints]:
        """Its candidates' items, scores and channels."""
        offsets, items, channels = self.candidates
        own = slice(offsets.item(q), min(offsets.item(q + 1), len(self.scores)))
        return items[own], self.scores[own], channels[own]


class Ranker(Protocol):
    def score(self, columns: Floats, offsets: Offsets) -> Floats: ...


class Aligned:
    """Puts a snapshot's features in the order that trees were fitted on. One that it lacks is missing."""

    def __init__(self, given: Sequence[str], wanted: Sequence[str]) -> None:
        place = {name: row for row, name in enumerate(given)}
        self.same = list(given) == list(wanted)
        self.rows = np.array([place.get(name, -1) for name in wanted])

    def __call__(self, columns: Floats) -> Floats:
        if self.same:
            return columns
        aligned: Floats = columns[self.rows]
        aligned[self.rows < 0] = np.nan
        return aligned


class Trees:
    """Trees add to a head start, since their steps alone blur the order among the best candidates."""

    def __init__(
        self, snapshot: Snapshot, forest: Forest, features: Sequence[str], head_start: Mapping[str, float]
    ) -> None:
        self.forest = forest
        self.align = Aligned(snapshot.features, features)
        self.head_start = WeightedOrders(snapshot, head_start, rooted=True)
        self.offset = np.float32(-sum(head_start.values()))  # the best of every channel starts at 0

    def score(self, columns: Floats, offsets: Offsets) -> Floats:
        margins = self.forest.predict(self.align(columns)) + self.head_start.score(columns, offsets)
        scores: Floats = 1 / (1 + np.exp(-(margins + self.offset).clip(-60, 60)))
        return scores


class Blend(WeightedOrders):
    """A weighted mean of the channels' orders."""

    def __init__(self, snapshot: Snapshot, weights: Mapping[str, float]) -> None:
        super().__init__(snapshot, {"hot": _TIE_BREAK} | dict(weights), rooted=False)
        self.weights /= self.weights.sum()


def ranker_of(release: Release, snapshot: Snapshot) -> Trees | Blend:
    settings = release.settings
    if "blend" in settings:
        return Blend(snapshot, settings["blend"])
    return Trees(snapshot, Forest.from_arrays(release.arrays), settings["features"], settings["head_start"])


@kernel
def shown(scores: Array) -> Array:
    """To six decimals, as results give them."""
    rounded = np.empty(len(scores))
    for row in range(len(scores)):
        rounded[row] = np.rint(np.float64(scores[row]) * 1e6) / 1e6
    return rounded


@kernel
def best_of_each(scores: Floats, offsets: Offsets, counts: Offsets) -> Ints:
    """The best counts[q] rows of each query, or all that it has, end to end. Of equals, the first leads."""
    rows, size = np.empty(len(scores), np.int32), 0
    for q in range(len(counts)):
        count = min(counts[q], offsets[q + 1] - offsets[q])
        if count:
            best, kept = no_places(1, count)
            for row in range(offsets[q], offsets[q + 1]):
                score = max(scores[row], np.float32(1e-37))  # `offer` takes only what is above 0
                if score > kept[0, count - 1]:
                    offer(best[0], kept[0], np.int32(row), score)
            for row in best[0]:
                if row >= 0:
                    rows[size] = row
                    size += 1
    return rows[:size]
