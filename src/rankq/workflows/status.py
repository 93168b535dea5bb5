"""Whether requests can be served, with all that is worth a warning."""

from typing import Any

from rankq.shared.serving.rules import default_rules
from rankq.shared.store import health
from rankq.shared.store.keys import Store
from rankq.workflows import releasing


def report(store: Store, model_names: list[str]) -> dict[str, Any]:
    found = health.report(store, model_names)
    for model in map(store.of, model_names):
        found["warnings"] += default_rules.warnings(model) + releasing.staleness(model)
    return found
