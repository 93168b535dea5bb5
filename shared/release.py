"""A release: all that a worker needs to answer, as JSON and arrays. It holds nothing about any user."""

from dataclasses import dataclass
from typing import Any, Literal

from rankq.shared.arrays import Array


@dataclass(frozen=True)
class Release:
    kind: Literal["events", "rows"]
    settings: dict[str, Any]  # what scoring needs besides the arrays, such as feature names
    arrays: dict[str, Array]
    evaluation: dict[str, Any]
    id: str = ""  # given when it is stored
