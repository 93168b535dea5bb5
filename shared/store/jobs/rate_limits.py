"""What `forget` needs of RQ's rate limits. It cannot use RQ's class: an app's RQ may be too old for it."""

from rankq.shared.store.jobs import layout
from rankq.shared.store.keys import Store

_DROP_IF_UNUSED = (
    layout.LUA
    + """
for _, jobs in ipairs({KEYS[3], KEYS[4]}) do
  for _, id in ipairs(call('ZRANGE', jobs, 0, -1)) do
    local status = call('HGET', JOB .. id, 'status')
    if status == 'queued' or status == 'started' or status == 'rate_limited' then return end
  end
end
call('SREM', KEYS[1], ARGV[1])
call('DEL', unpack(KEYS, 2))
"""
)


def names(store: Store) -> set[bytes]:
    return store.redis.smembers(layout.RATE_LIMITS)


def allowed_key(name: bytes) -> bytes:
    """A sorted set of the jobs that hold a slot."""
    return layout.RATE_LIMIT_PREFIX + name + b":allowed"


def waiting_key(name: bytes) -> bytes:
    """A sorted set of the jobs that wait for one. A worker's upkeep gives them the slots that are free."""
    return layout.RATE_LIMIT_PREFIX + name + b":rate_limited"


def drop_if_unused(store: Store, name: bytes) -> None:
    keys = layout.RATE_LIMITS, layout.RATE_LIMIT_PREFIX + name, allowed_key(name), waiting_key(name)
    store.run(_DROP_IF_UNUSED, len(keys), *keys, name)
