"""Forgetting a user, and joining a visitor's history to a user's."""

from collections import Counter

import numpy as np
import orjson

from rankq.shared.history import EVENT
from rankq.shared.store import appending, histories, jobs, lists, log, models, tombstones, users
from rankq.shared.store.appending import Batch, Detail
from rankq.shared.store.keys import Store

_REMOVE_LUA = """
local function remove(user, keys)
  for i = keys, keys + 2 do redis.call('HDEL', KEYS[i], user) end
  redis.call('UNLINK', KEYS[keys + 3], KEYS[keys + 4])
end
"""
# A full Redis lets a script carry on once it has written, so the removal comes before the tombstone.
_FORGET = _REMOVE_LUA + "remove(ARGV[1], 2) redis.call('SADD', KEYS[1], ARGV[2])"
_MOVE = (
    appending.CHANGE_LUA
    + _REMOVE_LUA
    + """
if not is_as_read(ARGV[1], ARGV[2]) or (#ARGV > 2 and not change(3)) then return 0 end
remove(ARGV[1], 6)
return 1
"""
)


def forget(store: Store, user_id: str) -> None:
    """In every model. It is safe to repeat."""
    # The tombstone goes in before the models are listed, so a model made meanwhile cannot take the user.
    _remove(store, user_id)
    every_model = [store.of(name) for name in sorted({store.model, *models.names(store)})]
    for model in every_model:
        _remove(model, user_id)
        lists.forget(model, user_id)
    jobs.forget(store, user_id)
    # Last, because a full Redis refuses these. By then the id is gone.
    for model in every_model:
        log.note_forgotten(model, user_id)


def merge_users(store: Store, visitor_id: str, user_id: str) -> None:
    """The visitor's events move in one step. Where both have an attribute, the user's stays."""
    if visitor_id == user_id:
        return
    models.admit(store)
    if text := store.redis.hget(users.key(store), visitor_id):
        users.update(store, {user_id: orjson.loads(text)}, overwrite=False)
    keys = *appending.change_keys(store), *_keys_of(store, visitor_id)
    moved = False
    while not moved:
        blob = store.redis.hget(histories.key(store), visitor_id) or b""
        changes, _ = appending.plan(store, _as_batch(store, visitor_id, blob, user_id), moving=True)
        header = blob[: histories.HEADER.size]
        moved = store.redis.eval(_MOVE, len(keys), *keys, visitor_id, header, *changes)
    lists.forget(store, visitor_id)
    log.note_merge(store, visitor_id, user_id)


def _remove(store: Store, user_id: str) -> None:
    models.check_format(store)
    keys = tombstones.key(store), *_keys_of(store, user_id)
    store.redis.eval(_FORGET, len(keys), *keys, user_id, tombstones.member(user_id))


def _keys_of(store: Store, user_id: str) -> tuple[str, ...]:
    """Three hashes with a field for the user, then the user's own two keys."""
    own = histories.archive_key(store, user_id), histories.references_key(store, user_id)
    return histories.key(store), histories.seen_key(store), users.key(store), *own


def _as_batch(store: Store, visitor_id: str, blob: bytes, user_id: str) -> Batch:
    packed = histories.whole(store, visitor_id, blob)
    referenced = list(histories.read_references(store, visitor_id))
    plain = Counter(packed[at : at + EVENT.itemsize] for at in range(0, len(packed), EVENT.itemsize))
    plain.subtract(event for event, _ in referenced)
    events = np.frombuffer(b"".join([*(event for event, _ in referenced), *plain.elements()]), EVENT)
    details = np.full(len(events), None)
    for row, (_, reference) in enumerate(referenced):
        details[row] = Detail(*reference)
    return Batch([user_id], np.zeros(len(events), int), events, details)
