"""A model's default rules: checking, storing and reading them. It needs no worker."""

from collections.abc import Mapping
from itertools import chain
from math import isfinite
from typing import Any

from rankq.shared.catalogue import values
from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.messages.rules import Range, Rules
from rankq.shared.store import lists
from rankq.shared.store.items import catalogue
from rankq.shared.store.keys import Store


def get(store: Store) -> dict[str, Any]:
    return lists.default_rules(store)


def put(store: Store, fields: Rules | Mapping[str, Any]) -> None:
    """A default that names a wrong attribute would fail every request, so it is refused here."""
    rules = Rules.checked(fields)
    stated = rules.model_dump(mode="json", exclude_none=True)
    if misplaced := stated.keys() - (Rules.model_fields.keys() - {"cursor", "use_defaults"}):
        raise InvalidInput(f"{min(misplaced)} belongs to a request, and cannot be a default.")
    filters = [own or {} for own in (rules.filters, *(boost.filters for boost in rules.boosts or ()))]
    if named := set(chain(rules.caps or (), *filters)):
        items = Catalogue()
        catalogue.refresh(store, items)
        known = set(chain(values.ALWAYS_KNOWN, *items.fields.values()))
        if unknown := named - known:
            raise values.unknown_attribute(min(unknown), known)
        for name in {name for own in filters for name in own if isinstance(own[name], Range)}:
            if not any(isfinite(values.number(item.get(name))) for item in items.fields.values()):
                raise values.no_numbers(name)
    catalogue.set_default_rules(store, stated)
