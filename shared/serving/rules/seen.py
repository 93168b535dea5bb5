"""Hides what a user has had, by any event or by events of some types."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.contract.history import SEEN, TYPE_BITS, History
from rankq.shared.numeric import bitset
from rankq.shared.numeric.arrays import Array, Bytes, Ints
from rankq.shared.numeric.kernel import kernel
from rankq.shared.ranking.timelines import Asked, Timelines

Hidden = bool | list[str]


def hide_seen(
    eligible: Bytes, hidden: Sequence[Hidden], lines: Timelines, asked: Sequence[Asked], index: ItemIndex
) -> None:
    ends = lines.ends.copy()
    for q, (types, (history, _, _)) in enumerate(zip(hidden, asked, strict=True)):
        if types is not True:
            ends[q] = lines.starts[q]
        if types and (history.older_seen or types is not True):
            _hide_by_type(eligible[q], types, lines, q, history, index)
    bitset.remove(eligible, lines.events.item, lines.starts, ends)


def _hide_by_type(
    eligible: Bytes, types: Hidden, lines: Timelines, q: int, history: History, index: ItemIndex
) -> None:
    counts = _counted(types if isinstance(types, bool) else tuple(types), tuple(lines.types))
    own = slice(lines.starts[q], lines.ends[q])
    _hide(eligible, lines.events.item[own], lines.type[own], counts)
    if history.older_seen:
        older = np.frombuffer(history.older_seen, SEEN)
        _hide(eligible, index.of_numbers(older >> TYPE_BITS), older.astype(np.uint8), counts)  # the low byte


@lru_cache(maxsize=64)
def _counted(hidden: bool | tuple[str, ...], types: tuple[str, ...]) -> Array:
    """By type number."""
    counts = np.full(2**TYPE_BITS, hidden is True)
    if isinstance(hidden, tuple):
        counts[: len(types)] = [name in hidden for name in types]
    return counts


@kernel
def _hide(eligible: Bytes, items: Ints, types: Bytes, counts: Array) -> None:
    for event in range(len(items)):
        item = items[event]
        if item >= 0 and counts[types[event]]:
            eligible[item >> 3] &= 255 - (1 << (item & 7))
