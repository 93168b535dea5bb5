"""Taking a user's id out of every job, whoever enqueued it and wherever it stands."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from pydantic_core import from_json, to_json
from rq.queue import Queue

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.messages import calls
from rankq.shared.contract.messages.requests import Request
from rankq.shared.store.jobs import layout
from rankq.shared.store.keys import Store

_PAGE = 200

_PAYLOADS = (
    layout.LUA
    + """
local payloads, bytes = {}, 0
for place, id in ipairs(ARGV) do
  payloads[place] = call('TYPE', JOB .. id)['ok'] == 'hash' and call('HGET', JOB .. id, 'data') or ''
  bytes = bytes + #payloads[place]
  if bytes > 4000000 then break end
end
return payloads
"""
)
_ANONYMISE = (
    layout.LUA
    + """
local job = JOB .. ARGV[1]
local status = call('HGET', job, 'status')
if not status or status == 'finished' or status == 'failed' or status == 'canceled' then return 0 end
call('DEL', RESULTS .. ARGV[1])
call('HDEL', job, 'meta')
call('HSET', job, 'data', ARGV[2], 'description', ARGV[3])
return 1
"""
)


def forget(store: Store, user_ids: Collection[str]) -> None:
    """A job that has yet to run is answered as a visitor's. Any other is deleted, with its results.

    The tombstones must be in place: they stop the jobs that workers hold. It reads every job in Redis.
    """
    spellings = {
        s for one in user_ids for s in (one.encode(), to_json(one)[1:-1], json.dumps(one)[1:-1].encode())
    }
    word = re.compile(rb"(?<![^\W_])(%b)(?![^\W_])" % b"|".join(map(re.escape, spellings)))
    for name in layout.known_queues(store):
        queue = layout.rq_queue(store, name)
        doomed = set()
        for job_id, data in _payloads(store, queue):
            try:
                data = calls.inflate(data)
                if not any(spelling in data for spelling in spellings):
                    continue
                request = calls.decode(data)
            except InvalidInput:
                if _names_user(data, user_ids, word):
                    doomed.add(job_id)
                continue
            if request.user_id in user_ids:
                named_after = word.search(job_id) and not layout.UUID.fullmatch(job_id.decode("latin-1"))
                if named_after or not anonymise(store, job_id, request):
                    doomed.add(job_id)
        for job_id in doomed:
            _delete(store, queue, job_id)


def anonymise(store: Store, job_id: bytes, request: Request) -> bool:
    """Rewrite a job as a visitor's, unless it has ended."""
    data = calls.encode(request.without_user())
    return bool(store.run(_ANONYMISE, 0, job_id, data, calls.FUNCTIONS[type(request)]))


def _names_user(data: bytes, user_ids: Collection[str], word: re.Pattern[bytes]) -> bool:
    """For a payload that is no valid request. One that plainly names another user is left alone."""
    try:
        _, _, [fields], _ = from_json(data)
        return str(fields["user_id"]) in user_ids
    except (ValueError, TypeError, KeyError):
        # In a pickle, a letter of the format can touch the id.
        return bool(word.search(data)) or (
            not data.startswith(b"[") and any(one.encode() in data for one in user_ids)
        )


def _registries(queue: Queue) -> list[Any]:
    return [
        queue.started_job_registry,
        queue.finished_job_registry,
        queue.failed_job_registry,
        queue.canceled_job_registry,
        queue.deferred_job_registry,
        queue.ready_job_registry,
        queue.scheduled_job_registry,
    ]


def _job_ids(store: Store, queue: Queue) -> Iterator[list[bytes]]:
    """In the order in which jobs move, so that a moving job is met again and never passed."""
    registries = _registries(queue)
    for registry in queue.failed_job_registry, *registries[-3:]:
        yield from _members(store, registry.key)
    # From the tail, since workers shorten the head.
    end = -1
    while page := store.redis.lrange(queue.key, end - 10 * _PAGE + 1, end):
        yield page
        end -= len(page)
    yield [member.rpartition(b":")[0] for member in store.redis.zrange(registries[0].key, 0, -1)]
    for registry in registries[1:]:
        yield from _members(store, registry.key)


def _members(store: Store, key: str) -> Iterator[list[bytes]]:
    cursor = None
    while cursor != 0:
        cursor, members = store.redis.zscan(key, cursor or 0, count=_PAGE)
        yield [member for member, _ in members]


def _payloads(store: Store, queue: Queue) -> Iterator[tuple[bytes, bytes]]:
    for job_ids in _job_ids(store, queue):
        while job_ids:
            payloads = store.run(_PAYLOADS, 0, *job_ids[:_PAGE])
            yield from zip(job_ids, payloads, strict=False)
            job_ids = job_ids[len(payloads) :]


def _delete(store: Store, queue: Queue, job_id: bytes) -> None:
    key = layout.job_key(job_id)
    status, lease = store.redis.hmget(key, "status", layout.LEASE)
    with store.redis.pipeline(transaction=False) as pipe:
        pipe.delete(key, layout.RESULTS_PREFIX.encode() + job_id)
        if status == b"queued":
            pipe.lrem(queue.key, 0, job_id)
        for registry in _registries(queue):
            pipe.zrem(registry.key, job_id, b"%b:%b" % (job_id, lease or b""))
        pipe.execute()
