"""How often each served item was used in its release's training data, for coverage and popularity."""

from functools import lru_cache

import numpy as np

from rankq.shared.arrays import Array
from rankq.shared.errors import CorruptRelease, NoRelease
from rankq.shared.store import numbering, releases
from rankq.shared.store.keys import Store
from rankq.trainer.metrics.served import Served


class TrainingCounts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._numbers: dict[str, int] = {}
        self._counts = lru_cache(maxsize=8)(self._load)

    def fill_in(self, served: Served) -> None:
        """A release that was trained on rows, or has been pruned, leaves its impressions unknown."""
        for number, release_id in enumerate(served.releases):
            counts = self._counts(release_id)
            if counts is None:
                continue
            lists = served.requests["release"] == number
            served.requests["training_items"][lists] = np.count_nonzero(counts)
            unknown = len(counts)
            item = np.array([self._numbers.get(item_id, unknown) for item_id in served.item_ids], np.int64)
            shown = lists[served.request_of]
            served.uses[shown] = np.append(counts, 0).take(item, mode="clip")[served.item[shown]]

    def _load(self, release_id: str) -> Array | None:
        try:
            counts = releases.get(self._store, release_id).arrays.get("item_counts")
        except (NoRelease, CorruptRelease):
            return None
        if counts is None:
            return None
        self._numbers = {item_id: number for number, item_id in enumerate(numbering.ITEMS.names(self._store))}
        return counts.astype(np.int32)
