"""Every user's list, computed ahead with no jobs."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from uuid import uuid4

from rankq.shared.contract.messages.requests import ScoreRequest
from rankq.shared.store import delivery
from rankq.shared.store.events import events
from rankq.worker.scoring import Scorer

_BATCH = 256
_MOST_THREADS = 4  # the kernels release the GIL, but what lies between them does not


def store_all_lists(scorer: Scorer, n: int) -> Iterator[list[bytes]]:
    """Yields the results as JSON, a batch at a time. `latest` logs a list when it first reads it."""
    store = scorer.store
    template = ScoreRequest.checked({"model": store.model, "n": n, "shown": False})
    scorer.releases.get(store.model)

    def answer(user_ids: list[str]) -> list[bytes]:
        requests = [template.model_copy(update={"user_id": user_id}) for user_id in user_ids]
        deliveries = []
        for outcome in scorer.score(requests):
            if isinstance(outcome, Exception):
                raise outcome
            # To replace the stored lists is what was asked for, whatever their length.
            deliveries.append(outcome.delivery(str(uuid4()))._replace(replaces=True))
        return [one.result for one in compress(deliveries, delivery.write(store, deliveries))]

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[bytes]]] = deque()
        for page in events.user_ids(store):
            for start in range(0, len(page), _BATCH):
                pending.append(pool.submit(answer, page[start : start + _BATCH]))
                if len(pending) > threads:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
