"""Sorting new events in among the stored ones, and telling which of them are stored already."""

from collections.abc import Iterator

import numpy as np

from rankq.shared.numeric.arrays import Array
from rankq.shared.store import event_records
from rankq.shared.store.event_records import KEPT_OF_ANY_TYPE, SIZE
from rankq.shared.store.events import histories
from rankq.shared.store.events.batches import EventBatch
from rankq.shared.store.keys import Store


def merge(
    store: Store, batch: EventBatch, blobs: list[bytes], wanted: Array, has_id: Array
) -> tuple[bytes, list[int], Array]:
    """The unarchived events with the new ones, each user's bounds in those bytes, and which are new."""
    held = histories.live_events(*blobs)
    parts = [batch.events[wanted], held]
    owners = [batch.owners[wanted], np.repeat(range(len(blobs)), list(map(histories.live_count, blobs)))]
    for owner, archived in _archived_rivals(store, batch, blobs, wanted & ~has_id):
        parts.append(archived)
        owners.append(np.full(len(archived), owner))
    events, owner_of = np.concatenate(parts), np.concatenate(owners)

    # Among equal events the stored ones come first, then new ones without an id, which are the only
    # ones that an equal event before them makes a duplicate.
    new = len(parts[0])
    precedence = np.zeros(len(events), np.int8)
    precedence[:new] = 1 + has_id[wanted]
    keys = [*event_records.sort_keys(events), owner_of]
    order = np.lexsort([precedence, *keys])
    repeats = np.zeros(len(events), bool)
    repeats[1:] = np.logical_and.reduce([(key := column[order])[1:] == key[:-1] for column in keys])
    order = order[~(repeats & (precedence[order] == 1)) & (order < new + len(held))]

    stored = np.zeros(len(wanted), bool)
    stored[np.flatnonzero(wanted)[order[order < new]]] = True
    bounds = owner_of[order].searchsorted(np.arange(len(blobs) + 1)) * SIZE
    return event_records.encode(events[order]), bounds.tolist(), stored


def _archived_rivals(
    store: Store, batch: EventBatch, blobs: list[bytes], open_: Array
) -> Iterator[tuple[int, Array]]:
    """The archived events that backdated ones might repeat. None is among the user's very newest."""
    for owner, blob in enumerate(blobs):
        if histories.archived_count(blob):
            times = batch.events["time"][open_ & (batch.owners == owner)]
            times = times[times <= histories.live_events(blob)["time"][-KEPT_OF_ANY_TYPE]]
            if len(times):
                for page in histories.read_archive(store, batch.user_ids[owner], blob):
                    yield owner, page[(page["time"] >= times.min()) & (page["time"] <= times.max())]
