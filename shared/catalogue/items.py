"""A model's items and event types in memory. `store.catalogue.refresh` keeps one up to date."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

PLACEMENTS = "placements"


@dataclass
class Catalogue:
    version: int = 0
    ids: list[str] = field(default_factory=list)  # by item number; it only grows
    types: list[str] = field(default_factory=list)  # by type number; it only grows
    # By item id: title, tags, created_at, available and attributes. An item known only from events is absent.
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    default_rules: dict[str, Any] = field(default_factory=dict)  # each placement's are under PLACEMENTS
    vectors: dict[str, bytes] = field(default_factory=dict)  # packed, by item id
    unfollowed: frozenset[str] | None = None  # the items whose vectors are not read. None is all

    def placement_rules(self) -> dict[str, dict[str, Any]]:
        return self.default_rules.get(PLACEMENTS) or {}

    def wants_vector(self, item_id: str) -> bool:
        return self.unfollowed is not None and item_id not in self.unfollowed


class Excerpt(NamedTuple):
    """A catalogue of a few items."""

    catalogue: Catalogue
    numbers: list[int]  # what each is numbered in the whole one, or -1
