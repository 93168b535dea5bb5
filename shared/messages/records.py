"""What an app stores: events, items and users."""

from pydantic import ConfigDict

from rankq.shared.messages.fields import EventType, Id, Message, Time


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


class Item(Message):
    """Any other field is an attribute. A field that is not given is left as it is."""

    model_config = ConfigDict(extra="allow")

    item_id: Id
    title: str | None = None
    tags: list[str] | None = None
    created_at: Time | None = None
    available: bool | None = None


class User(Message):
    """Any other field is an attribute."""

    model_config = ConfigDict(extra="allow")

    user_id: Id
