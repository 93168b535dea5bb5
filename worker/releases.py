"""The releases that a process keeps in memory. One thread may load a new one while another scores."""

import logging
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from redis import RedisError

from rankq.shared.catalogue import Catalogue
from rankq.shared.errors import CorruptRelease, NoRelease, RankqError
from rankq.shared.recommender import Recommender
from rankq.shared.store import catalogue, experiments, models, releases
from rankq.shared.store.keys import Store

if TYPE_CHECKING:
    from rankq.shared.row_ranker import RowRanker

logger = logging.getLogger("rankq")

_RETRY_SECONDS = 30  # before a refused release is read again


class Loaded(NamedTuple):
    id: str
    engine: "Recommender | RowRanker"
    catalogue: Catalogue


class Lineup(NamedTuple):
    """What serves one model. It is replaced whole, so a batch never sees half of a change."""

    by_id: dict[str, Loaded]
    live: str
    experiment: experiments.Experiment | None

    def release_for(self, user_id: str | None) -> str:
        return self.experiment.release_for(user_id) if self.experiment else self.live


class ReleaseCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lineups: dict[str, Lineup] = {}
        self._refused: dict[str, tuple[float, RankqError]] = {}
        self._loading = threading.Lock()

    def get(self, model: str) -> Lineup:
        return self._lineups.get(model) or self.refresh(model)

    def lineups(self) -> dict[str, Lineup]:
        return self._lineups.copy()

    def refresh_all(self) -> None:
        """A model whose new release cannot be used keeps the one that it has."""
        for model in sorted({*models.names(self._store), *self.lineups()}):
            with suppress(RankqError):
                self.refresh(model)

    def refresh(self, model: str) -> Lineup:
        store = self._store.of(model)
        if releases.live_id(store) is None:
            self.discard(model)
            raise NoRelease(f"Model {model!r} has no release. Run `rankq train` first.")
        with self._loading:
            experiment, live = experiments.current(store), releases.live_id(store) or ""
            wanted = [experiment.control, experiment.treatment] if experiment else [live]
            held = current.by_id if (current := self._lineups.get(model)) else {}
            by_id = {name: held.get(name) or self._load(store, name) for name in wanted}
            lineup = self._lineups[model] = Lineup(by_id, live, experiment)
        return lineup

    def discard(self, model: str) -> None:
        self._lineups.pop(model, None)

    def hold(self) -> None:
        """Keep the trainer from pruning what is in use."""
        for model, lineup in self.lineups().items():
            releases.hold(self._store.of(model), lineup.by_id)

    def _load(self, store: Store, release_id: str) -> Loaded:
        if (refusal := self._refused.get(release_id)) and time.monotonic() < refusal[0]:
            raise refusal[1].with_traceback(None)
        try:
            loaded = _prepare(store, release_id)
        except RedisError:
            raise
        except Exception as error:
            message = f"Release {release_id} cannot be used ({error!r}). Run `rankq rollback` or train again."
            reason = type(error)(*error.args) if isinstance(error, RankqError) else CorruptRelease(message)
        else:
            logger.info("Model %s: loaded release %s", store.model, release_id)
            return loaded
        self._refused[release_id] = time.monotonic() + _RETRY_SECONDS, reason
        logger.info("Model %s: refused a release. %s", store.model, reason)
        raise reason


def _prepare(store: Store, release_id: str) -> Loaded:
    models.check_format(store)
    release, items = releases.get(store, release_id), Catalogue()
    engine: Recommender | RowRanker
    if release.kind == "rows":
        from rankq.shared import row_ranker

        engine = row_ranker.RowRanker(release)
    else:
        # Its own copy, since the release that is serving meanwhile keeps changing the other.
        catalogue.refresh(store, items)
        engine = Recommender(release, items)
    engine.warm()
    return Loaded(release_id, engine, items)
