"""Keeps what a release knows of items level with the live catalogue."""

import time
from collections.abc import Collection, Iterable
from typing import Any

from rankq.shared.catalogue.embeddings import direction
from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.release import EventRelease
from rankq.shared.serving.eligibility import Eligibility
from rankq.shared.serving.rules.planning import Planner
from rankq.shared.signals.snapshot import Snapshot

# Extending the channels' tables copies them. After a first burst, that gets a share of the time.
_SHARE_OF_TIME = 0.05
_BURST = 5.0  # seconds whose share may be spent at once
_LONGEST_WAIT = 2.0


class LiveItems:
    """A change to an indexed item counts at once. A steady stream of new items is let in by groups."""

    def __init__(self, release: EventRelease, catalogue: Catalogue) -> None:
        self.index = ItemIndex(release.settings.items, catalogue)
        self.planner = Planner(self.index)
        self.eligibility = Eligibility(release.settings.grading, release.settings.exclude_seen)
        self._released = Snapshot.load(release.settings.signals, release.arrays, self.index.released)
        self._described: dict[int, dict[str, Any]] = {}  # new items by index, each with its vector
        self.snapshot = self._extended()
        self._new_item_changed = False
        self._next_turn = -float("inf")

    def update(self, changed_ids: Collection[str]) -> None:
        indexes = self.index.update(changed_ids)
        self._new_item_changed |= max(indexes, default=-1) >= self.index.released
        for index in indexes:
            self._described.pop(index, None)
        self.planner.attributes.note_names(changed_ids)
        self.planner.update(indexes)

    def catch_up(self, named_ids: Iterable[str]) -> None:
        """Take in new items if it is their turn, or if a request names one."""
        waiting = self.index.waiting
        if not (waiting or self._new_item_changed):
            return
        start = time.monotonic()
        if start < self._next_turn and set(waiting).isdisjoint(named_ids):
            return
        # Kernels check no bounds, so if this fails no request may be scored until it has been redone.
        due, self._next_turn, self._new_item_changed = self._next_turn, -float("inf"), True
        self.planner.update(self.index.admit())
        self.snapshot, self._new_item_changed = self._extended(), False
        earned_back = max(due, start - _BURST) + (time.monotonic() - start) / _SHARE_OF_TIME
        self._next_turn = min(earned_back, start + _LONGEST_WAIT)

    def _extended(self) -> Snapshot:
        """Signals work an item out again only when they get another object for it."""
        new, vectors = range(self.index.released, len(self.index.ids)), self.index.catalogue.vectors
        for index in new:
            if index not in self._described:
                vector = vectors.get(self.index.ids[index])
                self._described[index] = self.index.fields[index] | (
                    {"vector": direction(vector)} if vector else {}
                )
        return self._released.with_new_items([self._described[index] for index in new])
