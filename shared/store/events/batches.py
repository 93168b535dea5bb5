"""Events on their way into the store, and what became of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rankq.shared.numeric.arrays import Array
from rankq.shared.store.events.histories import Extras


class Detail(NamedTuple):
    event_id: str | None
    request_id: str | None
    outcome: bytes | None = None  # an entry for the log, appended if the event is new
    extras: Extras | None = None
    live: bool = False  # as in `Reference`


class EventBatch(NamedTuple):
    """Events in the order of `owners`, which index `user_ids`."""

    user_ids: Sequence[str]
    owners: Array
    events: Array
    details: Array | None = None  # a `Detail` or None for each event

    def take(self, rows: Array | slice) -> "EventBatch":
        owners, renumbered = np.unique(self.owners[rows], return_inverse=True)
        details = None if self.details is None else self.details[rows]
        user_ids = [self.user_ids[n] for n in owners.tolist()]
        return EventBatch(user_ids, renumbered, self.events[rows], details)


class Appended(NamedTuple):
    """A flag for each event. One that has neither is a duplicate."""

    stored: Array
    forgotten: Array
