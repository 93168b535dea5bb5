"""The one way that an answer leaves its traces: the user's stored list and impressions, and the logs."""

from collections.abc import Sequence
from typing import NamedTuple

from rankq.shared.store import lists, tombstones
from rankq.shared.store.events import contexts, impressions
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.shared.store.searches import log as search_log

ARGUMENTS = 11  # of each delivery

# For scripts whose first keys are `keys`. `deliver` reads its arguments from ARGV[at] on.
LUA = f"""{log.APPEND_LUA}{impressions.APPEND_LUA}{search_log.APPEND_LUA}
local function deliver(at)
  local user, list_key, list, replaces, shown_key, shown, context_key, context, entry, searches, search =
    unpack(ARGV, at, at + {ARGUMENTS - 1})
  if user ~= '' and redis.call('SISMEMBER', KEYS[1], user) == 1 then return false end
  if list ~= '' and (replaces == '1' or redis.call('EXISTS', list_key) == 0) then
    redis.call('SET', list_key, list, 'EX', '{lists.KEPT_SECONDS}')
  end
  if shown ~= '' then remember(shown_key, shown) end
  if context ~= '' then redis.call('SET', context_key, context, 'EX', '{contexts.KEPT_SECONDS}') end
  if entry ~= '' then log_append(KEYS[2], KEYS[3], entry) end
  if search ~= '' then search_append(searches, user, search) end
  return true
end
"""
_WRITE = f"""{LUA}
local written = {{}}
for at = 1, #ARGV, {ARGUMENTS} do written[#written + 1] = deliver(at) and 1 or 0 end
return written
"""
_FIRST_READ = f"""{LUA}
if redis.call('GET', KEYS[4]) == ARGV[1] then
  redis.call('SETRANGE', KEYS[4], 0, '{lists.SHOWN.decode()}')
  deliver(2)
end
"""


class Delivery(NamedTuple):
    result: bytes  # JSON
    user_id: str | None
    stored_list: bytes = b""
    replaces: bool = True  # or else the list only fills an empty place
    log_entry: bytes = b""
    impressions: bytes = b""
    search_entry: bytes = b""
    context: bytes = b""  # JSON


def keys(store: Store) -> tuple[str, ...]:
    return tombstones.key(store), log.served_key(store), log.state_key(store)


def arguments(store: Store, delivery: Delivery) -> tuple[str | bytes, ...]:
    _, user_id, stored_list, replaces, log_entry, shown, search_entry, context = delivery
    logs = log_entry, search_log.prefix(store) if search_entry else b"", search_entry
    if user_id is None:
        return b"", b"", b"", b"", b"", b"", b"", b"", *logs
    list_key = lists.key(store, user_id) if stored_list else b""
    shown_key = impressions.key(store, user_id) if shown else b""
    return (
        tombstones.member(user_id),
        list_key,
        stored_list,
        b"1" if replaces else b"",
        shown_key,
        shown,
        contexts.key(store, user_id) if context else b"",
        context,
        *logs,
    )


def write(store: Store, deliveries: Sequence[Delivery]) -> list[bool]:
    """For answers that end no job of ours. False where the user is forgotten, and nothing was written."""
    flat = [part for delivery in deliveries for part in arguments(store, delivery)]
    return list(map(bool, store.run(_WRITE, 3, *keys(store), *flat)))


def write_on_first_read(store: Store, user_id: str, stored: lists.StoredList, delivery: Delivery) -> None:
    """For a list that was computed ahead. Of several readers, only the first writes."""
    store.run(
        _FIRST_READ, 4, *keys(store), lists.key(store, user_id), stored.packed, *arguments(store, delivery)
    )
