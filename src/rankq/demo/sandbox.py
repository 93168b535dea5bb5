"""A Redis, a client and a worker in one process. Apart from the Redis, all is as in production."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import fakeredis
import numpy as np

from rankq.client import Client
from rankq.shared.catalogue.items import Catalogue
from rankq.shared.contract.messages.requests import ScoreRequest
from rankq.shared.contract.messages.results import Result
from rankq.shared.contract.release import EventRelease
from rankq.shared.signals.channels.hot import Hot
from rankq.shared.store import connection
from rankq.shared.store.events import events
from rankq.shared.store.items import catalogue
from rankq.trainer.evaluation import gate
from rankq.worker.loop import BatchWorker
from rankq.workflows import experimenting

TYPICAL_HISTORY = 12


class Sandbox:
    def __init__(self) -> None:
        self.store = connection.connect(fakeredis.FakeRedis(server=fakeredis.FakeServer()))
        self.client = Client(self.store.redis)
        self._worker = BatchWorker(self.store)

    def copy(self) -> "Sandbox":
        other, redis = Sandbox(), self.store.redis
        for key in redis.scan_iter(count=100_000):
            other.store.redis.restore(key, 0, redis.dump(key) or b"", replace=True)
        return other

    def recommend(self, requests: Sequence[ScoreRequest]) -> list[Result]:
        jobs = self.client.enqueue_many(requests)
        self._worker.work(burst=True)
        return [self.client.result(job.id) for job in jobs]

    def title(self, item_id: str) -> str:
        return str(self._catalogue.fields.get(item_id, {}).get("title") or item_id)

    def typical_user(self) -> tuple[str, list[tuple[str, str]]]:
        """A user whose history fits the screen, and its types and item ids, oldest first."""
        histories = (
            (user_id, history)
            for user_ids, offsets, records in events.scan(self.store)
            for user_id, history in zip(user_ids, np.split(records, offsets[1:-1]), strict=True)
        )
        user_id, history = min(histories, key=lambda pair: (abs(len(pair[1]) - TYPICAL_HISTORY), pair[0]))
        history = np.sort(history, order="time")[-TYPICAL_HISTORY:]
        types, ids = self._catalogue.types, self._catalogue.ids
        return user_id, [(types[event["type"]], ids[event["item"]]) for event in history]

    def try_against_popularity(self, release: EventRelease) -> None:
        """Make plain popularity live, and give `release` to half of the users."""
        popular = replace(release.with_settings(blend={Hot.name: 1.0}), evaluation={})
        gate.publish(self.store, popular)
        experimenting.start(self.store, release.id, 0.5)

    @cached_property
    def _catalogue(self) -> Catalogue:
        items = Catalogue()
        catalogue.refresh(self.store, items)
        return items
