"""The one way that events are written: read the users' histories, merge, and swap them in.

A script swaps each user's history only if it is as it was read. Users who lost a race go round again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rankq.shared.contract.history import EVENT
from rankq.shared.numeric.arrays import Array
from rankq.shared.store import event_records, tombstones
from rankq.shared.store.event_records import KEPT_OF_ANY_TYPE, MOST_KEPT, SIZE
from rankq.shared.store.events import histories
from rankq.shared.store.events.histories import CHUNK, HEADER, Extras, Reference
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.shared.store.numbering import TYPES

# What one script takes, so that it holds Redis for a few milliseconds.
_MOST_USERS = 500
_MOST_EVENTS = 50_000
_MOST_DETAILED = 1_000  # events with ids or log entries, which cost commands of their own

Step = tuple[str, str, Any]  # a command, its key and its argument

# A user's change is: id, pseudonym, the header that was read, the new value, a count of steps, the steps.
CHANGE_LUA = (
    log.APPEND_LUA
    + f"""
local histories, older, tombstones, outcomes, log_state = unpack(KEYS, 1, 5)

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


class Detail(NamedTuple):
    event_id: str | None
    request_id: str | None
    outcome: bytes | None = None  # an entry for the log, appended if the event is new
    extras: Extras | None = None


class EventBatch(NamedTuple):
    """Events in the order of `owners`, which index `user_ids`."""

    user_ids: Sequence[str]
    owners: Array
    events: Array
    details: Array | None = None  # a `Detail` or None for each event

    def take(self, rows: Array | slice) -> "EventBatch":
        owners, renumbered = np.unique(self.owners[rows], return_inverse=True)
        details = None if self.details is None else self.details[rows]
        return EventBatch([self.user_ids[n] for n in owners.tolist()], renumbered, self.events[rows], details)


class Appended(NamedTuple):
    """A flag for each event. One that has neither is a duplicate."""

    stored: Array
    forgotten: Array


def append(store: Store, batch: EventBatch, dry_run: bool = False) -> Appended:
    result = Appended(*np.zeros((2, len(batch.events)), bool))
    for rows in _slices(batch):
        while len(rows):
            part = batch.take(rows)
            changes, planned = plan(store, part)
            result.stored[rows], result.forgotten[rows] = planned
            if dry_run or not changes:
                break
            raced = store.run(_CHANGE_ALL, 5, *change_keys(store), *changes)
            rows = rows[np.isin(part.owners, [part.user_ids.index(user.decode()) for user in raced])]
    return result


def change_keys(store: Store) -> tuple[str, ...]:
    logs = log.outcomes_key(store), log.state_key(store)
    return histories.key(store), histories.older_key(store), tombstones.key(store), *logs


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

    merged, bounds, stored = _merge(store, batch, blobs, wanted, has_id)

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
        yield np.arange(start, end)
        start = end


def _repeated_ids(store: Store, claims: dict[int, tuple[str, int]]) -> list[int]:
    keys, members = zip(*claims.values(), strict=True)
    taken = store.run(_ARE_MEMBERS, len(keys), *keys, *members)
    first = {claim: row for row, claim in reversed(claims.items())}
    return [
        row for (row, claim), flag in zip(claims.items(), taken, strict=True) if flag or first[claim] != row
    ]


def _merge(
    store: Store, batch: EventBatch, blobs: list[bytes], wanted: Array, has_id: Array
) -> tuple[bytes, list[int], Array]:
    """The unarchived events with the new ones, each user's bounds in those bytes, and which are new."""
    held = histories.live_events(*blobs)
    parts = [batch.events[wanted], held]
    owners = [batch.owners[wanted], np.repeat(range(len(blobs)), list(map(histories.live_count, blobs)))]
    for owner, archived in _archived_rivals(store, batch, blobs, wanted & ~has_id):
        parts.append(archived)
        owners.append(np.full(len(archived), owner))
    events, owner_of = np.concatenate(parts), np.concatenate(owners)

    # Among equal events the stored ones come first, then new ones without an id, which are the only
    # ones that an equal event before them makes a duplicate.
    new = len(parts[0])
    precedence = np.zeros(len(events), np.int8)
    precedence[:new] = 1 + has_id[wanted]
    keys = [*event_records.sort_keys(events), owner_of]
    order = np.lexsort([precedence, *keys])
    repeats = np.zeros(len(events), bool)
    repeats[1:] = np.logical_and.reduce([(key := column[order])[1:] == key[:-1] for column in keys])
    order = order[~(repeats & (precedence[order] == 1)) & (order < new + len(held))]

    stored = np.zeros(len(wanted), bool)
    stored[np.flatnonzero(wanted)[order[order < new]]] = True
    bounds = owner_of[order].searchsorted(np.arange(len(blobs) + 1)) * SIZE
    return event_records.encode(events[order]), bounds.tolist(), stored


def _archived_rivals(
    store: Store, batch: EventBatch, blobs: list[bytes], open_: Array
) -> Iterator[tuple[int, Array]]:
    """The archived events that backdated ones might repeat. None is among the user's very newest."""
    for owner, blob in enumerate(blobs):
        if histories.archived_count(blob):
            times = batch.events["time"][open_ & (batch.owners == owner)]
            times = times[times <= histories.live_events(blob)["time"][-KEPT_OF_ANY_TYPE]]
            if len(times):
                for page in histories.read_archive(store, batch.user_ids[owner], blob):
                    yield owner, page[(page["time"] >= times.min()) & (page["time"] <= times.max())]


def _detail_steps(
    store: Store, batch: EventBatch, details: dict[int, Detail], fate: Appended
) -> defaultdict[int, list[Step]]:
    """By owner. An event that was stored without extras takes a repeat's, as when its file is read again."""
    records = event_records.encode(batch.events) if details else b""
    steps: defaultdict[int, list[Step]] = defaultdict(list)
    repeats = defaultdict(list)
    for row, (event_id, request_id, outcome, extras) in details.items():
        owner, record = int(batch.owners[row]), records[row * SIZE : (row + 1) * SIZE]
        if fate.stored[row]:
            if event_id or request_id or extras:
                entry = histories.pack_reference(record, Reference(event_id, request_id, extras))
                steps[owner].append(("RPUSH", histories.references_key(store, batch.user_ids[owner]), entry))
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
