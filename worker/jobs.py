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

from rankq.shared.contract.messages.requests import ExplainRequest, Request, ScoreRequest, SimilarRequest
from rankq.shared.contract.messages.search import RankRequest
from rankq.shared.contract.settings import Settings
from rankq.shared.store import connection, delivery
from rankq.shared.store.jobs import erasing

if TYPE_CHECKING:
    from rankq.worker.scoring import Scorer


def score(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(ScoreRequest, request)


def similar(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(SimilarRequest, request)


def rank(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(RankRequest, request)


def explain(request: Mapping[str, Any]) -> dict[str, Any]:
    return _serve(ExplainRequest, request)


@lru_cache(maxsize=1)
def _scorer(server: Any) -> "Scorer":
    # A producer may import this module only to name a function.
    from rankq.worker.scoring import Scorer

    return Scorer(connection.connect(server))


def _serve(kind: type[Request], fields: Mapping[str, Any]) -> dict[str, Any]:
    job = get_current_job()
    scorer = _scorer(job.connection if job else Settings.read().redis_url)
    try:
        request = kind.checked(fields)
        scorer.releases.refresh_all()
        result = _answer(scorer, request) or _answer(scorer, request.without_user())
    finally:
        if job and erasing.forgotten_in(scorer.store, job.data):
            erasing.strip(job, scorer.store.redis)
    returned: dict[str, Any] = orjson.loads(result)
    return returned


def _answer(scorer: "Scorer", request: Request) -> bytes:
    """Empty if the user is forgotten."""
    answer = scorer.score_one(request).delivery(str(uuid4()))
    [written] = delivery.write(scorer.store.of(request.model), [answer])
    return answer.result if written else b""
