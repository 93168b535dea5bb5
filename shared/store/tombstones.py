"""The users who were forgotten, as pseudonyms. One set serves all models."""

from rankq.shared.pseudonym import pseudonym
from rankq.shared.store.keys import Store


def key(store: Store) -> str:
    return store.global_key("tombstones")


def member(user_id: str) -> str:
    return str(pseudonym(user_id))
