"""Items' embeddings: the user's own, and the text model's. They lie apart, as few readers need them."""

import statistics
from collections.abc import Mapping, Sequence

from rankq.shared.catalogue import embeddings
from rankq.shared.contract.errors import InvalidInput
from rankq.shared.store import attributes, models
from rankq.shared.store.attributes import PAGE
from rankq.shared.store.keys import Store

Changes = Mapping[str, bytes | None]  # by item id: packed, or None to remove one

# The length is checked again here, for two first writers. Returns the items that differed.
_PUT = """
local vectors, feed, state = unpack(KEYS)
local other = redis.call('HRANDFIELD', vectors)
local size = other and redis.call('HSTRLEN', vectors, other)
local changed = {}
for i = 1, #ARGV, 2 do
  local item, new = ARGV[i], ARGV[i + 1]
  if new ~= '' and size and #new ~= size then return false end
  if (redis.call('HGET', vectors, item) or '') ~= new then
    if new == '' then redis.call('HDEL', vectors, item) else redis.call('HSET', vectors, item, new) end
    redis.call('ZADD', feed, redis.call('HINCRBY', state, 'changes', 1), item)
    changed[#changed + 1] = item
  end
end
return changed
"""


def check(store: Store, changes: Changes) -> None:
    """All of a model's vectors have one length: that of the stored ones, or else the commonest given."""
    lengths = {item_id: embeddings.length(new) for item_id, new in changes.items() if new}
    if not lengths:
        return
    stored = next(store.redis.hscan_iter(own_key(store), count=1), None)
    wanted = embeddings.length(stored[1]) if stored else statistics.mode(lengths.values())
    for item_id, found in lengths.items():
        if found != wanted:
            raise InvalidInput(
                f"The vector of {item_id!r} has {found:,} numbers, and the others have {wanted:,}. "
                "To change the length, first remove every vector with vector=None."
            )


def put(store: Store, changes: Changes, dry_run: bool = False) -> set[str]:
    """Returns the items that differed. Each must have its fields already."""
    item_ids, changed = list(changes), set()
    if dry_run:
        stored = read(store, item_ids)
        return {item_id for item_id in item_ids if stored.get(item_id) != changes[item_id]}
    keys = own_key(store), feed_key(store), models.state_key(store)
    for start in range(0, len(item_ids), PAGE):
        page = [part for item in item_ids[start : start + PAGE] for part in (item, changes[item] or b"")]
        if (differed := store.run(_PUT, len(keys), *keys, *page)) is None:
            raise InvalidInput("Vectors of another length were stored meanwhile, so these were not.")
        changed |= {item_id.decode() for item_id in differed}
    return changed


def read(store: Store, item_ids: Sequence[str]) -> dict[str, bytes]:
    """Of those that have one."""
    return attributes.read(store, own_key(store), item_ids)


def read_encoded(store: Store, item_ids: Sequence[str]) -> dict[str, bytes]:
    """What the trainer kept of a text model's work."""
    return attributes.read(store, _encoded_key(store), item_ids)


def keep_encoded(store: Store, encoded: Mapping[str, bytes]) -> None:
    store.redis.hset(_encoded_key(store), mapping=dict(encoded))  # type: ignore[arg-type]


def remove(store: Store, item_ids: Sequence[str]) -> None:
    put(store, dict.fromkeys(item_ids))
    store.redis.hdel(_encoded_key(store), *item_ids)


def own_key(store: Store) -> str:
    return store.key("item", "vectors")


def feed_key(store: Store) -> str:
    """The items by their last change, be it of a field or of the vector."""
    return store.key("item", "changes")


def _encoded_key(store: Store) -> str:
    return store.key("item", "encoded")
