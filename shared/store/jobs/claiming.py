"""Taking a batch of jobs under a lease.

A job leaves its queue and enters RQ's started registry in one script, so no crash can lose it. It stands
there as `job id:lease` and never expires: RQ's own clean-up would fail it, where `upkeep` requeues it.
"""

from datetime import datetime
from typing import Any, NamedTuple

from redis.exceptions import NoScriptError
from rq.queue import Queue
from rq.suspension import WORKERS_SUSPENDED

from rankq.shared.contract.errors import InvalidInput, JobFailed
from rankq.shared.contract.messages import calls
from rankq.shared.contract.messages.fields import LARGEST_RANK_REQUEST
from rankq.shared.contract.messages.requests import Request
from rankq.shared.store.jobs import layout
from rankq.shared.store.keys import Store, digest

LEASE_SECONDS = 3
MOST_DEATHS = 5
BATCH_JOBS = 64
_BATCH_BYTES = 2**21
_MOST_POPS = 2_000  # with the dropped ones

_CLAIM = (
    layout.LUA
    + f"""
local lease, worker, stamp = ARGV[1], ARGV[2], ARGV[3]
if call('EXISTS', KEYS[2]) == 1 then return {{{{}}, 0, 1}} end
local jobs, dropped, bytes = {{}}, 0, 0
local GONE = {{started = true, finished = true, failed = true, canceled = true, stopped = true}}
local WAITING = {{queued = true, created = true, deferred = true, scheduled = true}}
local function given(field) return field and field ~= '' end
local function whole(field) return not given(field) or string.find(field, '^-?%d+$') end

-- Returns whether the batch has room for more.
local function take(place, id)
  local queue, job = ARGV[place + 4], JOB .. id
  local kind = call('TYPE', job)['ok']
  if kind == 'none' then dropped = dropped + 1 return true end
  if kind ~= 'hash' then call('DEL', job) end
  local status, deaths, awaited, answered, created_at, enqueued_at, result_ttl, failure_ttl, timeout,
    repeats, rate_limit, on_success, on_failure, on_stopped, hooks = unpack(call('HMGET', job,
    'status', DEATHS, AWAITED, ANSWERED, 'created_at', 'enqueued_at', 'result_ttl', 'failure_ttl', 'timeout',
    'repeats_left', 'rate_limit_key', 'success_callback_name', 'failure_callback_name',
    'stopped_callback_name', 'webhooks'))
  if GONE[status or ''] then dropped = dropped + 1 return true end
  -- A job that was in a dying worker's batch runs alone, so that only the guilty one goes on to fail.
  deaths = tonumber(deaths or '') or 0
  if deaths > 0 and #jobs > 0 then call('LPUSH', QUEUE .. queue, id) return false end
  local size, fault = call('HSTRLEN', job, 'data'), ''
  if deaths >= {MOST_DEATHS} then fault = 'deadly'
  elseif size > {LARGEST_RANK_REQUEST} then fault = 'large'
  elseif given(on_success) or given(on_failure) or given(on_stopped) or given(hooks) then fault = 'callback'
  elseif size == 0 or not WAITING[status or ''] or (given(timeout) and not tonumber(timeout))
    or not (whole(result_ttl) and whole(failure_ttl) and whole(repeats)) then fault = 'malformed' end
  call('HSET', job, 'status', 'started', 'started_at', stamp, 'worker_name', worker, LEASE, lease)
  if not awaited then call('PERSIST', job) end
  call('ZADD', STARTED .. queue, '+inf', id .. ':' .. lease)
  local data, sequel = fault == '' and call('HGET', job, 'data') or '', given(repeats) or given(rate_limit)
  jobs[#jobs + 1] = {{place, id, fault, data, created_at or '', enqueued_at or '', result_ttl or '',
    answered and 1 or 0, sequel and 1 or 0}}
  bytes = bytes + size
  return deaths == 0 and #jobs < {BATCH_JOBS} and bytes < {_BATCH_BYTES} and #jobs + dropped < {_MOST_POPS}
end

local place = 0
while place + 4 <= #ARGV and dropped < {_MOST_POPS} do
  local id = call('LPOP', QUEUE .. ARGV[place + 4])
  if not id then place = place + 1 elseif not take(place, id) then break end
end
-- This also ends the worker's last lease.
if #jobs > 0 then call('SET', KEYS[1], lease, 'EX', {LEASE_SECONDS}) else call('DEL', KEYS[1]) end
return {{jobs, dropped, 0}}
"""
)
_MALFORMED = "The job's hash is malformed."
_FAULTS = {
    b"deadly": (JobFailed, f"The job was lost with its worker {MOST_DEATHS} times."),
    b"large": (InvalidInput, calls.TOO_LARGE),
    b"callback": (InvalidInput, "A rankq worker runs no callbacks or webhooks. Enqueue the job without."),
    b"malformed": (InvalidInput, _MALFORMED),
}


class Claimed(NamedTuple):
    queue: str
    id: bytes
    fault: bytes
    data: bytes
    created_at: bytes
    enqueued_at: bytes
    result_ttl: bytes
    answered_before: bool
    has_sequel: bool  # it repeats, or holds a rate limit's slot

    def read(self) -> tuple[Request, float]:
        """The request and when it was enqueued, or the reason that the job must fail."""
        if self.fault:
            kind, message = _FAULTS[self.fault]
            raise kind(message)
        try:
            datetime.fromisoformat(self.created_at.decode())
            enqueued_at = datetime.fromisoformat((self.enqueued_at or self.created_at).decode())
        except ValueError:
            raise InvalidInput(_MALFORMED) from None
        return calls.decode(self.data), enqueued_at.timestamp()


class JobBatch(NamedTuple):
    lease: str  # the worker's name, a dash and a number
    started_at: str
    jobs: list[Claimed]
    dropped: int  # past their deadline, cancelled or deleted
    suspended: bool  # by `rq suspend`

    @property
    def worker(self) -> str:
        return self.lease.rpartition("-")[0]


def claim(store: Store, queues: list[str], worker: str, number: int, wait: float = 0.0) -> JobBatch:
    """Take what is there, earlier queues first. `wait` is for the first queue to hold a job."""
    lease = f"{worker}-{number}"
    arguments = layout.lease_key(store, worker), WORKERS_SUSPENDED, lease, worker, layout.stamp(), *queues
    with store.redis.pipeline(transaction=False) as pipe:
        if wait:
            _wait_for_job(pipe, queues[0], wait)
        pipe.evalsha(digest(_CLAIM), 2, *arguments)
        *waited, claimed = pipe.execute(raise_on_error=False)
    if isinstance(claimed, NoScriptError):
        claimed = store.run(_CLAIM, 2, *arguments)
    elif isinstance(claimed, Exception):
        raise claimed
    rows, dropped, suspended = claimed
    # A full Redis refuses the wait but runs the claim, whose jobs must not be thrown away.
    if waited and isinstance(waited[0], Exception) and not (rows or dropped):
        raise waited[0]
    jobs = [Claimed(queues[place], *fields) for place, *fields in rows]
    return JobBatch(lease, layout.stamp(), jobs, dropped, bool(suspended))


def wait_for_job(store: Store, queue: str, seconds: float) -> None:
    _wait_for_job(store.redis, queue, seconds)


def _wait_for_job(connection: Any, queue: str, seconds: float) -> None:
    # Moving the head of a list to its head blocks like a pop, and takes nothing.
    key = Queue.redis_queue_namespace_prefix + queue
    connection.blmove(key, key, seconds, "LEFT", "LEFT")


def renew(store: Store, worker: str) -> None:
    store.redis.expire(layout.lease_key(store, worker), LEASE_SECONDS)
