"""The functions that a job may name.

`rankq worker` answers them in batches without calling them. They serve one job at a time under a stock
`rq worker --serializer json --worker-class rq.SimpleWorker rankq`.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import orjson
from rq import get_current_job

from rankq.shared.contract.messages.requests import (
    ExplainRequest,
    RankRequest,
    Request,
    ScoreRequest,
    SimilarRequest,
)
from rankq.shared.contract.settings import Settings
from rankq.shared.store import connection, lists
from rankq.shared.store.metrics import log

if TYPE_CHECKING:
    from rankq.worker.scoring import Scorer


def score(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(ScoreRequest.checked(request))


def similar(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(SimilarRequest.checked(request))


def rank(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(RankRequest.checked(request))


def explain(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(ExplainRequest.checked(request))


@lru_cache(maxsize=1)
def _scorer(server: Any) -> "Scorer":
    # A producer may import this module only to name a function.
    from rankq.worker.scoring import Scorer

    return Scorer(connection.connect(server))


def _serve(request: Request) -> dict[str, Any]:
    from rankq.shared.store.events.events import read_histories

    job = get_current_job()
    scorer = _scorer(job.connection if job else Settings.read().redis_url)
    store = scorer.store.of(request.model)
    if request.user_id is not None and read_histories(store, [request.user_id])[0][0].forgotten:
        request = request.without_user()
    scorer.releases.refresh_all()
    scored, request_id = scorer.score_one(request), str(uuid4())
    value = scored.to_json(request_id)
    if request.user_id is not None and (packed := scored.stored_list(value)):
        lists.put(store, [(request.user_id, packed)])
    if entry := scored.log_entry(request_id, latency=None):
        log.append(store, "served", [entry])
    returned: dict[str, Any] = orjson.loads(value)
    return returned
