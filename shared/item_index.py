"""Ties the live catalogue to a release's item indexes. An item newer than the release takes the next one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rankq.shared import itemset
from rankq.shared.arrays import Ints
from rankq.shared.catalogue import Catalogue


class ItemIndex:
    def __init__(self, released_ids: list[str], catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.released = len(released_ids)
        self.ids = list(released_ids)
        self.of_id = {item_id: index for index, item_id in enumerate(self.ids)}
        self.of_number = np.empty(0, np.int32)
        self._is_available = np.ones(self.released, bool)
        self.update(list(catalogue.fields))

    def update(self, changed_ids: Iterable[str]) -> bool:
        """Catch up with the catalogue. Returns whether any item newer than the release came or changed."""
        known = len(self.ids)
        added = self.catalogue.ids[len(self.of_number) :]
        for item_id in added:
            if item_id not in self.of_id:
                self.of_id[item_id] = len(self.ids)
                self.ids.append(item_id)
        self.of_number = np.append(self.of_number, self.indexes(added))
        self._is_available = np.append(self._is_available, np.ones(len(self.ids) - known, bool))
        news = len(self.ids) > known
        for item_id in changed_ids:
            index = self.of_id[item_id]
            self._is_available[index] = self.fields(index).get("available") is not False
            news |= index >= self.released
        self.available = itemset.pack(self._is_available)
        return news

    def indexes(self, item_ids: Iterable[str]) -> Ints:
        """-1 for an unknown id."""
        return np.array([self.of_id.get(item_id, -1) for item_id in item_ids], np.int32)

    def fields(self, index: int) -> dict[str, Any]:
        return self.catalogue.fields.get(self.ids[index], {})

    def new_item_fields(self) -> list[dict[str, Any]]:
        return [self.fields(index) for index in range(self.released, len(self.ids))]
