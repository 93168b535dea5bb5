"""Each user's stored list, which `latest` reads, and the hot list that fallbacks end on."""

import zlib
from typing import Any, NamedTuple

import orjson

from rankq.shared.store import models
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log

KEPT_SECONDS = 30 * 86_400
_SHOWN, _AHEAD = b"s", b"a"

_MARK_SHOWN = f"""{log.APPEND_LUA}
if redis.call('GET', KEYS[1]) == ARGV[1] then
  redis.call('SETRANGE', KEYS[1], 0, '{_SHOWN.decode()}')
  log_append(KEYS[2], KEYS[3], ARGV[2])
end
"""


class StoredList(NamedTuple):
    packed: bytes

    @property
    def shown(self) -> bool:
        return self.packed.startswith(_SHOWN)

    @property
    def result(self) -> bytes:
        return zlib.decompress(self.packed[1:])


def key(store: Store, user_id: str) -> str:
    return store.key("list", user_id)


def pack(result: bytes, shown: bool) -> bytes:
    # A small window and table: setting up the default ones takes longer than compressing a list.
    packer = zlib.compressobj(1, zlib.DEFLATED, 10, 3)
    return (_SHOWN if shown else _AHEAD) + packer.compress(result) + packer.flush()


def get(store: Store, user_id: str) -> StoredList | None:
    packed = store.redis.get(key(store, user_id))
    return StoredList(packed) if packed else None


def mark_shown(store: Store, user_id: str, stored: StoredList, log_entry: bytes) -> None:
    """Log a list that was computed ahead. Of several readers, only the first does."""
    keys = key(store, user_id), log.served_key(store), log.state_key(store)
    store.run(_MARK_SHOWN, len(keys), *keys, stored.packed, log_entry)


def hot(store: Store) -> list[str]:
    """The live release's hottest items. Making a release live writes them."""
    item_ids: list[str] = orjson.loads(store.redis.get(store.key("hot")) or "[]")
    return item_ids


def default_rules(store: Store) -> dict[str, Any]:
    """What the hot list knows nothing of."""
    rules: dict[str, Any] = orjson.loads(store.redis.hget(models.state_key(store), "rules") or "{}")
    return rules


def forget(store: Store, user_id: str) -> None:
    store.redis.delete(key(store, user_id))
