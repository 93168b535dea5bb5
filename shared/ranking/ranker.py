"""From features to scores between 0 and 1: by trees, or by a blend of the channels' own orders."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rankq.shared.contract.release import EventRelease
from rankq.shared.numeric.arrays import Array, Floats, Ints, Offsets
from rankq.shared.numeric.forest import Forest
from rankq.shared.numeric.kernel import kernel
from rankq.shared.ranking.channel_scores import WeightedChannels
from rankq.shared.signals.queries import Candidates, Queries
from rankq.shared.signals.snapshot import Snapshot

_TIE_BREAK = 1e-4  # hot's say in a blend that gives it none


class ScoredCandidates(NamedTuple):
    queries: Queries
    candidates: Candidates
    columns: Floats
    model_scores: Floats  # the ranker's own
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
    """Trees add to a base margin, since their steps alone blur the order among the best candidates."""

    def __init__(
        self, snapshot: Snapshot, forest: Forest, features: Sequence[str], base_margin: Mapping[str, float]
    ) -> None:
        self.forest = forest
        self.align = Aligned(snapshot.features, features)
        self.base_margin = WeightedChannels(snapshot, base_margin, rooted=True)
        self.offset = np.float32(-sum(base_margin.values()))  # the best of every channel starts at 0

    def score(self, columns: Floats, offsets: Offsets) -> Floats:
        margins = self.forest.predict(self.align(columns)) + self.base_margin.score(columns, offsets)
        scores: Floats = 1 / (1 + np.exp(-(margins + self.offset).clip(-60, 60)))
        return scores


class Blend(WeightedChannels):
    """A weighted mean of the channels' orders."""

    def __init__(self, snapshot: Snapshot, weights: Mapping[str, float]) -> None:
        super().__init__(snapshot, {"hot": _TIE_BREAK} | dict(weights), rooted=False)
        self.weights /= self.weights.sum()


def ranker_of(release: EventRelease, snapshot: Snapshot) -> Trees | Blend:
    settings = release.settings
    if settings.blend is not None:
        return Blend(snapshot, settings.blend)
    return Trees(snapshot, Forest.from_arrays(release.arrays), settings.features, settings.base_margin)


@kernel
def rounded(scores: Array) -> Array:
    """To six decimals, as results give them."""
    rounded = np.empty(len(scores))
    for row in range(len(scores)):
        rounded[row] = np.rint(np.float64(scores[row]) * 1e6) / 1e6
    return rounded
