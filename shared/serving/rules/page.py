"""Lays out one page from scored candidates: boosts, what earlier pages held, pins and caps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.contract.messages.requests import ScoreRequest, SimilarRequest
from rankq.shared.contract.messages.rules import MOST_PAGED
from rankq.shared.numeric import bitset
from rankq.shared.numeric.arrays import Array, Bytes, Floats, Ints
from rankq.shared.numeric.bitset import contains
from rankq.shared.numeric.kernel import kernel
from rankq.shared.serving.rules import cursor
from rankq.shared.serving.rules.caps import CapCounts
from rankq.shared.serving.rules.planning import Plan
from rankq.shared.serving.rules.unlisted import picked_by, unlisted_candidates

# In place of a channel's bit, for a candidate that only a rule brought in.
RULE_BITS = {"given": 1 << 28, "pin": 1 << 29, "boost": 1 << 30}
_BOOSTED = 20  # the fewest of a boost's items that are scored
_LIFT = 0.001  # so that a boost also raises a score of 0
_NO_CODES = np.empty(0, cursor.CODE)


class Pool(NamedTuple):
    """The candidates of every round, end to end. A page is a list of its rows."""

    items: Ints  # negative for an unlisted candidate
    scores: Array  # boosted
    channels: Ints


class Page:
    """`take` a round of candidates, and another for as long as `still_open` gives a set to recall from."""

    def __init__(self, request: ScoreRequest | SimilarRequest, plan: Plan, index: ItemIndex) -> None:
        self.request, self.plan, self.index = request, plan, index
        self.given, self.unlisted = None, {}
        if isinstance(request, ScoreRequest) and request.candidates is not None:
            self.given, self.unlisted = request.candidates, unlisted_candidates(request, plan, index)
        self._codes = cursor.decode(request.cursor, request.model) if request.cursor else _NO_CODES
        self.depth = len(self._codes)
        self.served = self._served() if self.depth else set()
        self.pins: dict[int, int] = {}
        for item_id, position in plan.pins.items():
            if (item := self.find(item_id)) is not None and item not in self.served:
                self.pins[item] = position
        # Earlier pages' items are scored again, so that all pages see the scores of one long list.
        self.wanted = 0 if self.given is not None else self.depth + request.n + len(self.pins) + 1
        self.caps = CapCounts(plan.caps)
        self.pool: Pool
        self._rounds = self._unserved = 0
        self._room = request.n
        self._ranked: list[int] = []
        self._pinned: dict[int, int] = {}  # rows by place on the page
        self._pinned_later: list[int] = []

    def find(self, item_id: str) -> int | None:
        return self.index.of_id.get(item_id, self.unlisted.get(item_id))

    def item_ids(self, items: list[int]) -> list[str]:
        ids, given = self.index.ids, self.given
        return [given[~item] if given and item < 0 else ids[item] for item in items]

    def additions(self, eligible: Bytes) -> Iterator[tuple[Ints, int]]:
        """Items to score whether or not a channel recalls them, and the bit that says why."""
        if self.given is not None:
            given = self.index.indexes(self.given)
            yield given[given >= 0], RULE_BITS["given"]
            return
        if self.pins:
            yield np.array(list(self.pins), np.int32), RULE_BITS["pin"]
        for boost, picked in self.plan.boosts:
            if boost.factor > 1:
                count = max(_BOOSTED, self.depth + self.request.n, len(boost.items or ()))
                yield bitset.first_shared(eligible, picked, count), RULE_BITS["boost"]
            elif boost.factor < 1:  # the channels may recall nothing but what it lowers
                yield bitset.first_shared(eligible, ~picked, self.wanted), RULE_BITS["boost"]

    def take(self, items: Ints, scores: Floats, channels: Ints) -> None:
        if extra := len(self.unlisted):
            items = np.append(items, np.array(list(self.unlisted.values()), np.int32))
            scores = np.append(scores, np.zeros(extra, np.float32))
            channels = np.append(channels, np.full(extra, RULE_BITS["given"], np.int32))
        new = Pool(items, self._boosted(items, scores), channels)
        first = len(self.pool.items) if self._rounds else 0
        self.pool = Pool(*map(np.append, self.pool, new)) if self._rounds else new
        listed, served, pins = items.tolist(), self.served, self.pins
        if not self._rounds:
            self._unserved = len(listed) - (len(served.intersection(listed)) if served else 0)
            self._pin(listed)
        self._rounds += 1
        admit, ranked, room = self.caps.admit, self._ranked, self._room
        for row in (-new.scores).argsort(kind="stable").tolist():
            if not room:
                break
            item = listed[row]
            if item not in served and item not in pins and admit(item):
                ranked.append(first + row)
                room -= 1
        self._room = room

    def still_open(self, eligible: Bytes) -> Bytes | None:
        """If caps have left the page short: the items not yet tried that they would allow."""
        if not (self._room and self.caps.held_back):
            return None
        left = eligible.copy()
        bitset.put(left, np.append(self.pool.items, list(self.served)).astype(np.int32), False)
        self.caps.remove_full(left)
        return left if left.any() else None

    def finish(self) -> list[int]:
        rows, pool = self._ranked, self.pool
        if self._rounds > 1:
            rows.sort(key=pool.scores.item, reverse=True)
        for row in self._pinned_later:
            if self._room and self.caps.admit(pool.items.item(row)):
                rows.append(row)
                self._room -= 1
        for place, row in self._pinned.items():
            rows.insert(place, row)
        return rows

    def next_cursor(self, items: Ints) -> str | None:
        """After a page of these items."""
        if self._unserved <= len(items) or self.depth + len(items) >= MOST_PAGED:
            return None
        codes = self.index.numbers.take(items, mode="clip")
        if self.unlisted:
            codes[items < 0] = (~items[items < 0]).astype(cursor.CODE) + cursor.UNLISTED
        return cursor.encode(self._codes.tobytes() + codes.tobytes(), self.request.model)

    def _served(self) -> set[int]:
        served = set(self.index.of_numbers(self._codes).tolist()) - {-1}
        if given := self.given:
            places = (self._codes[self._codes >= cursor.UNLISTED] - cursor.UNLISTED).tolist()
            found = (self.find(given[place]) for place in places if place < len(given))
            served.update(item for item in found if item is not None)
        return served

    def _boosted(self, items: Ints, model_scores: Floats) -> Array:
        scores = model_scores.astype(np.float64)
        if self.plan.boosts:
            factors = np.empty(len(items))
            factors.fill(1)
            for boost, picked in self.plan.boosts:
                _multiply(factors, items, picked, boost.factor)
                if self.unlisted:
                    factors[np.isin(items, list(picked_by(boost, self.unlisted)))] *= boost.factor
            _apply(scores, factors)
        return scores

    def _pin(self, listed: list[int]) -> None:
        """A pin whose position is taken, or lay on an earlier page, gets the next that is free."""
        place, pins = -1, self.pins
        for item in sorted(pins, key=pins.__getitem__):
            if item not in listed:  # a filter beat it
                continue
            place = max(pins[item] - 1 - self.depth, place + 1)
            if place < self.request.n:
                self._pinned[place] = listed.index(item)
                self._room -= self.caps.admit(item, pinned=True)
            else:
                self._pinned_later.append(listed.index(item))


@kernel
def _multiply(factors: Array, items: Ints, picked: Bytes, factor: float) -> None:
    for row in range(len(items)):
        if items[row] >= 0 and contains(picked, items[row]):
            factors[row] *= factor


@kernel
def _apply(scores: Array, factors: Array) -> None:
    for row in range(len(scores)):
        factor = min(factors[row], 1e30) if factors[row] > 0 else 0.0  # a product may have overflowed
        scores[row] = scores[row] * factor + _LIFT * max(factor - 1, 0.0)
