"""Where a model's keys live."""

from dataclasses import dataclass, replace
from typing import Any

from rankq.shared.messages.fields import DEFAULT_MODEL


@dataclass(frozen=True)
class Store:
    """One model's part of a Redis. Replies are bytes."""

    redis: Any  # a redis.Redis, whose own annotations do not tell sync replies from async ones
    prefix: str = "rankq"
    model: str = DEFAULT_MODEL

    def key(self, *parts: str) -> str:
        """Users' text may only be the last part, so that it cannot name another key."""
        return ":".join((self.prefix, "model", self.model, *parts))

    def global_key(self, *parts: str) -> str:
        return ":".join((self.prefix, *parts))

    def of(self, model: str) -> "Store":
        return replace(self, model=model)
