"""The call that orders a search's own results."""

import time
from collections.abc import Iterable
from typing import Unpack

from rankq.client.arguments import AnyId, DefaultRuleArguments, Fields, RequestArguments
from rankq.client.base import TIMEOUT, BaseClient, require_release
from rankq.shared.contract.errors import NoWorker, QueueFull, StorageError
from rankq.shared.contract.messages.results import Result
from rankq.shared.contract.messages.search import Candidate, RankRequest


class RankArguments(RequestArguments, DefaultRuleArguments, total=False):
    user_id: AnyId | None
    query: str | None
    use_defaults: bool | None


class SearchCalls(BaseClient):
    def rank(
        self,
        candidates: Iterable[Candidate | Fields | AnyId],
        *,
        timeout: float = TIMEOUT,
        fallback: bool = False,
        **fields: Unpack[RankArguments],
    ) -> Result:
        """Order your own candidates. With `fallback`, your own order stands in for a late worker."""
        request = self._request(RankRequest, {"candidates": candidates, **fields})
        start = time.monotonic()
        try:
            return Result.model_validate_json(self._ask(request, timeout))
        except (NoWorker, QueueFull, StorageError):
            if not fallback:
                raise
        return self._as_given(request, waited=time.monotonic() - start)

    def _as_given(self, request: RankRequest, waited: float) -> Result:
        from rankq.client import given_order

        with self._using(request.model) as store:
            require_release(store)
            return given_order.answer(store, request, waited)
