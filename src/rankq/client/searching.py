"""The call that orders a search's own results."""

from collections.abc import Iterable
from typing import Unpack

from rankq.client.arguments import (
    AnyId,
    Fields,
    RequestArguments,
)
from rankq.client.base import TIMEOUT, BaseClient
from rankq.shared.contract.messages.results import Result
from rankq.shared.contract.messages.search import Candidate, RankRequest


class RankArguments(RequestArguments, total=False):
    user_id: AnyId | None


class SearchCalls(BaseClient):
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
