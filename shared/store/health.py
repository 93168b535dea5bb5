"""Whether requests can be served, and the figures behind the verdict."""

import time
from typing import Any

from rankq.shared.contract.errors import RankqError
from rankq.shared.contract.messages.fields import MOST_QUEUED
from rankq.shared.store import growth, models
from rankq.shared.store.jobs import layout, roster
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.shared.store.releases import experiments, releases

_STALLED_SECONDS = 60
_SOON_DAYS = 14


def report(store: Store, model_names: list[str]) -> dict[str, Any]:
    """`problems` stop requests from being served. `warnings` do not, yet."""
    problems: list[str] = []
    warnings: list[str] = []
    queues = [roster.queue_state(store, name) for name in layout.known_queues(store)]
    memory = models.memory(store)
    used, limit = int(memory.get("used_memory", 0)), int(memory.get("maxmemory", 0))
    if limit and used >= limit:  # workers cannot report then, and would pass for dead
        problems.append("Redis is full. Raise its maxmemory.")
    elif not any(queue.workers for queue in queues):
        problems.append("No worker is running. Start `rankq worker`.")
    elif unserved := [queue.name for queue in queues if queue.queued and not queue.workers]:
        problems.append(
            f"No worker listens on {', '.join(unserved)}. Start `rankq worker {' '.join(unserved)}`."
        )
    if outdated := roster.count_outdated(store, [queue.name for queue in queues]):
        problems.append(f"{outdated} of the workers run an older rankq. Upgrade and restart them.")
    if roster.suspended(store):
        problems.append("RQ's workers are suspended. Run `rq resume`.")
    for queue in queues:
        if queue.queued >= MOST_QUEUED:
            problems.append(f"Queue {queue.name} is full. Start more workers.")
        elif queue.workers and queue.oldest_seconds > _STALLED_SECONDS:
            warnings.append(f"Queue {queue.name} is {queue.oldest_seconds:.0f} s behind. Start more workers.")

    if 0.9 * limit < used < limit:
        warnings.append(f"Redis is {used / limit:.0%} full. Raise its maxmemory.")
    pace = growth.bytes_a_day(store)
    days = round(max(limit - used, 0) / pace, 1) if limit and pace and pace > 0 else None
    if days and days < _SOON_DAYS:
        warnings.append(
            f"At this pace Redis is full in {days:g} days. Raise its maxmemory, or set `rankq retention`."
        )
    try:
        models.check_safe(store)
    except RankqError:
        warnings.append("This Redis may evict your events. Set maxmemory-policy to noeviction.")

    described = [_describe(store.of(name), warnings) for name in model_names]
    untrained = [model["name"] for model in described if model["release"] is None]
    down = {name: f"Model {name} has no release. Run `rankq train`." for name in untrained}
    for name, reason, has_older in sorted(roster.refusals(store, [queue.name for queue in queues])):
        if name in model_names and has_older:
            warnings.append(f"A worker still serves an older release of model {name}. {reason}")
        elif name in model_names:
            down[name] = f"A worker cannot serve model {name}. {reason}"
    # One model that cannot be served does not stop the others.
    (problems if len(down) == len(described) else warnings).extend(down.values())
    return {
        "ok": not problems,
        "problems": problems,
        "warnings": warnings,
        "models": described,
        "queues": [queue._asdict() for queue in queues],
        "memory": {
            "used_bytes": used or None,
            "limit_bytes": limit or None,
            "bytes_a_day": pace,
            "days_until_full": days,
        },
    }


def _describe(store: Store, warnings: list[str]) -> dict[str, Any]:
    models.check_format(store)
    live, lag, experiment = releases.live_id(store), log.lag(store), experiments.current(store)
    if lag.warning:
        warnings.append(f"Model {store.model}: {lag.warning}")
    return {
        "name": store.model,
        "release": live,
        "release_age_seconds": round(time.time() - releases.manifest(store, live).created_at)
        if live
        else None,
        "experiment": experiment.treatment if experiment else None,
        "metrics_lag_entries": lag.entries,
        "metrics_lag_seconds": round(lag.seconds),
    }
