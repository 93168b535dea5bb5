"""What a job asks for."""

from typing import Self

from pydantic import Field

from rankq.shared.contract.messages.fields import (
    DEFAULT_MODEL,
    MOST_LISTED,
    MOST_RESULTS,
    Id,
    Message,
    ModelName,
    Placement,
    Time,
)
from rankq.shared.contract.messages.records import RecentEvent
from rankq.shared.contract.messages.rules import Rules


class Request(Message):
    model: ModelName = DEFAULT_MODEL
    user_id: Id | None = None
    n: int = Field(10, ge=1, le=MOST_RESULTS)
    shown: bool = True
    placement: Placement | None = None  # where the list is shown

    def without_user(self) -> Self:
        return self.model_copy(update={"user_id": None})


class ScoreRequest(Request, Rules):
    """The best items for a user or a visitor."""

    at: Time | None = None
    events: list[RecentEvent] | None = Field(None, max_length=MOST_LISTED)
    candidates: list[Id] | None = Field(None, max_length=MOST_LISTED)

    def is_plain(self) -> bool:
        """Whether the answer is the user's own list, fit to be stored for `latest`."""
        return not (self.user_id is None or self.events or self.candidates is not None or self.has_rules())


class SimilarRequest(Request, Rules):
    """The items most like one item."""

    item_id: Id


class ExplainRequest(ScoreRequest):
    """Why each item is in the answer, or why `item_id` is not."""

    item_id: Id | None = None


def candidates_of(request: ScoreRequest | SimilarRequest) -> list[str] | None:
    return request.candidates if isinstance(request, ScoreRequest) else None
