"""What an app stores: events, items and users."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, model_validator

from rankq.shared.contract.messages.fields import EventType, Id, Message, Time


def _split(tags: object) -> object:
    return [tag.strip() for tag in tags.split("|") if tag.strip()] if isinstance(tags, str) else tags


class _WithAttributes(Message):
    """Any other field is an attribute. A field that is not given is left as it is, and None removes one."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _attributes_have_names(self) -> Self:
        if "" in (self.model_extra or ()):
            raise ValueError("an attribute needs a name")
        return self


class RecentEvent(Message):
    """An event inside a request. It serves that request only, and is not stored."""

    item_id: Id
    timestamp: Time | None = None
    type: EventType = ""
    value: float | None = None
    event_id: Id | None = None
    request_id: Id | None = None


class Event(RecentEvent):
    user_id: Id


class Item(_WithAttributes):
    item_id: Id
    title: str | None = None
    tags: Annotated[list[str] | None, BeforeValidator(_split)] = None
    created_at: Time | None = None
    available: bool | None = None
    description: Any = None  # text; any other value is a plain attribute
    vector: Any = None  # a list or an array of numbers; any other value is a plain attribute


class User(_WithAttributes):
    user_id: Id
