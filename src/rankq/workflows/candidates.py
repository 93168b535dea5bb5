"""A release that is stored for an experiment, and not made live."""

from typing import Any

from rankq.shared.contract.release import AnyRelease
from rankq.shared.store import models
from rankq.shared.store.keys import Store
from rankq.shared.store.releases import origins, releases

KEPT_DAYS = 7  # or an hourly schedule would prune it before anyone had started the experiment


def store(store: Store, release: AnyRelease, objection: str | None, options: dict[str, Any]) -> AnyRelease:
    """Its options become the model's only if it is promoted."""
    models.register(store)
    stored = releases.put(store, release, objection)
    releases.hold(store, [stored.id], KEPT_DAYS * 86_400)
    origins.record(store, stored.id, origins.Origin(stored.id, options))
    return stored
