"""Items that share tags, title words or text attributes with the history, by TF-IDF."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from rankq.shared.numeric import scratch
from rankq.shared.numeric.arrays import Array, Floats, Ints, offsets_of
from rankq.shared.numeric.kernel import kernel
from rankq.shared.signals.kit.item_to_item import VIEW_FEATURES, compare_views
from rankq.shared.signals.kit.table import Lookups, Table, everything
from rankq.shared.signals.kit.words import item_tokens
from rankq.shared.signals.queries import VIEWS, Candidates, Queries
from rankq.shared.signals.signal import Arrays, Channel
from rankq.shared.signals.training_data import TrainingData

_TOKENS_PER_ITEM = 24
_ITEMS_PER_TOKEN = 100
_RECALL_TOKENS = 10
_RECALL_HISTORY = 30
_SCORE_HISTORY = 200
_NEW_QUOTA = 5  # places of their own for items newer than the release, which have no heat yet
_MOST_NEW = 2_000


class Tag(Channel):
    name = "tag"
    features = VIEW_FEATURES
    quota = 12
    blend_weight = 0.4
    similar_weight = 0.7
    cosine = "recent"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.tokens_of_item = Table.load(arrays, "tokens")
        self.items_of_token = Table.load(arrays, "items")
        self.new_items_of_token = Table.load(arrays, "new") if "new_items" in arrays else None

    @classmethod
    def build(cls, data: TrainingData) -> Arrays | None:
        rows, tokens = _flatten(data.item_fields)
        if not len(tokens):
            return None
        vocabulary, columns, counts = np.unique(tokens, return_inverse=True, return_counts=True)
        rarity = np.log1p(data.items / counts).astype(np.float32)
        # A token of one item links it to nothing yet, and must not drown those that do.
        rarity[counts == 1] *= 0.1
        matrix = _weigh(rows, columns, rarity, data.items)
        hot_first = sp.diags((np.arange(data.items) + 10.0) ** -0.3)
        return (
            {"vocabulary": vocabulary, "rarity": rarity}
            | Table.from_sparse(matrix, _TOKENS_PER_ITEM).stored("tokens")
            | Table.from_sparse((hot_first @ matrix).T, _ITEMS_PER_TOKEN).stored("items")
        )

    def with_new_items(self, first: int, fields: Sequence[dict[str, Any]]) -> Self:
        skipped = max(len(fields) - _MOST_NEW, 0)
        rows, tokens = _flatten(fields[skipped:])
        vocabulary, rarity = self.arrays["vocabulary"], self.arrays["rarity"]
        columns = np.searchsorted(vocabulary, tokens).clip(max=len(vocabulary) - 1)
        unknown = vocabulary[columns] != tokens
        fresh, places = np.unique(tokens[unknown], return_inverse=True)
        columns[unknown] = len(vocabulary) + places
        rarity = np.append(rarity, np.full(len(fresh), rarity.mean()))
        matrix = _weigh(rows + skipped, columns, rarity, len(fields))
        old, added = self.tokens_of_item, Table.from_sparse(matrix, _TOKENS_PER_ITEM)
        joined = Table(
            np.append(old.offsets, added.offsets[1:] + old.offsets[-1]),
            np.append(old.items, added.items),
            np.append(old.weights, added.weights),
        )
        latest_first = sp.diags(np.linspace(0.5, 1, len(fields)))
        new = Table.from_sparse((latest_first @ matrix).T, _NEW_QUOTA * 4)
        new = new._replace(items=new.items + np.int32(first))
        return type(self)(self.arrays | {"rarity": rarity} | joined.stored("tokens") | new.stored("new"))

    def recall(self, queries: Queries) -> Ints:
        any_token = everything(len(queries), len(self.arrays["rarity"]))
        history = Lookups.of_history(queries)
        tokens = Lookups.of_best(
            *self.tokens_of_item.best(history, _RECALL_HISTORY, any_token, _RECALL_TOKENS)
        )
        known, _ = self.items_of_token.best(tokens, _RECALL_TOKENS, queries.eligible, self.quota)
        if self.new_items_of_token is None:
            return known
        new, _ = self.new_items_of_token.best(tokens, _RECALL_TOKENS, queries.eligible, _NEW_QUOTA)
        return np.hstack([known, new])

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        profile = scratch.sums(len(self.arrays["rarity"]) * len(VIEWS))
        history = Lookups.of_history(queries)
        _overlap(self.tokens_of_item, history, candidates, profile, out[1:])
        compare_views(candidates.offsets, out)


def _flatten(items: Sequence[dict[str, Any]]) -> tuple[Array, Array]:
    """For every token of every item: the item's row, and the token."""
    tokens = [item_tokens(fields) for fields in items]
    sizes = [len(own) for own in tokens]
    flat = np.fromiter((token for own in tokens for token in own), np.int64, offsets_of(sizes)[-1])
    return np.arange(len(items)).repeat(sizes), flat


def _weigh(rows: Array, columns: Array, rarity: Floats, items: int) -> Any:
    """[items, tokens], each row of length 1."""
    lengths = np.sqrt(np.bincount(rows, rarity[columns] ** 2, items))
    return sp.csr_matrix((rarity[columns] / lengths[rows], (rows, columns)), (items, len(rarity)))


@kernel
def _overlap(
    tokens_of_item: Table, lookups: Lookups, scored: Candidates, profile: Floats, out: Floats
) -> None:
    """Sum the history's tokens into a profile for each view, then match each candidate's against it."""
    token_offsets, tokens, token_weights = tokens_of_item
    offsets, items, weights = lookups
    candidate_offsets, candidates, _ = scored
    views = len(VIEWS)
    for q in range(len(offsets) - 1):
        history = range(offsets[q], min(offsets[q + 1], offsets[q] + _SCORE_HISTORY))
        for entry in history:
            for place in range(token_offsets[items[entry]], token_offsets[items[entry] + 1]):
                for view in range(views):
                    profile[np.uint64(tokens[place] * views + view)] += (
                        weights[entry, view] * token_weights[place]
                    )
        for row in range(candidate_offsets[q], candidate_offsets[q + 1]):
            for place in range(token_offsets[candidates[row]], token_offsets[candidates[row] + 1]):
                for view in range(views):
                    out[view, row] += profile[np.uint64(tokens[place] * views + view)] * token_weights[place]
        for entry in history:
            for place in range(token_offsets[items[entry]], token_offsets[items[entry] + 1]):
                for view in range(views):
                    profile[np.uint64(tokens[place] * views + view)] = 0
