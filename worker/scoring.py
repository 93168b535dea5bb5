"""Requests in, answers out: the one scoring path of the worker, the command line and the demo."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, cast

import orjson
from redis import RedisError

from rankq.shared.contract.errors import InvalidInput, RankqError
from rankq.shared.contract.history import History
from rankq.shared.contract.messages.fields import Message
from rankq.shared.contract.messages.requests import (
    ExplainRequest,
    RankRequest,
    Request,
    ScoreRequest,
    SimilarRequest,
)
from rankq.shared.contract.messages.results import Answer
from rankq.shared.serving.recommender import Recommender
from rankq.shared.store import lists
from rankq.shared.store.delivery import Delivery
from rankq.shared.store.events import events
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.worker.release_cache import Lineup, Loaded, ReleaseCache

_NO_HISTORY = History()
# A shorter list, or one for another moment, does not replace the user's stored list.
_FULL_LIST = 10
_PRESENT_SECONDS = 60


class Answered(NamedTuple):
    request: Request
    release: str
    answer: Answer | Message  # the latter for an explanation

    def to_json(self, request_id: str) -> bytes:
        """A `Result` or an `Explanation`."""
        if not isinstance(self.answer, Answer):
            return self.answer.model_dump_json().encode()
        return orjson.dumps(
            {
                "request_id": request_id,
                "model": self.request.model,
                "release": self.release,
                "user_id": self.request.user_id,
                "items": self.answer.items,
                "cursor": self.answer.cursor,
                "fallback": None,
            }
        )

    def delivery(self, request_id: str, latency: float | None = None) -> Delivery:
        """The result, with the list to keep for `latest` and the impressions to log, if any."""
        request, result = self.request, self.to_json(request_id)
        at = request.at if isinstance(request, ScoreRequest) else None
        stored_list = entry = impressions = b""
        if type(request) is ScoreRequest and request.is_plain():
            stored_list = lists.pack(result, request.shown)
        if request.shown and isinstance(self.answer, Answer):
            (items, _, trace), placement = self.answer, request.placement
            shown = request_id, request.user_id, self.release, items
            entry = log.served_entry(*shown, latency=latency, at=at, placement=placement, trace=trace)
            impressions = trace.impressions if trace else b""
        replaces = request.n >= _FULL_LIST and (at is None or abs(at - time.time()) < _PRESENT_SECONDS)
        return Delivery(result, request.user_id, stored_list, replaces, entry, impressions)


class Scorer:
    """It only reads. Whoever calls it stores and logs, or does not."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.releases = ReleaseCache(store)

    def score(self, requests: Sequence[Request]) -> list[Answered | Exception]:
        """In the order given. A request that fails does so alone."""
        outcomes: dict[int, Answered | Exception] = {}
        lineups: dict[str, Lineup] = {}
        groups: dict[tuple[str, str, type[Request]], list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            try:
                lineup = lineups.get(request.model) or self.releases.get(request.model)
            except RankqError as error:
                outcomes[place] = error
                continue
            lineups[request.model] = lineup
            groups[request.model, lineup.release_for(request.user_id), type(request)].append(place)
        for (model, release_id, _), places in groups.items():
            group = [requests[place] for place in places]
            outcomes.update(zip(places, self._isolated(lineups[model].by_id[release_id], group), strict=True))
        return [outcomes[place] for place in range(len(requests))]

    def score_one(self, request: Request) -> Answered:
        [outcome] = self.score([request])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _isolated(self, loaded: Loaded, requests: list[Request]) -> list[Answered | Exception]:
        try:
            answers = self._answer(loaded, requests)
        except RedisError:
            raise
        except Exception as error:
            if len(requests) == 1:
                return [error]
            return [outcome for request in requests for outcome in self._isolated(loaded, [request])]
        return [
            answer if isinstance(answer, Exception) else Answered(request, loaded.id, answer)
            for request, answer in zip(requests, answers, strict=True)
        ]

    def _answer(self, loaded: Loaded, requests: list[Request]) -> Sequence[Answer | Message | RankqError]:
        """The requests are of one type."""
        engine, first = loaded.engine, requests[0]
        if not isinstance(engine, Recommender):
            if not isinstance(first, RankRequest):
                raise InvalidInput(f"Model {first.model!r} was trained on labelled rows. Ask it with `rank`.")
            return engine.answer(cast(list[RankRequest], requests))
        if isinstance(first, RankRequest):
            raise InvalidInput(
                f"Model {first.model!r} was trained on events. Give `recommend` the candidates."
            )
        histories = self._read_histories(loaded, requests)
        if isinstance(first, ExplainRequest):
            asked = zip(cast(list[ExplainRequest], requests), histories, strict=True)
            return [engine.explain(request, history, time.time()) for request, history in asked]
        return engine.answer(cast(list[ScoreRequest | SimilarRequest], requests), histories, time.time())

    def _read_histories(self, loaded: Loaded, requests: list[Request]) -> list[History]:
        """Also brings the catalogue level with them."""
        store = self.store.of(requests[0].model)
        user_ids = [request.user_id for request in requests if request.user_id is not None]
        histories, version = events.read_histories(store, user_ids)
        self.releases.catch_up(store.model, loaded, version)
        known = iter(histories)
        return [_NO_HISTORY if request.user_id is None else next(known) for request in requests]
