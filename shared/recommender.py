"""Answers requests from one release of an event-trained model."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from rankq.shared import itemset
from rankq.shared.arrays import Bytes, Ints
from rankq.shared.catalogue import Catalogue
from rankq.shared.errors import InvalidInput, RankqError
from rankq.shared.grading import Grading
from rankq.shared.history import SEEN, TYPE_BITS, History
from rankq.shared.item_index import ItemIndex
from rankq.shared.messages.records import RecentEvent
from rankq.shared.messages.requests import ScoreRequest, SimilarRequest
from rankq.shared.messages.results import Answer, ItemJson
from rankq.shared.pipeline import candidates_with_features
from rankq.shared.queries import summarise
from rankq.shared.ranker import Blend, best_rows, ranker_of
from rankq.shared.release import Release
from rankq.shared.snapshot import Snapshot
from rankq.shared.timelines import Asked, Timelines, assemble

Request = ScoreRequest | SimilarRequest


class Recommender:
    def __init__(self, release: Release, catalogue: Catalogue) -> None:
        settings = release.settings
        self.release = release
        self.grading = Grading(**settings["grading"])
        self.index = ItemIndex(settings["items"], catalogue)
        self._released = Snapshot.load(settings["signals"], release.arrays, self.index.released)
        self.snapshot = self._released.with_new_items(self.index.new_item_fields())
        self.ranker = ranker_of(release, self.snapshot)
        self.likeness = Blend(self.snapshot, {c.name: c.similar_weight for c in self.snapshot.channels})
        self._channel_names = lru_cache(maxsize=None)(self.snapshot.channel_names)

    def update(self, changed_ids: Iterable[str]) -> None:
        if self.index.update(changed_ids):
            self.snapshot = self._released.with_new_items(self.index.new_item_fields())

    def warm(self) -> None:
        """Load every kernel, so that the first job does not wait for it."""
        request = ScoreRequest(events=[RecentEvent(item_id=self.index.ids[0])])
        self.answer([request], [History()], 0.0)

    def answer(
        self, requests: Sequence[Request], histories: Sequence[History], now: float
    ) -> list[Answer | RankqError]:
        batch = [_asked(request, history) for request, history in zip(requests, histories, strict=True)]
        lines = assemble(batch, now, self.index, self.grading)
        eligible = self._eligible(requests, batch, lines)
        attributes = [asked.history.attributes for asked in batch]
        queries = summarise(lines.events, lines.starts, lines.ends, lines.at, attributes, eligible)
        wanted = np.array([max(r.n, len(getattr(r, "candidates", None) or ())) for r in requests], np.int64)
        candidates, columns = candidates_with_features(self.snapshot, queries, wanted)
        scores = self.ranker.score(columns, candidates.offsets)
        similar = [isinstance(request, SimilarRequest) for request in requests]
        if any(similar):
            alike = self.likeness.score(columns, candidates.offsets)
            scores = np.where(np.repeat(similar, np.diff(candidates.offsets)), alike, scores)
        best = best_rows(scores, candidates, max(request.n for request in requests))
        ids, names = self.index.ids, self._channel_names
        answers: list[Answer | RankqError] = []
        for request, rows in zip(requests, best, strict=True):
            rows = rows[: request.n]
            rows = rows[rows >= 0]
            found = candidates.item[rows].tolist(), scores[rows].tolist(), candidates.channels[rows].tolist()
            items: list[ItemJson] = [
                {"item_id": ids[item], "score": round(score, 6), "channels": names(bits)}
                for item, score, bits in zip(*found, strict=True)
            ]
            answers.append(self._finished(request, items))
        return answers

    def _finished(self, request: Request, items: list[ItemJson]) -> Answer | RankqError:
        if isinstance(request, SimilarRequest):
            if request.item_id not in self.index.of_id:
                return InvalidInput(f"Unknown item {request.item_id!r}. Import it, or add it with put_items")
        elif request.candidates:
            left_out = {*(request.exclude or ())}
            unknown = (i for i in dict.fromkeys(request.candidates) if i not in self.index.of_id)
            items += [{"item_id": i, "score": 0.0, "channels": ()} for i in unknown if i not in left_out]
        return Answer(items[: request.n])

    def _eligible(self, requests: Sequence[Request], batch: Sequence[Asked], lines: Timelines) -> Bytes:
        eligible = self.index.available[None].repeat(len(requests), axis=0)
        seen_ends = lines.starts.copy()
        for q, (request, asked) in enumerate(zip(requests, batch, strict=True)):
            given = request.candidates if isinstance(request, ScoreRequest) else None
            if given is not None:
                mask = np.zeros(len(self.index.ids) + 1, bool)
                mask[self.index.indexes(given)] = True
                eligible[q] &= itemset.pack(mask[:-1])
            if request.exclude:
                _remove(eligible, q, self.index.indexes(request.exclude))
            hidden = request.exclude_seen
            if hidden is None:
                hidden = self.release.settings["exclude_seen"] and given is None
            if hidden is True or isinstance(request, SimilarRequest):
                seen_ends[q] = lines.ends[q]
            if hidden is True and asked.history.older_seen:
                older = np.frombuffer(asked.history.older_seen, SEEN)
                _remove(eligible, q, self.index.of_number.take(older >> TYPE_BITS))
        itemset.remove(eligible, lines.events.item, lines.starts, seen_ends)
        return eligible


def _asked(request: Request, history: History) -> Asked:
    if isinstance(request, SimilarRequest):
        return Asked(History(), [RecentEvent(item_id=request.item_id)])
    return Asked(history, request.events, request.at)


def _remove(eligible: Bytes, q: int, items: Ints) -> None:
    itemset.remove(eligible[q : q + 1], items, np.array([0]), np.array([len(items)]))
