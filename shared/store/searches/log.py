"""The search log's keys. Entries are numbered, and the oldest make room for the newest."""

from collections.abc import Iterator

from rankq.shared.store import models, tombstones
from rankq.shared.store.keys import Store

MOST_BYTES = 2**30
KEPT_SECONDS = 30 * 86_400  # as long as the metrics job keeps a list's outcomes
_SHARE_OF_SERVER = 4  # one part in this many, where Redis has a limit
_PAGE = 500

# A stored value is `user:time:entry`. `by_user` holds `user:number`, all with one score, so that a range
# of it finds a user's entries. `prefix` is what the three keys begin with.
APPEND_LUA = f"""
local function search_remove(prefix, number, value)
  redis.call('HDEL', prefix .. 'entries', number)
  redis.call('ZREM', prefix .. 'by_user', string.match(value, '^%d*:') .. number)
  return redis.call('HINCRBY', prefix .. 'state', 'bytes', -#value)
end
local function search_trim(prefix, now, most)
  local state = redis.call('HMGET', prefix .. 'state', 'trimmed', 'last', 'bytes', 'limit')
  local number, last, bytes = tonumber(state[1] or 0), tonumber(state[2] or 0), tonumber(state[3] or 0)
  local start, limit = number, tonumber(state[4] or {MOST_BYTES})
  while number < last and number - start < most do
    local field = string.format('%d', number + 1)
    local value = redis.call('HGET', prefix .. 'entries', field)
    if value then
      if bytes <= limit and tonumber(string.match(value, '^%d*:(%d+)')) > now - {KEPT_SECONDS} then break end
      bytes = search_remove(prefix, field, value)
    end
    number = number + 1
  end
  if number > start then redis.call('HSET', prefix .. 'state', 'trimmed', string.format('%d', number)) end
  return number - start
end
local function search_append(prefix, user, entry)
  local now, state = redis.call('TIME')[1], prefix .. 'state'
  if redis.call('EXISTS', prefix .. 'entries') == 0 then  -- all has expired
    redis.call('HSET', state, 'bytes', 0, 'trimmed', redis.call('HGET', state, 'last') or 0)
  end
  local number = string.format('%d', redis.call('HINCRBY', state, 'last', 1))
  local value = user .. ':' .. now .. ':' .. entry
  redis.call('HSET', prefix .. 'entries', number, value)
  redis.call('HINCRBY', state, 'bytes', #value)
  if user ~= '' then redis.call('ZADD', prefix .. 'by_user', 0, user .. ':' .. number) end
  redis.call('EXPIRE', prefix .. 'entries', {KEPT_SECONDS})
  redis.call('EXPIRE', prefix .. 'by_user', {KEPT_SECONDS})
  search_trim(prefix, tonumber(now), {_PAGE})
end
"""
_TRIM = APPEND_LUA + f"return search_trim(ARGV[1], tonumber(redis.call('TIME')[1]), {_PAGE})"
_FORGET = f"""{APPEND_LUA}
local prefix, user = unpack(ARGV)
local from, to = '[' .. user .. ':', '(' .. user .. ';'
local members = redis.call('ZRANGEBYLEX', prefix .. 'by_user', from, to, 'LIMIT', 0, {_PAGE})
for _, member in ipairs(members) do
  local number = string.sub(member, #user + 2)
  local value = redis.call('HGET', prefix .. 'entries', number)
  if value then search_remove(prefix, number, value) else redis.call('ZREM', prefix .. 'by_user', member) end
end
return #members
"""


def prefix(store: Store) -> str:
    return store.key("searches", "")


def tidy(store: Store) -> None:
    """Fit the log's limit to the server, and drop what is too much or too old."""
    server = int(models.memory(store).get("maxmemory", 0))
    limit = min(MOST_BYTES, server // _SHARE_OF_SERVER or MOST_BYTES)
    store.redis.hset(prefix(store) + "state", "limit", limit)
    while store.run(_TRIM, 0, prefix(store)):
        pass


def forget(store: Store, user_id: str) -> None:
    forget_pseudonym(store, tombstones.member(user_id))


def forget_pseudonym(store: Store, member: str) -> None:
    while store.run(_FORGET, 0, prefix(store), member):
        pass


def newest_first(store: Store) -> Iterator[bytes]:
    trimmed, last = (int(part or 0) for part in store.redis.hmget(prefix(store) + "state", "trimmed", "last"))
    for start in range(last, trimmed, -_PAGE):
        numbers = range(start, max(start - _PAGE, trimmed), -1)
        for value in filter(None, store.redis.hmget(prefix(store) + "entries", list(map(str, numbers)))):
            yield value.split(b":", 2)[2]
