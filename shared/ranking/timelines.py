"""Each request's history as the pipeline reads it: stored events and inline ones, up to its time."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.contract.grading import grade
from rankq.shared.contract.history import EVENT, NO_TIME, History
from rankq.shared.contract.messages.records import RecentEvent
from rankq.shared.numeric.arrays import Array, Bytes, Floats, Offsets, Times
from rankq.shared.signals.queries import Events

_FAR_FUTURE = 366 * 86400.0
_INLINE_STEP = 0.001  # seconds between inline events that have no time
_MOST_TYPES = 256

GradesOf = Callable[[tuple[str, ...]], Floats]  # `Grading.by_type`, which is worth caching


class Asked(NamedTuple):
    history: History
    inline: Sequence[RecentEvent] | None = None
    at: float | None = None


class Timelines(NamedTuple):
    """Request q's history is events[starts[q]:ends[q]]."""

    events: Events
    type: Bytes  # of each event: a place in `types`
    types: list[str]
    starts: Offsets
    ends: Offsets
    at: Times


def undated(times: Times, now: float) -> Times:
    """A date far ahead is a mistake, and would otherwise stay the user's last moment for ever."""
    return np.where(times > now + _FAR_FUTURE, NO_TIME, times)


def assemble(batch: Sequence[Asked], now: float, index: ItemIndex, grades_of: GradesOf) -> Timelines:
    packed = [asked.history.events for asked in batch]
    records = np.frombuffer(bytearray().join(packed), EVENT)
    records["item"] = index.of_numbers(records["item"])
    offsets = list(accumulate([len(events) // EVENT.itemsize for events in packed], initial=0))
    starts, ends, types = offsets[:-1], offsets[1:], list(index.catalogue.types)
    parts, size, time_at = [records], len(records), records["time"].item
    for q, asked in enumerate(batch):
        if asked.inline or asked.at is not None or (packed[q] and time_at(ends[q] - 1) > now + _FAR_FUTURE):
            parts.append(_merged(records[starts[q] : ends[q]], asked, now, index, types))
            starts[q], size = size, size + len(parts[-1])
            ends[q] = size
    if len(parts) > 1:
        records = np.frombuffer(bytearray().join([part.tobytes() for part in parts]), EVENT)
    grades = grade(records, grades_of(tuple(types)))
    events = Events(records["time"].copy(), records["item"].astype(np.int32), grades)
    at = np.array([now if asked.at is None else asked.at for asked in batch], np.float64)
    return Timelines(events, records["type"].copy(), types, np.array(starts), np.array(ends), at)


def _merged(stored: Array, asked: Asked, now: float, index: ItemIndex, types: list[str]) -> Array:
    """Adds the inline events' new types to `types`."""
    at, inline = now if asked.at is None else asked.at, asked.inline or ()
    records = np.empty(len(stored) + len(inline), EVENT)
    records[: len(stored)] = stored
    if inline:
        added = records[len(stored) :]
        added["item"] = index.indexes(event.item_id for event in inline)
        added["value"] = [np.nan if event.value is None else event.value for event in inline]
        added["type"] = [_type_number(types, event.type) for event in inline]
        added["time"] = [
            at - (len(inline) - place) * _INLINE_STEP if event.timestamp is None else event.timestamp
            for place, event in enumerate(inline)
        ]
        # An event that was both recorded and sent inline counts once.
        if len(stored) and len(since := stored[stored["time"] >= added["time"].min()]):
            records = records[np.append(np.ones(len(stored), bool), ~np.isin(_whole(added), _whole(since)))]
    records["time"] = undated(records["time"], max(at, now))
    if asked.at is not None:
        records = records[records["time"] <= at]
    return records[np.argsort(records["time"], kind="stable")]


def _whole(records: Array) -> Array:
    return records.view(f"S{EVENT.itemsize}")


def _type_number(types: list[str], name: str) -> int:
    if name not in types:
        if len(types) == _MOST_TYPES:
            return 0
        types.append(name)
    return types.index(name)
