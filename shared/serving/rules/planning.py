"""Turns a request's rules, and the model's default ones, into item sets and columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from rankq.shared.catalogue.attributes import Attributes, Labels
from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.contract.messages.rules import Boost, Rules
from rankq.shared.numeric.arrays import Bytes


class Filter(NamedTuple):
    rule: str  # the request's field
    subject: str | None  # the attribute or the tag
    items: Bytes
    keeps: bool  # whether only these items stay, or only these go


class Cap(NamedTuple):
    labels: Labels
    most: int


@dataclass(slots=True)
class Plan:
    exclude_seen: bool | list[str] | None
    filters: list[Filter]
    boosts: list[tuple[Boost, Bytes]]
    pins: dict[str, int]
    caps: dict[str, Cap]
    trials: float | None = None

    def over(self, defaults: "Plan") -> "Plan":
        """Rules add up. Of two on the same attribute or pinned item, the request's holds."""
        filtered = {own.subject for own in self.filters if own.rule == "filters"}
        kept = [
            other for other in defaults.filters if other.rule != "filters" or other.subject not in filtered
        ]
        return Plan(
            defaults.exclude_seen if self.exclude_seen is None else self.exclude_seen,
            self.filters + kept,
            self.boosts + defaults.boosts,
            self.pins | defaults.pins | self.pins,  # the request's first, since they win a shared position
            defaults.caps | self.caps,
            defaults.trials if self.trials is None else self.trials,
        )


NO_RULES = Plan(None, [], [], {}, {})


class Planner:
    def __init__(self, index: ItemIndex) -> None:
        self._index = index
        self.attributes = Attributes(index)
        self._defaults: Plan | None = None

    def update(self, indexes: Sequence[int]) -> None:
        """Call it after any change to the catalogue, with the items whose fields changed."""
        self._defaults = None
        if indexes:
            self.attributes.update(indexes)

    def check(self, rules: Rules) -> None:
        """For rules as they come in. Stored ones must outlast the attributes that they name."""
        for name, condition in rules.named_attributes():
            self.attributes.check(name, condition)

    def plan(self, rules: Rules, candidates: list[str] | None) -> Plan:
        defaults = NO_RULES if rules.use_defaults is False else self._defaults or self._plan_defaults()
        if candidates is None and not rules.has_rules():
            return defaults
        plan = self._resolve(rules)
        if candidates is not None:
            plan.filters.append(self._listing("candidates", candidates, keeps=True))
        return plan if defaults is NO_RULES else plan.over(defaults)

    def _plan_defaults(self) -> Plan:
        stated = self._index.catalogue.default_rules
        self._defaults = self._resolve(Rules.checked(stated)) if stated else NO_RULES
        return self._defaults

    def _resolve(self, rules: Rules) -> Plan:
        matching, labels = self.attributes.matching, self.attributes.labels
        filters = [self._listing("exclude", rules.exclude, keeps=False)] if rules.exclude else []
        for tag in rules.require_tags or ():
            filters.append(Filter("require_tags", tag, matching("tags", tag), keeps=True))
        for tag in rules.exclude_tags or ():
            filters.append(Filter("exclude_tags", tag, matching("tags", tag), keeps=False))
        for name, condition in (rules.filters or {}).items():
            filters.append(Filter("filters", name, matching(name, condition), keeps=True))
        return Plan(
            rules.exclude_seen,
            filters,
            [(boost, reduce(np.bitwise_and, self._picked_by(boost))) for boost in rules.boosts or ()],
            rules.pins or {},
            {name: Cap(labels(name), most) for name, most in (rules.caps or {}).items()},
            rules.trials,
        )

    def _picked_by(self, boost: Boost) -> Iterator[Bytes]:
        if boost.items is not None:
            yield self._index.set_of(boost.items)
        if boost.tags is not None:
            yield self.attributes.matching("tags", boost.tags)
        for name, condition in (boost.filters or {}).items():
            yield self.attributes.matching(name, condition)

    def _listing(self, rule: str, item_ids: list[str], keeps: bool) -> Filter:
        return Filter(rule, None, self._index.set_of(item_ids), keeps)
