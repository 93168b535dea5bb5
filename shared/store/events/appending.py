"""The one way that events are written: read the users' histories, merge, and swap them in.

A script swaps each user's history only if it is as it was read. Users who lost a race go round again.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from rankq.shared.contract.history import EVENT
from rankq.shared.numeric.arrays import Array
from rankq.shared.store import event_records, tombstones
from rankq.shared.store.event_records import MOST_KEPT, SIZE
from rankq.shared.store.events import histories, merging, orders
from rankq.shared.store.events.batches import Appended, Detail, EventBatch
from rankq.shared.store.events.histories import CHUNK, HEADER, Reference
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.shared.store.numbering import TYPES

# What one script takes, so that it holds Redis for a few milliseconds.
_MOST_USERS = 500
_MOST_EVENTS = 50_000
_MOST_DETAILED = 1_000  # events with ids or log entries, which cost commands of their own

__all__ = ["CHANGE_LUA", "Detail", "EventBatch", "append", "change_keys", "plan"]

Step = tuple[str, str, Any]  # a command, its key and its argument

# A user's change is: id, pseudonym, the header that was read, the new value, a count of steps, the steps.
CHANGE_LUA = (
    log.APPEND_LUA
    + f"""
local histories, older, tombstones, outcomes, log_state, first_references = unpack(KEYS, 1, 6)

local function is_as_read(user, header)
  return string.sub(redis.call('HGET', histories, user) or '', 1, {HEADER.size}) == header
end

local function change(at)
  local user, pseudonym, header, blob, steps = unpack(ARGV, at, at + 4)
  local first, after = at + 5, at + 5 + 3 * tonumber(steps)
  if not is_as_read(user, header) or redis.call('SISMEMBER', tombstones, pseudonym) == 1 then
    return false, after
  end
  for i = first, after - 1, 3 do
    if ARGV[i] == 'SADD' and redis.call('SISMEMBER', ARGV[i + 1], ARGV[i + 2]) == 1 then
      return false, after
    end
  end
  redis.call('HSET', histories, user, blob)
  for i = first, after - 1, 3 do
    if ARGV[i] == 'log' then log_append(outcomes, log_state, ARGV[i + 2])
    elseif ARGV[i] == 'older' then redis.call('HSET', older, user, ARGV[i + 2])
    elseif ARGV[i] == 'refer' then
      if redis.call('EXISTS', ARGV[i + 1]) == 1
        or redis.call('HSETNX', first_references, user, ARGV[i + 2]) == 0 then
        redis.call('RPUSH', ARGV[i + 1], ARGV[i + 2])
      end
    else redis.call(ARGV[i], ARGV[i + 1], ARGV[i + 2]) end
  end
  return true, after
end
"""
)
_CHANGE_ALL = (
    CHANGE_LUA
    + """
local raced, at = {}, 1
while at <= #ARGV do
  local done, after = change(at)
  if not done then raced[#raced + 1] = ARGV[at] end
  at = after
end
return raced
"""
)
_ARE_MEMBERS = """
local flags = {}
for i, key in ipairs(KEYS) do flags[i] = redis.call('SISMEMBER', key, ARGV[i]) end
return flags
"""


def append(store: Store, batch: EventBatch, dry_run: bool = False) -> Appended:
    result = Appended(*np.zeros((2, len(batch.events)), bool))
    for rows in _slices(batch):
        while len(rows):
            part = batch.take(rows)
            changes, planned = plan(store, part)
            result.stored[rows], result.forgotten[rows] = planned
            if dry_run or not changes:
                break
            raced = store.run(_CHANGE_ALL, 6, *change_keys(store), *changes)
            rows = rows[np.isin(part.owners, [part.user_ids.index(user.decode()) for user in raced])]
    return result


def change_keys(store: Store) -> tuple[str, ...]:
    logs = log.outcomes_key(store), log.state_key(store)
    hashes = histories.key(store), histories.older_key(store)
    return *hashes, tombstones.key(store), *logs, histories.first_references_key(store)


def plan(store: Store, batch: EventBatch, moving: bool = False) -> tuple[list[Any], Appended]:
    """The script's arguments. Events that are `moving` from another user have claimed their ids already."""
    pseudonyms = [tombstones.member(user_id) for user_id in batch.user_ids]
    with store.redis.pipeline(transaction=False) as pipe:
        pipe.hmget(histories.key(store), batch.user_ids).smismember(tombstones.key(store), pseudonyms)
        replies, gone = pipe.execute()
    blobs = [blob or b"" for blob in replies]
    forgotten = np.array(gone, bool)[batch.owners]

    details = {} if batch.details is None else {n: d for n, d in enumerate(batch.details.tolist()) if d}
    claims = {n: histories.event_id_entry(store, d.event_id) for n, d in details.items() if d.event_id}
    has_id = np.zeros(len(batch.events), bool)
    has_id[list(claims)] = True
    wanted = ~forgotten
    if claims and not moving:
        wanted[_repeated_ids(store, claims)] = False

    for row in orders.reported_again(store, batch, details, blobs):
        wanted[row] = False
        del details[row]

    merged, bounds, stored = merging.merge(store, batch, blobs, wanted, has_id)

    steps = _detail_steps(store, batch, details, Appended(stored, forgotten))
    for row in () if moving else claims:
        if stored[row]:
            steps[int(batch.owners[row])].append(("SADD", *claims[row]))

    changes: list[Any] = []
    type_names: list[str] = []
    for owner in sorted({*batch.owners[stored].tolist(), *steps}):
        user_id, old = batch.user_ids[owner], blobs[owner]
        events, archived = merged[bounds[owner] : bounds[owner + 1]], histories.archived_count(old)
        if len(events) > MOST_KEPT * SIZE:
            type_names += TYPES.names(store, len(type_names))
            live = event_records.decode(events)
            stays = event_records.stays_live(live, type_names)
            steps[owner] += _archive_steps(store, user_id, live[~stays])
            events, archived = event_records.encode(live[stays]), archived + int((~stays).sum())
        own_steps = steps.get(owner, ())
        changes += user_id, pseudonyms[owner], old[: HEADER.size], histories.pack(archived, events)
        changes += len(own_steps), *(part for step in own_steps for part in step)
    return changes, Appended(stored, forgotten)


def _slices(batch: EventBatch) -> Iterator[Array]:
    detailed = np.flatnonzero(batch.details.astype(bool)) if batch.details is not None else np.zeros(0, int)
    start = 0
    while start < len(batch.events):
        owners = batch.owners[start : start + _MOST_EVENTS]
        end = start + int(owners.searchsorted(owners[0] + _MOST_USERS))
        if (last := detailed.searchsorted(start) + _MOST_DETAILED) < len(detailed):
            end = min(end, int(detailed[last]))
        if end < len(batch.events) and batch.owners[end] != owners[0]:
            end = start + int(owners.searchsorted(batch.owners[end]))  # an order's lines stay together
        yield np.arange(start, end)
        start = end


def _repeated_ids(store: Store, claims: dict[int, tuple[str, int]]) -> list[int]:
    keys, members = zip(*claims.values(), strict=True)
    taken = store.run(_ARE_MEMBERS, len(keys), *keys, *members)
    first = {claim: row for row, claim in reversed(claims.items())}
    return [
        row for (row, claim), flag in zip(claims.items(), taken, strict=True) if flag or first[claim] != row
    ]


def _detail_steps(
    store: Store, batch: EventBatch, details: dict[int, Detail], fate: Appended
) -> defaultdict[int, list[Step]]:
    """By owner. An event that was stored without extras takes a repeat's, as when its file is read again."""
    records = event_records.encode(batch.events) if details else b""
    steps: defaultdict[int, list[Step]] = defaultdict(list)
    repeats = defaultdict(list)
    for row, (event_id, request_id, outcome, extras, live) in details.items():
        owner, record = int(batch.owners[row]), records[row * SIZE : (row + 1) * SIZE]
        if fate.stored[row]:
            if event_id or request_id or extras:
                entry = histories.pack_reference(record, Reference(event_id, request_id, extras, live))
                # A backup finds the event ids in use by reading the lists.
                command = "RPUSH" if event_id else "refer"
                steps[owner].append((command, histories.references_key(store, batch.user_ids[owner]), entry))
            if outcome:
                steps[owner].append(("log", "", outcome))
        elif extras and not fate.forgotten[row]:
            repeats[owner].append((record, event_id, extras))
    for owner, offered in repeats.items():
        key = histories.references_key(store, batch.user_ids[owner])
        if entries := list(histories.completions(store, batch.user_ids[owner], offered)):
            steps[owner][:0] = [("RPUSH", key, entry) for entry in entries]
    return steps


def _archive_steps(store: Store, user_id: str, older: Array) -> Iterator[Step]:
    for start in range(0, len(older), CHUNK):
        yield (
            "RPUSH",
            histories.archive_key(store, user_id),
            event_records.encode(older[start : start + CHUNK]),
        )
    # Read after the history: if it has moved on since, so has the header, and the swap is refused.
    earlier = np.frombuffer(store.redis.hget(histories.older_key(store), user_id) or b"", EVENT)
    yield "older", "", event_records.last_of_each(earlier, older).tobytes()
