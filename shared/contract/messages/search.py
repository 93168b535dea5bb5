"""What a `rank` job asks for."""

from pydantic import ConfigDict, Field

from rankq.shared.contract.messages.fields import MOST_LISTED, Id, Message
from rankq.shared.contract.messages.requests import Request


class Candidate(Message):
    # NaN is how NumPy and pandas say that a feature is missing.
    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    item_id: Id
    features: dict[str, float | str | None]


class RankRequest(Request):
    """The caller's own candidates, in the order of a model trained on labelled rows."""

    candidates: list[Candidate] = Field(max_length=MOST_LISTED)
