"""A user's events in the packed form that Redis holds and the kernels read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# `item` and `type` are the catalogue's numbers. `value` is NaN where the event has none.
EVENT = np.dtype([("time", "<f8"), ("value", "<f8"), ("item", "<u4"), ("type", "u1")])
NO_TIME = 0.0

# Features read this many of a user's newest events. Older ones only count as seen.
WINDOW = 1000

# An older event that a job reads is cut down to item << TYPE_BITS | type.
SEEN = np.dtype("<u4")
TYPE_BITS = 8


class History(NamedTuple):
    events: bytes = b""  # EVENT records, oldest first: all of them, or well over WINDOW of the newest
    older_seen: bytes = b""  # distinct SEEN codes of the rest
    attributes: dict[str, Any] | None = None
    forgotten: bool = False

    def older_events(self) -> NDArray[Any]:
        """EVENT records that stand for the rest: the last of each item and type, oldest first."""
        codes = np.frombuffer(self.older_seen, SEEN)
        events = np.zeros(len(codes), EVENT)
        events["item"], events["type"], events["value"] = codes >> TYPE_BITS, codes.astype(np.uint8), np.nan
        return events
