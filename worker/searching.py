"""Answers a batch of `rank` requests."""

from collections.abc import Sequence

from rankq.shared.contract.errors import InvalidInput, RankqError
from rankq.shared.contract.messages.results import Answer
from rankq.shared.contract.messages.search import RankRequest
from rankq.shared.serving.recommender import Recommender
from rankq.shared.store.keys import Store
from rankq.worker.release_cache import Loaded, ReleaseCache


def answer_searches(
    store: Store, releases: ReleaseCache, loaded: Loaded, requests: list[RankRequest]
) -> Sequence[Answer | RankqError]:
    if isinstance(loaded.engine, Recommender):
        raise InvalidInput(f"Model {store.model!r} was trained on events. Give `recommend` the candidates.")
    return loaded.engine.answer(requests)
