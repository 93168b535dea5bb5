"""Lays out one page from scored candidates: boosts, what earlier pages held, pins and caps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rankq.shared import itemset
from rankq.shared.arrays import Array, Bytes, Floats, Ints, kernel
from rankq.shared.item_index import ItemIndex
from rankq.shared.itemset import contains
from rankq.shared.messages.requests import ScoreRequest, SimilarRequest
from rankq.shared.messages.rules import MOST_PAGED
from rankq.shared.ranker import shown
from rankq.shared.rules import cursor
from rankq.shared.rules.planning import Plan
from rankq.shared.rules.unlisted import picked_by, unlisted_candidates

# In place of a channel's bit, for a candidate that only a rule brought in.
RULE_BITS = {"given": 1 << 28, "pin": 1 << 29, "boost": 1 << 30}
_BOOSTED = 32  # the fewest of a boost's items that are scored
_LIFT = 0.001  # so that a boost also raises a score of 0
_NO_CODES = np.empty(0, cursor.CODE)


class Pick(NamedTuple):
    item: int  # negative for an unlisted candidate
    score: float  # as a result gives it
    channels: int
    round: int
    row: int  # among the round's candidates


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
        pins = [(self.find(item_id), position) for item_id, position in plan.pins.items()]
        self.pins = {
            item: position for item, position in pins if item is not None and item not in self.served
        }
        # Earlier pages' items are scored again, so that all pages see the scores of one long list.
        self.wanted = 0 if self.given is not None else self.depth + request.n + len(self.pins) + 1
        self.rounds: list[tuple[Ints, Array, Ints]] = []  # each one's items, boosted scores and channels
        self.capped: dict[int, str] = {}  # the items that a cap passed over
        self.pinned: dict[int, Pick] = {}  # by place on the page
        self._ranked: list[Pick] = []
        self._pinned_later: list[Pick] = []
        self._counts: dict[str, dict[int, int]] = {name: {} for name in plan.caps}
        self._unserved = 0

    def find(self, item_id: str) -> int | None:
        return self.index.of_id.get(item_id, self.unlisted.get(item_id))

    def item_id(self, item: int) -> str:
        return self.given[~item] if self.given and item < 0 else self.index.ids[item]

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
                yield itemset.first_shared(eligible, picked, count), RULE_BITS["boost"]
            elif boost.factor < 1:  # the channels may recall nothing but what it lowers
                yield itemset.first_shared(eligible, ~picked, self.wanted), RULE_BITS["boost"]

    def take(self, items: Ints, model_scores: Floats, channels: Ints) -> None:
        scores = model_scores.astype(np.float64)
        if self.unlisted:
            items = np.append(items, np.array(list(self.unlisted.values()), np.int32))
            scores = np.append(scores, np.zeros(len(self.unlisted)))
            channels = np.append(channels, np.full(len(self.unlisted), RULE_BITS["given"], np.int32))
        if self.plan.boosts:
            self._boost(items, scores)
        number, listed = len(self.rounds), items.tolist()
        self.rounds.append((items, scores, channels))
        score_at, channels_at = shown(scores).item, channels.item

        def pick(row: int) -> Pick:
            return Pick(listed[row], score_at(row), channels_at(row), number, row)

        if number == 0:
            self._unserved = len(listed) - (len(self.served.intersection(listed)) if self.served else 0)
            if self.pins:
                rows = dict(zip(listed, range(len(listed)), strict=True))
                self._pin([pick(rows[item]) for item in self.pins if item in rows])
        room = self._room()
        for row in (-scores).argsort(kind="stable").tolist():
            if not room:
                break
            item = listed[row]
            if item not in self.served and item not in self.pins and self._admit(item):
                self._ranked.append(pick(row))
                room -= 1

    def still_open(self, eligible: Bytes) -> Bytes | None:
        """If caps have left the page short: the items not yet tried that they would allow."""
        if not (self.capped and self._room()):
            return None
        left = eligible.copy()
        itemset.put(left, self.rounds[-1][0], False)
        itemset.put(left, np.array(list(self.served), np.int32), False)
        for name, (labels, most) in self.plan.caps.items():
            left &= ~labels.with_codes(code for code, count in self._counts[name].items() if count >= most)
        return left if left.any() else None

    def finish(self) -> list[Pick]:
        picks = (
            sorted(self._ranked, key=lambda pick: -pick.score) if len(self.rounds) > 1 else self._ranked[:]
        )
        for pick in self._pinned_later:
            if len(picks) + len(self.pinned) < self.request.n and self._admit(pick.item):
                picks.append(pick)
        for place, pick in self.pinned.items():
            picks.insert(place, pick)
        return picks

    def next_cursor(self, picks: list[Pick]) -> str | None:
        if self._unserved <= len(picks) or self.depth + len(picks) >= MOST_PAGED:
            return None
        number = self.index.numbers.item
        codes = np.array(
            [number(p.item) if p.item >= 0 else cursor.UNLISTED + ~p.item for p in picks], cursor.CODE
        )
        return cursor.encode(self._codes.tobytes() + codes.tobytes(), self.request.model)

    def _served(self) -> set[int]:
        served = set(self.index.of_numbers(self._codes).tolist()) - {-1}
        if given := self.given:
            places = (self._codes[self._codes >= cursor.UNLISTED] - cursor.UNLISTED).tolist()
            found = (self.find(given[place]) for place in places if place < len(given))
            served.update(item for item in found if item is not None)
        return served

    def _boost(self, items: Ints, scores: Array) -> None:
        factors = np.ones(len(items))
        for boost, picked in self.plan.boosts:
            _multiply(factors, items, picked, boost.factor)
            if self.unlisted:
                factors[np.isin(items, list(picked_by(boost, self.unlisted)))] *= boost.factor
        _apply(scores, factors)

    def _pin(self, picks: list[Pick]) -> None:
        """A pin whose position is taken, or lay on an earlier page, gets the next that is free."""
        place = -1
        for pick in sorted(picks, key=lambda pick: self.pins[pick.item]):
            place = max(self.pins[pick.item] - 1 - self.depth, place + 1)
            if place < self.request.n:
                self.pinned[place] = pick
                self._count(pick.item)
            else:
                self._pinned_later.append(pick)

    def _room(self) -> int:
        return self.request.n - len(self.pinned) - len(self._ranked)

    def _admit(self, item: int) -> bool:
        for name, (labels, most) in self.plan.caps.items():
            counts = self._counts[name]
            for code in labels.codes_of_item[item] if item >= 0 else ():
                if counts.get(code, 0) >= most:
                    self.capped[item] = name
                    return False
        self._count(item)
        return True

    def _count(self, item: int) -> None:
        for name, cap in self.plan.caps.items():
            counts = self._counts[name]
            for code in cap.labels.codes_of_item[item] if item >= 0 else ():
                counts[code] = counts.get(code, 0) + 1


@kernel
def _multiply(factors: Array, items: Ints, picked: Bytes, factor: float) -> None:
    for row in range(len(items)):
        if items[row] >= 0 and contains(picked, items[row]):
            factors[row] = min(factors[row] * factor, 1e100)  # a score must stay finite


@kernel
def _apply(scores: Array, factors: Array) -> None:
    for row in range(len(scores)):
        scores[row] = scores[row] * factors[row] + _LIFT * max(factors[row] - 1, 0.0)
