"""Many users' lists, computed ahead with no jobs."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from typing import cast
from uuid import uuid4

from rankq.shared.contract.messages.requests import ScoreRequest
from rankq.shared.contract.messages.results import Answer
from rankq.shared.store import delivery
from rankq.shared.store.list_packing import packed_list
from rankq.shared.store.metrics import log
from rankq.shared.store.releases import experiments, labels
from rankq.worker.answered import Answered
from rankq.worker.scoring import Scorer

_BATCH = 256
_MOST_THREADS = 4  # the kernels release the GIL, but what lies between them does not


def compute_ahead(scorer: Scorer, pages: Iterable[list[ScoreRequest]]) -> Iterator[list[bytes]]:
    """Yields the results as JSON, a batch at a time. A request that is `shown` is logged as exported."""
    store = scorer.store
    scorer.releases.get(store.model)

    def answer(requests: list[ScoreRequest]) -> list[bytes]:
        deliveries = list(map(_delivery, scorer.score(requests)))
        return [one.result for one in compress(deliveries, delivery.write(store, deliveries))]

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[bytes]]] = deque()
        for page in pages:
            if experiments.current(store) != scorer.releases.get(store.model).experiment:
                scorer.releases.refresh(store.model)
            for start in range(0, len(page), _BATCH):
                pending.append(pool.submit(answer, page[start : start + _BATCH]))
                if len(pending) > threads:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def is_for_latest(request: ScoreRequest) -> bool:
    """A list for an email must not take the place of the user's own."""
    return request.model_dump(exclude_defaults=True).keys() <= {"model", "user_id", "n", "shown"}


def _delivery(outcome: Answered | Exception) -> delivery.Delivery:
    """It leaves no impressions in the user's record: an item in an unopened email was not passed over."""
    if isinstance(outcome, Exception):
        raise outcome
    request, request_id, entry = cast(ScoreRequest, outcome.request), str(uuid4()), b""
    if request.shown:
        label = str(labels.parse(outcome.release)._replace(exported=True))
        items = cast(Answer, outcome.answer).items
        entry = log.served_entry(request_id, request.user_id, label, items, placement=request.placement)
    result = outcome.to_json(request_id)
    stored_list = b""
    if is_for_latest(request):  # whatever its length, since to replace the stored list is what was asked for
        # A list counts once for each request id, and the site's showing is not the file's.
        stored_list = packed_list(outcome.to_json(str(uuid4())) if request.shown else result, shown=False)
    return delivery.Delivery(result, request.user_id, stored_list, replaces=True, log_entry=entry)
