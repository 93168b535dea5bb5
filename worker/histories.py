"""The histories that a batch of requests needs."""

from collections.abc import Sequence

from rankq.shared.contract.history import History
from rankq.shared.store.events import events
from rankq.shared.store.keys import Store
from rankq.worker.release_cache import Loaded, ReleaseCache

_NO_HISTORY = History()


def read_histories(
    store: Store, releases: ReleaseCache, loaded: Loaded, user_ids: Sequence[str | None]
) -> list[History]:
    """Also brings the catalogue level with them."""
    histories, version = events.read_histories(store, [user for user in user_ids if user is not None])
    releases.catch_up(store.model, loaded, version)
    known = iter(histories)
    return [_NO_HISTORY if user is None else next(known) for user in user_ids]
