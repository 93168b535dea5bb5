"""Items whose SVD vectors point the way that the user's history does."""

import numpy as np

from rankq.shared.numeric.arrays import Bytes, Floats, Ints, Offsets
from rankq.shared.numeric.bitset import contains
from rankq.shared.numeric.kernel import kernel
from rankq.shared.numeric.top_k import empty_top_k, insert_top_k
from rankq.shared.signals.kit.item_to_item import VIEW_FEATURES, compare_views
from rankq.shared.signals.queries import ALL, LAST, LASTING, RECENT, VIEWS, Candidates, Liked, Queries
from rankq.shared.signals.signal import Arrays, Channel
from rankq.shared.signals.training_data import DIMENSIONS, TrainingData

_SEARCHED = 1_500  # recall compares against this many of the hottest items; scoring takes any item
_HISTORY = 200


class Embedding(Channel):
    name = "embedding"
    features = VIEW_FEATURES
    quota = 15
    blend_weight = 0.2
    similar_weight = 0.5
    cosine = "recent"

    @classmethod
    def build(cls, data: TrainingData) -> Arrays | None:
        if data.matrix.nnz <= data.users or not data.vectors.any():
            return None
        # Direction alone would recall the rarest items.
        searched = data.vectors[:_SEARCHED] * data.fans[:_SEARCHED, None] ** np.float32(0.15)
        return {"vectors": data.vectors, "searched": np.ascontiguousarray(searched.T)}

    def _tastes(self, queries: Queries) -> Floats:
        if self.name not in queries.memo:
            queries.memo[self.name] = _average(self.arrays["vectors"], queries.liked)
        tastes: Floats = queries.memo[self.name]
        return tastes

    def recall(self, queries: Queries) -> Ints:
        return _nearest(self.arrays["searched"], self._tastes(queries), queries.eligible, self.quota)

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        _cosines(self.arrays["vectors"], self._tastes(queries), candidates.offsets, candidates.item, out[1:])
        compare_views(candidates.offsets, out)


@kernel
def _average(vectors: Floats, liked: Liked) -> Floats:
    """[queries, views, DIMENSIONS]"""
    offsets, items, _, weights, _ = liked
    tastes = np.zeros((len(offsets) - 1, len(VIEWS), DIMENSIONS), np.float32)
    for q in range(len(tastes)):
        for entry in range(offsets[q], min(offsets[q + 1], offsets[q] + _HISTORY)):
            item = items[entry]
            for view in range(len(VIEWS)):
                weight = weights[entry, view]
                if weight > 0 and item < len(vectors):
                    for d in range(vectors.shape[1]):
                        tastes[q, view, d] += weight * vectors[item, d]
    return tastes


@kernel
def _nearest(searched: Floats, tastes: Floats, eligible: Bytes, count: int) -> Ints:
    """`searched` is [DIMENSIONS, items]. BLAS would round differently for each size of batch."""
    best, scores = empty_top_k(len(tastes), count)
    totals = np.zeros(searched.shape[1], np.float32)
    for q in range(len(tastes)):
        own_best, own_scores, allowed = best[q], scores[q], eligible[q]
        for d in range(DIMENSIONS):
            pull = tastes[q, LASTING, d]
            for item in range(len(totals)):
                totals[item] += pull * searched[d, item]
        for item in range(len(totals)):
            total, totals[item] = totals[item], 0
            if total > own_scores[count - 1] and contains(allowed, np.int32(item)):
                insert_top_k(own_best, own_scores, np.int32(item), total)
    return best


@kernel
def _cosines(vectors: Floats, tastes: Floats, offsets: Offsets, items: Ints, out: Floats) -> None:
    for q in range(len(tastes)):
        for row in range(offsets[q], offsets[q + 1]):
            item = items[row]
            if item < len(vectors):
                # Four sums side by side do not wait for each other.
                last = recent = lasting = overall = np.float32(0)
                for d in range(DIMENSIONS):
                    part = vectors[item, d]
                    last += tastes[q, LAST, d] * part
                    recent += tastes[q, RECENT, d] * part
                    lasting += tastes[q, LASTING, d] * part
                    overall += tastes[q, ALL, d] * part
                out[LAST, row], out[RECENT, row], out[LASTING, row], out[ALL, row] = (
                    last,
                    recent,
                    lasting,
                    overall,
                )
