"""What an app calls. One `Client` may be shared by all its threads."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from pydantic_core import from_json
from redis import Redis
from rq.job import Job

from rankq.client import checks
from rankq.client.arguments import (
    AnyId,
    DefaultRuleArguments,
    EnqueueArguments,
    EventArguments,
    ExplainArguments,
    Fields,
    RankArguments,
    RecommendArguments,
    SimilarArguments,
)
from rankq.shared.contract.errors import (
    InvalidInput,
    NoRelease,
    NoWorker,
    QueueFull,
    RankqError,
    StorageError,
)
from rankq.shared.contract.messages.fields import DEFAULT_MODEL, MOST_QUEUED
from rankq.shared.contract.messages.records import Event, Item, User
from rankq.shared.contract.messages.requests import (
    Candidate,
    ExplainRequest,
    RankRequest,
    Request,
    ScoreRequest,
    SimilarRequest,
)
from rankq.shared.contract.messages.results import Result
from rankq.shared.contract.messages.rules import Rules
from rankq.shared.store import connection, lists
from rankq.shared.store.events.users import put as put_users
from rankq.shared.store.items import catalogue
from rankq.shared.store.jobs import layout, producing, roster
from rankq.shared.store.keys import Store
from rankq.shared.store.releases import releases

if TYPE_CHECKING:
    from rankq.shared.contract.messages.explanations import Explanation

Asked = TypeVar("Asked", bound=Request)

TIMEOUT = 5.0


class Client:
    def __init__(
        self,
        redis: str | Redis | None = None,
        *,
        model: str = DEFAULT_MODEL,
        queue: str | None = None,
        prefix: str | None = None,
        most_queued: int = MOST_QUEUED,
    ) -> None:
        """`redis` is a URL or a connection; without it, `REDIS_URL`. Nothing is sent until the first call."""
        self._store = connection.connect(redis, model, prefix)
        self._queue = queue or layout.default_queue(self._store)
        self._most_queued = most_queued
        self._greeted = False

    def recommend(
        self,
        user_id: AnyId | None = None,
        *,
        timeout: float = TIMEOUT,
        fallback: bool = False,
        **fields: Unpack[RecommendArguments],
    ) -> Result:
        """With `fallback`, a stored list stands in for a late worker."""
        return self._answer(self._request(ScoreRequest, {"user_id": user_id, **fields}), timeout, fallback)

    def similar(
        self,
        item_id: AnyId,
        *,
        timeout: float = TIMEOUT,
        fallback: bool = False,
        **fields: Unpack[SimilarArguments],
    ) -> Result:
        """With `fallback`, the hot list stands in for a late worker."""
        return self._answer(self._request(SimilarRequest, {"item_id": item_id, **fields}), timeout, fallback)

    def rank(
        self,
        candidates: Iterable[Candidate | Fields],
        *,
        timeout: float = TIMEOUT,
        **fields: Unpack[RankArguments],
    ) -> Result:
        """Order your own candidates by their features, with a model trained on labelled rows."""
        request = self._request(RankRequest, {"candidates": candidates, **fields})
        return Result.model_validate_json(self._ask(request, timeout))

    def explain(
        self, user_id: AnyId | None = None, *, timeout: float = 30.0, **fields: Unpack[ExplainArguments]
    ) -> "Explanation":
        """Why each item is recommended or, with `item_id`, why that one is not. Nothing is logged."""
        from rankq.shared.contract.messages.explanations import Explanation

        request = self._request(ExplainRequest, {"user_id": user_id, **fields})
        return Explanation.model_validate_json(self._ask(request, timeout))

    def enqueue(
        self, request: Request | Fields | AnyId | None = None, **fields: Unpack[EnqueueArguments]
    ) -> Job:
        """Takes a request, or the arguments of `recommend`. The job has no deadline."""
        if isinstance(request, Request):
            request = type(request).checked({**request.model_dump(exclude_unset=True), **fields})
        else:
            request = {**(request if isinstance(request, Mapping) else {"user_id": request}), **fields}
        return self.enqueue_many([request])[0]

    def enqueue_many(self, requests: Iterable[Request | Fields]) -> list[Job]:
        """If one is invalid, or the queue has no room for all, none is enqueued."""
        checked = [self._request(checks.kind_of(request), request) for request in checks.many(requests)]
        with self._using() as store:
            return producing.enqueue(store, self._queue, checked, self._most_queued)

    def result(self, job_id: str | Job, timeout: float = TIMEOUT) -> Result:
        """A timeout leaves the job in its queue, so you can ask again."""
        from rankq.client import stored_answers

        job_id = job_id.id if isinstance(job_id, Job) else job_id
        if not isinstance(job_id, str):
            raise InvalidInput(f"Give a job or its id, not {type(job_id).__name__}.")
        with self._using() as store:
            answer = producing.wait(store, job_id, checks.seconds(timeout))
            if answer is None:
                raise _no_worker(store, self._queue, timeout)
            result = Result.checked(from_json(answer))
            return stored_answers.of_job(store.of(result.model), job_id, result)

    def latest(self, user_id: AnyId, *, model: str | None = None) -> Result | None:
        """The user's last plain result, with no job. None if there is none."""
        from rankq.client import stored_answers

        with self._using(model) as store:
            return stored_answers.latest(store, checks.user_id(user_id))

    def record(
        self, user_id: AnyId, item_id: AnyId, *, model: str | None = None, **fields: Unpack[EventArguments]
    ) -> bool:
        """Returns whether the event was new."""
        return bool(self.record_many([{"user_id": user_id, "item_id": item_id, **fields}], model=model))

    def record_many(self, events: Iterable[Event | Fields], *, model: str | None = None) -> int:
        """Returns how many were new."""
        from rankq.shared.store.events.events import record

        checked = [Event.checked(event) for event in checks.many(events)]
        with self._using(model) as store:
            return record(store, checked)

    def put_items(self, items: Iterable[Item | Fields], *, model: str | None = None) -> None:
        """A field that is not given stays as it is, and None removes one."""
        checked = [Item.checked(item) for item in checks.many(items)]
        with self._using(model) as store:
            catalogue.put_items(store, checked)

    def put_users(self, users: Iterable[User | Fields], *, model: str | None = None) -> None:
        checked = [User.checked(user) for user in checks.many(users)]
        with self._using(model) as store:
            put_users(store, checked)

    def set_default_rules(
        self,
        rules: Rules | Fields | None = None,
        *,
        model: str | None = None,
        **fields: Unpack[DefaultRuleArguments],
    ) -> None:
        """Replace the rules that the model applies to every request. With none given, remove them."""
        from rankq.shared.serving.rules import default_rules

        with self._using(model) as store:
            default_rules.put(store, dict(Rules.checked(rules or {})) | fields)

    def default_rules(self, *, model: str | None = None) -> dict[str, Any]:
        with self._using(model) as store:
            return lists.default_rules(store)

    def forget(self, user_id: AnyId) -> None:
        """Erase the user from every model, for good."""
        from rankq.shared.store import erasure

        with self._using() as store:
            erasure.forget(store, checks.user_id(user_id))

    def merge_users(self, visitor: AnyId, user: AnyId, *, model: str | None = None) -> None:
        """Move a visitor's history to the user that they signed in as."""
        from rankq.shared.store import erasure

        with self._using(model) as store:
            erasure.merge_users(store, checks.user_id(visitor), checks.user_id(user))

    def _request(self, kind: type[Asked], fields: Request | Fields) -> Asked:
        request = kind.checked(fields)  # type: ignore[arg-type]
        if "model" in request.model_fields_set or self._store.model == request.model:
            return request
        return request.model_copy(update={"model": self._store.model})

    def _answer(self, request: ScoreRequest | SimilarRequest, timeout: float, fallback: bool) -> Result:
        start = time.monotonic()
        try:
            return Result.model_validate_json(self._ask(request, timeout))
        except (NoWorker, QueueFull, StorageError):
            if not fallback:
                raise
        from rankq.client import stored_answers

        with self._using(request.model) as store:
            _require_release(store)
            return stored_answers.fallback(store, request, waited=time.monotonic() - start)

    def _ask(self, request: Request, timeout: float) -> bytes:
        with self._using() as store:
            answer = producing.ask(store, self._queue, request, self._most_queued, checks.seconds(timeout))
            if answer is not None:
                return answer
            _require_release(store.of(request.model))
            raise _no_worker(store, self._queue, timeout)

    @contextmanager
    def _using(self, model: str | None = None) -> Iterator[Store]:
        store = self._store if model is None else self._store.of(Request.checked({"model": model}).model)
        with connection.translated_errors(store):
            if not self._greeted:
                connection.greet(store)
                self._greeted = True
            yield store


def _require_release(store: Store) -> None:
    if releases.live_id(store) is None:
        raise NoRelease(f"Model {store.model!r} has no release. Run `rankq train` first.")


def _no_worker(store: Store, queue: str, timeout: float) -> RankqError:
    state = roster.queue_state(store, queue)
    if not state.workers:
        return NoWorker(
            f"No worker answered within {timeout:g} s, and none is running. Start `rankq worker`."
        )
    return NoWorker(
        f"No worker answered within {timeout:g} s: {state.workers} running, "
        f"{state.queued:,} jobs queued. Start more workers, or wait longer."
    )
