"""What an app asks to have deleted."""

from typing import Self

from pydantic import model_validator
from pydantic.json_schema import SkipJsonSchema

from rankq.shared.contract.messages.fields import EventType, Id, Message, Time

_NotGiven = SkipJsonSchema[None]


class EventFilter(Message):
    """The events that fit every field that is given."""

    user_id: Id | _NotGiven = None
    item_id: Id | _NotGiven = None
    event_id: Id | _NotGiven = None
    order_id: Id | _NotGiven = None
    type: EventType | _NotGiven = None
    timestamp: Time | _NotGiven = None
    before: Time | _NotGiven = None

    @model_validator(mode="after")
    def _names_some_events(self) -> Self:
        given = self.model_fields_set & EventFilter.model_fields.keys()
        if not given:
            raise ValueError(f"say which events to delete, by {', '.join(EventFilter.model_fields)}")
        # A None that passed for "any" would delete other users' events.
        if empty := sorted(name for name in given if getattr(self, name) is None):
            raise ValueError(f"{empty[0]} is None. Give it a value, or leave it out")
        return self
