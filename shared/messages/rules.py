"""The business rules that a request, or a model by default, can set."""

from pydantic import Field

from rankq.shared.messages.fields import MOST_LISTED, EventType, Id, Message


class Rules(Message):
    exclude: list[Id] | None = Field(None, max_length=MOST_LISTED)
    exclude_seen: bool | list[EventType] | None = None

    def has_rules(self) -> bool:
        return any(getattr(self, name) is not None for name in self.model_fields_set & _RULE_NAMES)


_RULE_NAMES = frozenset(Rules.model_fields)
