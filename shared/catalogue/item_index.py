"""Ties the live catalogue to a release's item indexes. An item newer than the release takes the next one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rankq.shared.catalogue.items import Catalogue, Excerpt
from rankq.shared.numeric import set_algebra
from rankq.shared.numeric.arrays import Array, Bytes, Ints

_NO_FIELDS: dict[str, Any] = {}
_SPARE = 32  # item sets have room for this fraction more, so that a new item seldom makes them grow


class ItemIndex:
    def __init__(self, released_ids: list[str], catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.released = len(released_ids)
        self.ids: list[str] = []
        self.of_id: dict[str, int] = {}
        self.fields: list[dict[str, Any]] = []
        self.numbers = np.empty(0, np.uint32)  # the catalogue's, by index
        self.capacity = 0  # of every item set
        self.available = np.empty(0, np.uint8)
        self._of_number = np.array([-1], np.int32)  # the last serves any number that is not admitted yet
        self._append(released_ids)
        self.admit()

    @property
    def waiting(self) -> list[str]:
        """The catalogue's items that have no index yet."""
        return self.catalogue.ids[len(self._of_number) - 1 :]

    def admit(self) -> range:
        """Give the waiting items their indexes, and return those."""
        known, first, added = len(self.ids), len(self._of_number) - 1, self.waiting
        self._append([item_id for item_id in added if item_id not in self.of_id])
        indexes = self.indexes(added)
        self.numbers[indexes] = np.arange(first, first + len(added))
        self._of_number = np.concatenate([self._of_number[:-1], indexes, self._of_number[-1:]])
        return range(known, len(self.ids))

    def update(self, changed_ids: Iterable[str]) -> list[int]:
        """Read these items' fields again. Returns the indexes of those that have one."""
        indexes = [self.of_id[item_id] for item_id in changed_ids if item_id in self.of_id]
        for index in indexes:
            self.fields[index] = self.catalogue.fields[self.ids[index]]
        self._note_availability(indexes)
        return indexes

    def indexes(self, item_ids: Iterable[str]) -> Ints:
        """-1 for an unknown id."""
        return np.array([self.of_id.get(item_id, -1) for item_id in item_ids], np.int32)

    def set_of(self, item_ids: Iterable[str]) -> Bytes:
        bits = bytearray(self.capacity // 8)
        for item in map(self.of_id.get, item_ids):
            if item is not None:
                bits[item >> 3] |= 1 << (item & 7)
        return np.frombuffer(bits, np.uint8)

    def of_numbers(self, numbers: Array) -> Ints:
        return self._of_number.take(numbers, mode="clip")

    def _append(self, item_ids: list[str]) -> None:
        indexes = range(len(self.ids), len(self.ids) + len(item_ids))
        self.ids += item_ids
        for index in indexes:  # one call to `update` would keep the thread that serves waiting
            self.of_id[self.ids[index]] = index
        self.fields += [self.catalogue.fields.get(item_id, _NO_FIELDS) for item_id in item_ids]
        if len(self.ids) > self.capacity:
            more = (len(self.ids) + len(self.ids) // _SPARE + 63) // 64 * 64 - self.capacity
            self.numbers = np.append(self.numbers, np.zeros(more, np.uint32))
            self.available = np.append(self.available, np.zeros(more // 8, np.uint8))
            self.capacity += more
        self._note_availability(indexes)

    def _note_availability(self, indexes: Sequence[int]) -> None:
        if not indexes:
            return
        items = np.array(indexes, np.int32)
        gone = np.array([self.fields[index].get("available") is False for index in indexes], bool)
        set_algebra.remove(self.available, items[gone])
        set_algebra.add(self.available, items[~gone])


class ExcerptIndex(ItemIndex):
    """An item's index is its place in the excerpt. Numbers are those of the whole catalogue."""

    def __init__(self, excerpt: Excerpt) -> None:
        super().__init__([], excerpt.catalogue)
        numbers = np.array([*excerpt.numbers, -1])  # never empty
        self._by_number = numbers.argsort().astype(np.int32)
        self._sorted_numbers = numbers[self._by_number]

    def of_numbers(self, numbers: Array) -> Ints:
        places = self._sorted_numbers.searchsorted(numbers, "right") - 1
        items: Ints = np.where(self._sorted_numbers[places] == numbers, self._by_number[places], -1)
        return items
