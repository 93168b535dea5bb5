"""Finds the items whose key lies in a range, in a time that hardly depends on how many they are."""

from typing import NamedTuple, Self

import numpy as np

from rankq.shared.numeric.arrays import Array, Bytes, Ints
from rankq.shared.numeric.bitset import put
from rankq.shared.numeric.kernel import kernel

_MARKS = 128  # for as many entries as there are items
_MOST_RECENT = 1_000  # changes that are kept aside before the entries are sorted again


class Postings(NamedTuple):
    """Entries of a key and an item, sorted by key. An item is at most once in any range asked for.

    Mark m is the item set that flipping the first m * step entries gives. So a long run of entries is
    the difference of two marks, with a few flips at each end.
    """

    keys: Array  # float64
    items: Ints
    marks: Bytes  # [marks, bytes]
    step: int
    changed: Ints  # the items whose sorted entries no longer count
    recent_keys: Array
    recent_items: Ints

    @classmethod
    def of(cls, keys: Array, items: Ints, capacity: int) -> Self:
        order, step = np.argsort(keys), max(capacity // _MARKS, 1)
        keys, items = keys[order], items[order]
        marks = np.zeros((len(keys) // step + 1, capacity // 8), np.uint8)
        for mark in range(1, len(marks)):
            marks[mark] = marks[mark - 1]
            _flip(marks[mark], items, (mark - 1) * step, mark * step)
        return cls(keys, items, marks, step, items[:0], keys[:0], items[:0])

    def replacing(self, changed: Ints, keys: Array, items: Ints, capacity: int) -> Self:
        """With these entries in place of all that the changed items had."""
        kept = ~np.isin(self.recent_items, changed)
        keys, items = np.append(self.recent_keys[kept], keys), np.append(self.recent_items[kept], items)
        changed = np.union1d(self.changed, changed)
        if max(len(changed), len(items)) <= _MOST_RECENT and capacity == self.marks.shape[1] * 8:
            return self._replace(changed=changed, recent_keys=keys, recent_items=items)
        kept = ~np.isin(self.items, changed)
        return self.of(np.append(self.keys[kept], keys), np.append(self.items[kept], items), capacity)

    def between(self, lows: Array, highs: Array) -> Bytes:
        """The items with a key in any of the ranges, which ascend and include their ends."""
        found = np.zeros(self.marks.shape[1], np.uint8)
        _find(*self, lows, highs, found)
        return found


@kernel
def _flip(bits: Bytes, items: Ints, start: int, end: int) -> None:
    for entry in range(np.uint64(start), np.uint64(end)):
        item = np.uint32(items[entry])
        bits[item >> np.uint32(3)] ^= np.uint8(1 << (item & 7))


@kernel
def _count_below(keys: Array, bound: float) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < bound else (low, middle)
    return low


@kernel
def _find(
    keys: Array,
    items: Ints,
    marks: Bytes,
    step: int,
    changed: Ints,
    recent_keys: Array,
    recent_items: Ints,
    lows: Array,
    highs: Array,
    found: Bytes,
) -> None:
    run = np.empty(len(found), np.uint8)
    for asked in range(len(lows)):
        start, end = _count_below(keys, lows[asked]), _count_below(keys, np.nextafter(highs[asked], np.inf))
        if end - start <= step:
            put(found, items[start:end], True)
            continue
        near_start, near_end = (
            min(round(start / step), len(marks) - 1),
            min(round(end / step), len(marks) - 1),
        )
        first, last = marks[near_start], marks[near_end]
        for byte in range(len(run)):
            run[byte] = first[byte] ^ last[byte]
        _flip(run, items, min(near_start * step, start), max(near_start * step, start))
        _flip(run, items, min(near_end * step, end), max(near_end * step, end))
        for byte in range(len(run)):
            found[byte] |= run[byte]
    put(found, changed, False)
    for entry in range(len(recent_keys)):
        asked, item = _count_below(highs, recent_keys[entry]), recent_items[entry]
        if asked < len(lows) and lows[asked] <= recent_keys[entry]:
            found[item >> 3] |= 1 << (item & 7)
