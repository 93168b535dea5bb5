"""Answers requests from one release of an event-trained model."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import orjson

from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.errors import RankqError
from rankq.shared.contract.feedback import IMPRESSION, LiveRates
from rankq.shared.contract.history import History
from rankq.shared.contract.messages.records import RecentEvent
from rankq.shared.contract.messages.requests import ExplainRequest, ScoreRequest
from rankq.shared.contract.messages.results import Answer, ItemJson, Trace
from rankq.shared.contract.release import EventRelease
from rankq.shared.numeric.arrays import Ints, offsets_of
from rankq.shared.numeric.top_k import top_k_of_each
from rankq.shared.ranking.pipeline import candidates_with_features
from rankq.shared.ranking.ranker import Blend, ScoredCandidates, rounded
from rankq.shared.serving.batch import PlannedRequest, RequestBatch
from rankq.shared.serving.eligibility import RuledRequest
from rankq.shared.serving.live_items import LiveItems
from rankq.shared.serving.page import RULE_BITS, Page
from rankq.shared.serving.personal_scoring import LiveView, PersonalScorer, Records, Scored
from rankq.shared.serving.rules import cursor
from rankq.shared.serving.tracing import ShownRows, traces

if TYPE_CHECKING:
    from rankq.shared.contract.messages.explanations import Explanation


class Recommender:
    """Threads may share one."""

    def __init__(self, release: EventRelease, catalogue: Catalogue) -> None:
        self.release = release
        self.live = LiveItems(release, catalogue)
        self.index, snapshot = self.live.index, self.live.snapshot
        self.personal = PersonalScorer(release, self.live)
        self._likeness = Blend(snapshot, {c.name: c.similar_weight for c in snapshot.channels})
        self._legend = orjson.dumps(self.personal.feedback.names)
        # Not a method: a cycle through `self` would keep a replaced release in memory.
        self._names = lru_cache(maxsize=None)(partial(_channel_names, self.live))
        self._changing = threading.Lock()

    def update(self, changed_ids: Collection[str]) -> None:
        with self._changing:
            self.live.update(changed_ids)

    def take_rates(self, rates: LiveRates) -> None:
        self.personal.records = Records.of(rates)

    def warm(self) -> None:
        """Load every kernel, and resolve the default rules, so that the first job does not wait."""
        item_id, history = self.index.ids[0], History(impressions=bytes(IMPRESSION.itemsize))
        ruled = {"boosts": {item_id: 2}, "filters": {"available": True}, "use_defaults": False}
        requests = [ScoreRequest(events=[RecentEvent(item_id=item_id)]), ScoreRequest.checked(ruled)]
        with self._changing:
            tasks = [PlannedRequest.of(request, history, self.live, 0.0) for request in requests]
            batch, view = RequestBatch.of(tasks, 0.0, self.live), self.personal.view()
        list(self._answers(batch, view._replace(pool=view.pool._replace(items=np.zeros(1, np.int32)))))

    def answer(
        self, requests: Sequence[RuledRequest], histories: Sequence[History], now: float
    ) -> list[Answer | RankqError]:
        answers: dict[int, Answer | RankqError] = {}
        by_kind: dict[bool, dict[int, PlannedRequest]] = {False: {}, True: {}}
        with self._changing:
            self.live.catch_up(_named_items(requests))
            for place, (request, history) in enumerate(zip(requests, histories, strict=True)):
                try:
                    task = PlannedRequest.of(request, history, self.live, now)
                    by_kind[task.similar][place] = task
                except RankqError as error:
                    answers[place] = error
            batches = [
                (own, RequestBatch.of([*own.values()], now, self.live)) for own in by_kind.values() if own
            ]
            view = self.personal.view()
        for places, batch in batches:
            answers.update(zip(places, self._answers(batch, view), strict=True))
        return [answers[place] for place in range(len(requests))]

    def explain(self, request: ExplainRequest, history: History, now: float) -> "Explanation":
        from rankq.shared.serving.explaining import Explainer

        with self._changing:
            self.live.catch_up(_named_items([request]))
            task = PlannedRequest.of(request, history, self.live, now)
            page = task.page or Page(request, task.plan, self.index, None)
            batch, view = RequestBatch.of([task._replace(page=page)], now, self.live), self.personal.view()
        rounds = self._fill(page, batch, view, self._score(batch, view), 0)
        return Explainer(self.release, self.personal, view, batch, page, rounds, self._names).explain(request)

    def _score(self, batch: RequestBatch, view: LiveView, beside: Ints | None = None) -> Scored:
        if not batch.tasks[0].similar:
            return self.personal.score(batch, view, beside)
        queries = batch.queries()
        candidates, columns = candidates_with_features(batch.snapshot, queries, *batch.demands(), beside)
        scores = self._likeness.score(columns, candidates.offsets)[: None if beside is None else -len(beside)]
        return Scored(ScoredCandidates(queries, candidates, columns, scores, scores))

    def _answers(self, batch: RequestBatch, view: LiveView) -> Iterator[Answer]:
        scored = self._score(batch, view)
        best = self._best(batch, view, scored)
        for q, task in enumerate(batch.tasks):
            if (page := task.page) is None:
                yield next(best)
                continue
            rounds = self._fill(page, batch, view, scored, q)
            rows, pool, trace = np.array(page.finish(), np.int32), page.pool, None
            items, scores = pool.items[rows], rounded(page.scores()[rows]).tolist()
            listed = self._listed(page.item_ids(items.tolist()), scores, pool.channels[rows].tolist())
            if scored.feedback is not None:
                table = np.hstack([own.feedback_of(0 if number else q) for number, own in enumerate(rounds)])
                numbers, at = self.index.numbers.take(items, mode="clip"), batch.spans.at[q : q + 1]
                shown = ShownRows(np.array([0, len(rows)]), rows, numbers, at, page.depth)
                [trace] = traces(table, self._legend, shown, [task.request.placement], view.records.rates)
            yield Answer(listed, page.next_cursor(items), trace)

    def _best(self, batch: RequestBatch, view: LiveView, scored: Scored) -> Iterator[Answer]:
        """The answers of the tasks that have no page to lay out, looked up for all at once."""
        found, tasks = scored.found, batch.tasks
        candidates, counts = (
            found.candidates,
            np.array([0 if task.page else task.request.n for task in tasks]),
        )
        rows = top_k_of_each(found.scores, candidates.offsets, counts)
        items, scores = candidates.item.take(rows), rounded(found.scores.take(rows)).tolist()
        item_ids = map(self.index.ids.__getitem__, items.tolist())
        listed = self._listed(item_ids, scores, candidates.channels.take(rows).tolist())
        numbers, sizes = self.index.numbers.take(items), candidates.offsets[1:] - candidates.offsets[:-1]
        offsets = offsets_of(np.minimum(counts, sizes))
        left: Sequence[Trace | None] = [None] * len(tasks)
        if scored.feedback is not None:
            shown, placements = (
                ShownRows(offsets, rows, numbers, batch.spans.at, 0),
                [t.request.placement for t in tasks],
            )
            left = traces(scored.feedback, self._legend, shown, placements, view.records.rates)
        for task, (start, end), size, trace in zip(
            tasks, pairwise(offsets.tolist()), sizes.tolist(), left, strict=True
        ):
            if not task.page:
                more = size > end - start and cursor.encode(numbers[start:end].tobytes(), task.request.model)
                yield Answer(listed[start:end], more or None, trace)

    def _listed(self, item_ids: Iterable[str], scores: list[float], channels: list[int]) -> list[ItemJson]:
        rows = zip(item_ids, scores, map(self._names, channels), strict=True)
        return [{"item_id": item_id, "score": score, "channels": names} for item_id, score, names in rows]

    def _fill(self, page: Page, batch: RequestBatch, view: LiveView, scored: Scored, q: int) -> list[Scored]:
        """Returns the rounds of scoring that it took. Only caps can call for more than one."""
        rounds, first = [scored], scored.found.of_query(q)
        page.take(*first)
        while (left := page.still_open(batch.eligible[q])) is not None:
            rounds.append(self._score(batch.only(q, left), view, beside=first[0]))
            page.take(*rounds[-1].found.of_query(0))
        return rounds


def _channel_names(live: LiveItems, bits: int) -> tuple[str, ...]:
    by_rule = (name for name, bit in RULE_BITS.items() if bits & bit)
    return *live.snapshot.channel_names(bits), *by_rule


def _named_items(requests: Sequence[RuledRequest]) -> Iterator[str]:
    for request in requests:
        yield from getattr(request, "candidates", None) or ()
        yield from request.pins or ()
        yield getattr(request, "item_id", None) or ""
