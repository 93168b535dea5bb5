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
        items = Catalogue()
        catalogue.refresh(store, items)
        Planner(ItemIndex([], items)).check(rules)
