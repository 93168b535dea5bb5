"""Answers requests from one release of an event-trained model."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.errors import RankqError
from rankq.shared.contract.history import History
from rankq.shared.contract.messages.records import RecentEvent
from rankq.shared.contract.messages.requests import ExplainRequest, ScoreRequest
from rankq.shared.contract.messages.results import Answer, ItemJson
from rankq.shared.contract.release import EventRelease
from rankq.shared.numeric.arrays import Ints
from rankq.shared.numeric.top_k import top_k_of_each
from rankq.shared.ranking.aversion import aversion
from rankq.shared.ranking.pipeline import candidates_with_features
from rankq.shared.ranking.ranker import Blend, ScoredCandidates, ranker_of, rounded
from rankq.shared.serving.batch import PlannedRequest, RequestBatch
from rankq.shared.serving.eligibility import RuledRequest
from rankq.shared.serving.live_items import LiveItems
from rankq.shared.serving.page import RULE_BITS, Page
from rankq.shared.serving.rules import cursor

if TYPE_CHECKING:
    from rankq.shared.contract.messages.explanations import Explanation


class Recommender:
    """Threads may share one."""

    def __init__(self, release: EventRelease, catalogue: Catalogue) -> None:
        self.release = release
        self.live = LiveItems(release, catalogue)
        self.index, snapshot = self.live.index, self.live.snapshot
        self.ranker = ranker_of(release, snapshot)
        self._likeness = Blend(snapshot, {c.name: c.similar_weight for c in snapshot.channels})
        # Not a method: a cycle through `self` would keep a replaced release in memory.
        self._names = lru_cache(maxsize=None)(partial(_channel_names, self.live))
        self._changing = threading.Lock()

    def update(self, changed_ids: Collection[str]) -> None:
        with self._changing:
            self.live.update(changed_ids)

    def warm(self) -> None:
        """Load every kernel, and resolve the default rules, so that the first job does not wait."""
        item_id = self.index.ids[0]
        ruled = {"boosts": {item_id: 2}, "filters": {"available": True}, "use_defaults": False}
        requests = [ScoreRequest(events=[RecentEvent(item_id=item_id)]), ScoreRequest.checked(ruled)]
        self.answer(requests, [History()] * len(requests), 0.0)

    def answer(
        self, requests: Sequence[RuledRequest], histories: Sequence[History], now: float
    ) -> list[Answer | RankqError]:
        tasks, failures = [], {}
        with self._changing:
            self.live.catch_up(_named_items(requests))
            for place, (request, history) in enumerate(zip(requests, histories, strict=True)):
                try:
                    tasks.append(PlannedRequest.of(request, history, self.live, now))
                except RankqError as error:
                    failures[place] = error
            batch = RequestBatch.of(tasks, now, self.live) if tasks else None
        answers: list[Answer | RankqError] = list(self._answers(batch)) if batch else []
        for place, failure in failures.items():
            answers.insert(place, failure)
        return answers

    def explain(self, request: ExplainRequest, history: History, now: float) -> "Explanation":
        from rankq.shared.serving.explaining import Explainer

        with self._changing:
            self.live.catch_up(_named_items([request]))
            task = PlannedRequest.of(request, history, self.live, now)
            page = task.page or Page(request, task.plan, self.index, None)
            batch = RequestBatch.of([task._replace(page=page)], now, self.live)
        rounds = self._fill(page, batch, self._score(batch), 0)
        return Explainer(self.release, self.ranker, batch, page, rounds, self._names).explain(request)

    def _score(self, batch: RequestBatch, beside: Ints | None = None) -> ScoredCandidates:
        queries, similar = batch.queries(), [task.similar for task in batch.tasks]
        # One more than is asked for shows whether another page follows.
        wanted = np.array([task.page.wanted if task.page else task.request.n + 1 for task in batch.tasks])
        candidates, columns = candidates_with_features(batch.snapshot, queries, wanted, batch.added(), beside)
        scores = (self._likeness if similar[0] else self.ranker).score(columns, candidates.offsets)
        if any(similar) and not all(similar):
            others = (self.ranker if similar[0] else self._likeness).score(columns, candidates.offsets)
            scores = np.where(np.repeat(similar, np.diff(candidates.offsets)) == similar[0], scores, others)
        adjusted = scores
        if len(batch.objections.item):
            factors = aversion(batch.snapshot, queries, candidates, batch.objections)
            adjusted = np.where(np.repeat(similar, np.diff(candidates.offsets)), scores, scores * factors)
        rows = len(scores) - (0 if beside is None else len(beside))
        return ScoredCandidates(queries, candidates, columns, scores[:rows], adjusted[:rows])

    def _answers(self, batch: RequestBatch) -> Iterator[Answer]:
        scored = self._score(batch)
        best = self._best(batch, scored)
        for q, task in enumerate(batch.tasks):
            if (page := task.page) is None:
                yield next(best)
                continue
            self._fill(page, batch, scored, q)
            rows, pool = np.array(page.finish(), np.intp), page.pool
            items, scores = pool.items[rows], rounded(page.scores()[rows]).tolist()
            listed = self._listed(page.item_ids(items.tolist()), scores, pool.channels[rows].tolist())
            yield Answer(listed, page.next_cursor(items))

    def _best(self, batch: RequestBatch, scored: ScoredCandidates) -> Iterator[Answer]:
        """The answers of the tasks that have no page to lay out, looked up for all at once."""
        candidates = scored.candidates
        counts = [0 if task.page else task.request.n for task in batch.tasks]
        rows = top_k_of_each(scored.scores, candidates.offsets, np.array(counts))
        items, scores = candidates.item.take(rows), rounded(scored.scores.take(rows)).tolist()
        item_ids = map(self.index.ids.__getitem__, items.tolist())
        listed = self._listed(item_ids, scores, candidates.channels.take(rows).tolist())
        codes, offsets, start = self.index.numbers.take(items), candidates.offsets.tolist(), 0
        for q, count in enumerate(counts):
            size = offsets[q + 1] - offsets[q]
            own = slice(start, start + min(count, size))
            start = own.stop
            if count:
                model = batch.tasks[q].request.model
                yield Answer(
                    listed[own], cursor.encode(codes[own].tobytes(), model) if size > count else None
                )

    def _listed(self, item_ids: Iterable[str], scores: list[float], channels: list[int]) -> list[ItemJson]:
        rows = zip(item_ids, scores, map(self._names, channels), strict=True)
        return [{"item_id": item_id, "score": score, "channels": names} for item_id, score, names in rows]

    def _fill(
        self, page: Page, batch: RequestBatch, scored: ScoredCandidates, q: int
    ) -> list[ScoredCandidates]:
        """Returns the rounds of scoring that it took. Only caps can call for more than one."""
        rounds = [scored]
        page.take(*scored.of_query(q))
        while (left := page.still_open(batch.eligible[q])) is not None:
            rounds.append(self._score(batch.only(q, left), beside=scored.of_query(q)[0]))
            page.take(*rounds[-1].of_query(0))
        return rounds


def _channel_names(live: LiveItems, bits: int) -> tuple[str, ...]:
    by_rule = (name for name, bit in RULE_BITS.items() if bits & bit)
    return *live.snapshot.channel_names(bits), *by_rule


def _named_items(requests: Sequence[RuledRequest]) -> Iterator[str]:
    for request in requests:
        yield from getattr(request, "candidates", None) or ()
        yield from request.pins or ()
        yield getattr(request, "item_id", None) or ""
