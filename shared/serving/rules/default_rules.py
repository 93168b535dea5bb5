"""A model's default rules: checking and storing them. It needs no worker."""

from collections.abc import Mapping
from typing import Any

from rankq.shared.catalogue.item_index import ItemIndex
from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.messages.rules import Rules
from rankq.shared.serving.rules.planning import Planner
from rankq.shared.store import lists
from rankq.shared.store.items import catalogue
from rankq.shared.store.keys import Store


def get(store: Store) -> dict[str, Any]:
    return lists.default_rules(store)


def put(store: Store, fields: Rules | Mapping[str, Any]) -> None:
    """Once stored, a wrong attribute would match nothing with no word, so it is refused here."""
    rules = Rules.checked(fields)
    stated = rules.model_dump(mode="json", exclude_none=True)
    if misplaced := stated.keys() - (Rules.model_fields.keys() - {"cursor", "use_defaults"}):
        raise InvalidInput(f"{min(misplaced)} belongs to a request, and cannot be a default.")
    check(store, rules)
    catalogue.set_default_rules(store, stated)


def check(store: Store, rules: Rules) -> None:
    """As a worker checks a request's. It reads the whole catalogue if the rules name an attribute."""
    if any(rules.named_attributes()):
        _planner(store).check(rules)


def warnings(store: Store) -> list[str]:
    """One for each attribute that the stored rules name and that the last item has lost since."""
    rules = Rules.checked(get(store))
    if not any(rules.named_attributes()):
        return []
    attributes, found = _planner(store).attributes, dict[str, str]()
    for name, condition in rules.named_attributes():
        try:
            attributes.check(name, condition)
        except InvalidInput:
            filters = condition is not None and condition is (rules.filters or {}).get(name)
            found.setdefault(
                name,
                f"Model {store.model}: no item has a value of {name!r} for its default rule, so "
                f"{'its lists are empty' if filters else 'that rule does nothing'}. See `rankq rules`.",
            )
    return list(found.values())


def _planner(store: Store) -> Planner:
    items = Catalogue()
    catalogue.refresh(store, items)
    return Planner(ItemIndex([], items))
