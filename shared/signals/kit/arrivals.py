"""What a signal works out about each item that is newer than its release, kept so that it is done once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rankq.shared.numeric.arrays import Array
from rankq.shared.signals.content import Tokens
from rankq.shared.signals.kit.words import item_tokens

MOST_NEW = 50_000  # any older new items count as having no fields, until a training
Fields = dict[str, Any]


def tokens_of(fields: Sequence[Fields]) -> Tokens:
    return Tokens.joined([item_tokens(own) for own in fields])


class Arrivals:
    """`work` gives arrays with a row for each item. An item has changed if its fields are another object."""

    def __init__(self) -> None:
        self._first = 0
        self._fields: Sequence[Fields] = ()
        self._columns: Sequence[Array] = ()

    def read(
        self, fields: Sequence[Fields], work: Callable[[Sequence[Fields]], Sequence[Array]]
    ) -> tuple[int, Sequence[Array]]:
        """How many of the oldest items are left out, and the arrays for the rest."""
        first = max(len(fields) - MOST_NEW, 0)
        fields, shift = fields[first:], first - self._first
        before = self._fields[shift:] if shift >= 0 else ()
        same = np.zeros(len(fields), bool)
        same[: len(before)] = [old is new for old, new in zip(before, fields, strict=False)]
        columns = []
        for place, fresh in enumerate(work([fields[row] for row in np.flatnonzero(~same).tolist()])):
            column = np.empty((len(fields), *fresh.shape[1:]), fresh.dtype)
            if kept := min(len(before), len(fields)):
                column[:kept] = self._columns[place][shift : shift + kept]
            column[~same] = fresh
            columns.append(column)
        self._first, self._fields, self._columns = first, list(fields), columns
        return first, columns
