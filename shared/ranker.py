"""From features to scores between 0 and 1: by trees, or by a blend of the channels' own orders."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from rankq.shared.arrays import Array, Floats, Ints, Offsets
from rankq.shared.forest import Forest
from rankq.shared.kernel import kernel
from rankq.shared.queries import Candidates, Queries
from rankq.shared.recall.kit.ranked import no_places, offer
from rankq.shared.release import Release
from rankq.shared.snapshot import Snapshot

_TIE_BREAK = 1e-4  # hot's say in a blend that gives it none


class Scored(NamedTuple):
    queries: Queries
    candidates: Candidates
    columns: Floats
    scores: Floats

    def of_query(self, q: int) -> tuple[Ints, Floats, Ints]:
        """Its candidates' items, scores and channels."""
        offsets, items, channels = self.candidates
        own = slice(offsets.item(q), offsets.item(q + 1))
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
    def __init__(self, snapshot: Snapshot, forest: Forest, features: Sequence[str]) -> None:
        self.forest = forest
        self.align = Aligned(snapshot.features, features)

    def score(self, columns: Floats, offsets: Offsets) -> Floats:
        margins = self.forest.predict(self.align(columns))
        scores: Floats = 1 / (1 + np.exp(-margins.clip(-60, 60)))
        return scores


class Blend:
    """A weighted mean of the channels' scores, each over its best in the query."""

    def __init__(self, snapshot: Snapshot, weights: Mapping[str, float]) -> None:
        weights = {"hot": _TIE_BREAK} | dict(weights)
        used = [channel for channel in snapshot.channels if weights.get(channel.name)]
        self.rows = np.array([snapshot.features.index(f"{c.name}: {c.features[0]}") for c in used])
        self.weights = np.array([weights[channel.name] for channel in used], np.float32)
        self.weights /= self.weights.sum()

    def score(self, columns: Floats, offsets: Offsets) -> Floats:
        # NumPy's own sum would add in another order for a lone row than for a batch.
        scores: Floats = reduce(np.add, self.parts(columns, offsets))
        return scores

    def parts(self, columns: Floats, offsets: Offsets) -> Floats:
        """[channels, rows]: what each adds to a score."""
        own, sizes = np.fmax(columns[self.rows], 0), np.diff(offsets)
        best = np.maximum.reduceat(own, offsets[:-1][sizes > 0], axis=1).repeat(sizes[sizes > 0], axis=1)
        parts: Floats = self.weights[:, None] * own / (best + np.float32(1e-30))
        return parts


def ranker_of(release: Release, snapshot: Snapshot) -> Ranker:
    if "blend" in release.settings:
        return Blend(snapshot, release.settings["blend"])
    return Trees(snapshot, Forest.from_arrays(release.arrays), release.settings["features"])


@kernel
def shown(scores: Array) -> Array:
    """To six decimals, as results give them."""
    rounded = np.empty(len(scores))
    for row in range(len(scores)):
        rounded[row] = np.rint(np.float64(scores[row]) * 1e6) / 1e6
    return rounded


def best_rows(scores: Floats, candidates: Candidates, count: int) -> Ints:
    """[queries, count] rows, padded with -1. Of equal scores, the one recalled first leads."""
    return _best_rows(scores, candidates.offsets, count)


@kernel
def best_of_each(scores: Floats, offsets: Offsets, counts: Offsets) -> Ints:
    """The best counts[q] rows of each query, or all that it has, end to end."""
    rows, size = np.empty(len(scores), np.int32), 0
    for q in range(len(counts)):
        if counts[q]:
            for row in _best_rows(scores, offsets[q : q + 2], counts[q])[0]:
                if row >= 0:
                    rows[size] = row
                    size += 1
    return rows[:size]


@kernel
def _best_rows(scores: Floats, offsets: Offsets, count: int) -> Ints:
    rows, kept = no_places(len(offsets) - 1, count)
    for q in range(len(rows)):
        for row in range(offsets[q], offsets[q + 1]):
            score = max(scores[row], np.float32(1e-37))  # `offer` takes only what is above 0
            if score > kept[q, count - 1]:
                offer(rows[q], kept[q], np.int32(row), score)
    return rows
