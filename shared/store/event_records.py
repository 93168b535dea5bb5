"""Events as Redis holds them: an EVENT less one byte, and which of a user's events a job reads.

An item's number needs three bytes, so its fourth holds the high byte of the type's number.
"""

from collections.abc import Sequence

import numpy as np

from rankq.shared.contract.event_types import Meaning, meaning_of
from rankq.shared.contract.history import EVENT, WINDOW
from rankq.shared.numeric.arrays import Array

SIZE = EVENT.itemsize - 1
KEPT = WINDOW + 200  # events that say more than "shown"
KEPT_OF_ANY_TYPE = 100
MOST_KEPT = KEPT + 200

_STORED = np.dtype(f"V{SIZE}")
_WIDENED = np.dtype([("stored", _STORED), ("last", "u1")])
_SPARE = 19  # the place of the item's fourth byte


def encode(events: Array) -> bytes:
    plain = np.frombuffer(bytearray(events.tobytes()), np.uint8)
    plain[_SPARE :: EVENT.itemsize] = plain[SIZE :: EVENT.itemsize]
    return plain.view(_WIDENED)["stored"].tobytes()


def each(events: Array) -> list[bytes]:
    """The records as they are stored, one by one."""
    stored = encode(events)
    return [stored[at : at + SIZE] for at in range(0, len(stored), SIZE)]


def decode(stored: bytes) -> Array:
    widened = np.zeros(len(stored) // SIZE, _WIDENED)
    widened["stored"] = np.frombuffer(stored, _STORED)
    if (high := stored[_SPARE::SIZE]).strip(b"\0"):
        widened["last"] = np.frombuffer(high, np.uint8)
        widened.view(np.uint8)[_SPARE :: EVENT.itemsize] = 0
    return widened.view(EVENT)


def sort_keys(events: Array) -> list[Array]:
    """For `np.lexsort`: by time, then by all that makes two events differ."""
    return [events["value"].view("<u8"), events["type"], events["item"], events["time"]]


def in_order(*parts: Array) -> Array:
    events = np.concatenate(parts)
    return events[np.lexsort(sort_keys(events))]


def only_shown(events: Array, type_names: Sequence[str]) -> Array:
    """A type may have no name yet, in a dry run."""
    named = np.unique(events["type"][events["type"] < len(type_names)]).tolist()
    shown = [number for number in named if meaning_of(type_names[number]) is Meaning.SHOWN]
    return np.isin(events["type"], shown)


def stays_live(events: Array, type_names: Sequence[str]) -> Array:
    """Of events in order, those that an archiving leaves. Impressions cannot push the others out."""
    stays = np.zeros(len(events), bool)
    stays[np.flatnonzero(~only_shown(events, type_names))[-KEPT:]] = stays[-KEPT_OF_ANY_TYPE:] = True
    return stays


def last_of_each(*parts: Array) -> Array:
    """The last event of each item and type, oldest first."""
    newest_first = in_order(*parts)[::-1]
    _, places = np.unique(
        newest_first["item"].astype(np.int64) << 16 | newest_first["type"], return_index=True
    )
    return newest_first[np.sort(places)[::-1]]
