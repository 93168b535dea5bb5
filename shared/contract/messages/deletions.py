"""What an app asks to have deleted."""

from typing import Any, Self

from pydantic import model_validator

from rankq.shared.contract.messages.fields import EventType, Id, Message, Time

# Only a default may be None: a given None that passed for "any" would delete other users' events.
_LEFT_OUT: Any = None


class EventFilter(Message):
    """The events that fit every field that is given."""

    user_id: Id = _LEFT_OUT
    item_id: Id = _LEFT_OUT
    event_id: Id = _LEFT_OUT
    order_id: Id = _LEFT_OUT
    type: EventType = _LEFT_OUT
    timestamp: Time = _LEFT_OUT
    before: Time = _LEFT_OUT

    @model_validator(mode="after")
    def _names_some_events(self) -> Self:
        given = self.model_fields_set & EventFilter.model_fields.keys()
        if not given:
            raise ValueError(f"say which events to delete, by {', '.join(EventFilter.model_fields)}")
        return self
