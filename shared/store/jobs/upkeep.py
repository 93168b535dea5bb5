"""What some worker must do every second: requeue the jobs of dead workers, and enqueue those now due."""

from rq.rate_limit import RateLimitRegistry
from rq.worker_registration import clean_worker_registry

from rankq.shared.store.jobs import finishing, layout
from rankq.shared.store.keys import Store

_PAGE = 1_000

_UPKEEP = (
    layout.LUA
    + f"""
local name, lease_prefix, stamp = ARGV[1], ARGV[2], ARGV[3]
local queue, started, now = QUEUE .. name, STARTED .. name, call('TIME')[1]
local function state(id, ...)
  if call('TYPE', JOB .. id)['ok'] ~= 'hash' then return {{}} end
  return call('HMGET', JOB .. id, 'status', ...)
end

local expired = call('ZCOUNT', FINISHED .. name, 0, now)
if expired > 0 then call('ZREMRANGEBYRANK', FINISHED .. name, 0, math.min(expired, {10 * _PAGE}) - 1) end

local requeued, unfinished = 0, {{}}
for _, member in ipairs(call('ZRANGEBYSCORE', started, '+inf', '+inf')) do
  local id, lease, worker = string.match(member, '^(.*):((%x+)%-%d+)$')
  if id and call('GET', lease_prefix .. worker) ~= lease then
    local job = state(id, LEASE, DEATHS)
    if job[2] == lease and job[1] ~= 'started' then
      unfinished[#unfinished + 1] = {{id, lease}}
    else
      call('ZREM', started, member)
      if job[2] == lease then
        call('HSET', JOB .. id, 'status', 'queued', DEATHS, (tonumber(job[3] or '') or 0) + 1)
        call('LPUSH', queue, id)
        requeued = requeued + 1
      end
    end
  end
end

for _, id in ipairs(call('ZRANGEBYSCORE', SCHEDULED .. name, 0, now, 'LIMIT', 0, {_PAGE})) do
  call('ZREM', SCHEDULED .. name, id)
  local job = state(id, 'enqueue_at_front', 'enqueue_at_front_on_retry')
  if job[1] == 'scheduled' then
    call('HSET', JOB .. id, 'status', 'queued', 'enqueued_at', stamp)
    call((job[2] == '1' or job[3] == '1') and 'LPUSH' or 'RPUSH', queue, id)
  end
end
return {{requeued, unfinished}}
"""
)


def run(store: Store, queue: str) -> int:
    """Returns how many jobs it took back from dead workers."""
    requeued, unfinished = store.run(_UPKEEP, 0, queue, layout.lease_key(store, ""), layout.stamp())
    for job_id, lease in unfinished:
        finishing.run_sequel(store, queue, job_id, lease.decode())
    return int(requeued)


def in_hand(store: Store, queue: str) -> int:
    """How many jobs workers hold, the dead ones too."""
    return int(store.redis.zcount(layout.rq_queue(store, queue).started_job_registry.key, "+inf", "+inf"))


def tidy(store: Store, queue_name: str) -> None:
    """RQ's own clean-ups, which are rarely needed."""
    queue = layout.rq_queue(store, queue_name)
    queue.failed_job_registry.cleanup()
    queue.ready_job_registry.cleanup()
    clean_worker_registry(queue)
    for limit in RateLimitRegistry.all(store.redis):
        limit.cleanup()
