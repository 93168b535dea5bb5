"""Hides what a user has had, by any event or by events of some types."""

from collections.abc import Sequence

import numpy as np

from rankq.shared import itemset
from rankq.shared.arrays import Bytes
from rankq.shared.history import SEEN, TYPE_BITS, History
from rankq.shared.item_index import ItemIndex
from rankq.shared.timelines import Asked, Timelines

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
    itemset.remove(eligible, lines.events.item, lines.starts, ends)


def _hide_by_type(
    eligible: Bytes, types: Hidden, lines: Timelines, q: int, history: History, index: ItemIndex
) -> None:
    counts = np.array([isinstance(types, bool) or name in types for name in lines.types], bool)
    own = slice(lines.starts[q], lines.ends[q])
    itemset.put(eligible, lines.events.item[own][counts.take(lines.type[own])], False)
    if history.older_seen:
        older = np.frombuffer(history.older_seen, SEEN)
        if types is not True:
            older = older[counts.take(older & (2**TYPE_BITS - 1))]
        itemset.put(eligible, index.of_numbers(older >> TYPE_BITS), False)
