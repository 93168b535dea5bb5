"""Requests made ready for the pipeline: each one's rules resolved, its history, and the items it may get."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.history import History
from rankq.shared.contract.messages.records import RecentEvent
from rankq.shared.contract.messages.requests import ScoreRequest, SimilarRequest
from rankq.shared.numeric import bitset
from rankq.shared.numeric.arrays import Bytes, offsets_of
from rankq.shared.ranking.summaries import summarise
from rankq.shared.ranking.timelines import Asked, GradesOf, Timelines, assemble
from rankq.shared.serving.live_items import LiveItems
from rankq.shared.serving.rules.page import Page
from rankq.shared.serving.rules.planning import Plan
from rankq.shared.serving.rules.seen import Hidden, hide_seen
from rankq.shared.signals.queries import Candidates, Queries
from rankq.shared.signals.snapshot import Snapshot

Request = ScoreRequest | SimilarRequest


class PlannedRequest(NamedTuple):
    request: Request
    history: History
    plan: Plan
    page: Page | None  # None where the best n candidates are the answer
    similar: bool

    @classmethod
    def of(cls, request: Request, history: History, live: LiveItems) -> Self:
        # A miss in `isinstance` is slow on a pydantic model, and this order makes it rare.
        given, similar = None, False
        if isinstance(request, ScoreRequest):
            given = request.candidates
        elif not (similar := request.item_id in live.index.of_id):
            raise InvalidInput(f"Unknown item {request.item_id!r}. Import it, or add it with put_items")
        plan = live.planner.plan(request, given)
        arranged = plan.boosts or plan.pins or plan.caps or request.cursor or given is not None
        return cls(request, history, plan, Page(request, plan, live.index) if arranged else None, similar)

    def hidden(self, by_default: bool) -> Hidden:
        if self.plan.exclude_seen is not None:
            return self.plan.exclude_seen
        return by_default and (self.page is None or self.page.given is None)


class RequestBatch(NamedTuple):
    tasks: Sequence[PlannedRequest]
    lines: Timelines
    eligible: Bytes
    snapshot: Snapshot

    @classmethod
    def of(
        cls,
        tasks: Sequence[PlannedRequest],
        now: float,
        live: LiveItems,
        grades_of: GradesOf,
        hides_seen: bool,
    ) -> Self:
        index = live.index
        eligible = index.available[None].repeat(len(tasks), axis=0)
        asked, likes = [], {}
        for q, (request, history, plan, _, _) in enumerate(tasks):
            if plan.filters:
                plan.narrow(eligible[q])
            if isinstance(request, ScoreRequest):
                asked.append(Asked(history, request.events, request.at))
            else:
                asked.append(Asked(history))
                likes[q] = Asked(History(), [RecentEvent(item_id=request.item_id)])
                bitset.put(eligible[q], index.indexes([request.item_id]), False)
        lines = assemble(asked, now, index, grades_of)
        hide_seen(eligible, [task.hidden(hides_seen) for task in tasks], lines, asked, index)
        if likes:  # the user's history only hides items there: the query is the item alone
            lines = assemble([likes.get(q, own) for q, own in enumerate(asked)], now, index, grades_of)
        return cls(tasks, lines, eligible, live.snapshot)

    def only(self, q: int, eligible: Bytes) -> Self:
        own, lines = slice(q, q + 1), self.lines
        lines = lines._replace(starts=lines.starts[own], ends=lines.ends[own], at=lines.at[own])
        return self._replace(tasks=self.tasks[own], lines=lines, eligible=eligible[None])

    def queries(self) -> Queries:
        lines = self.lines
        attributes = [None if task.similar else task.history.attributes for task in self.tasks]
        return summarise(lines.events, lines.starts, lines.ends, lines.at, attributes, self.eligible)

    def added(self) -> Candidates | None:
        """What the rules want scored, besides what the channels recall."""
        sizes, items, bits = [0] * len(self.tasks), [], []
        for q, task in enumerate(self.tasks):
            for own, bit in task.page.additions(self.eligible[q]) if task.page else ():
                sizes[q] += len(own)
                items.append(own)
                bits.append(bit)
        if not items:
            return None
        channels = np.array(bits, np.int32).repeat([len(own) for own in items])
        return Candidates(offsets_of(sizes), np.concatenate(items), channels)
