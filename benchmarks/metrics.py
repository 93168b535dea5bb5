"""`rankq metrics` on a million logged requests, as a process of its own against a real Redis."""

import json
import os
import random
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator

import numpy as np

from benchmarks.figures import Figure
from rankq.shared.contract.messages.results import ItemJson
from rankq.shared.contract.release import EventSettings, Release
from rankq.shared.store import numbering
from rankq.shared.store.connection import connect
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics import log
from rankq.shared.store.releases import experiments, releases
from tests.support.redis_server import RedisServer

ITEMS, USERS = 200_000, 300_000
CHANNELS = ("hot", "ease", "covisit", "next", "users", "tag", "embedding", "newest", "repeats")


def fill(store: Store, requests: int) -> int:
    """Lists of ten in an experiment. Returns the clicks, which come shuffled, a tenth with no request id."""
    chance = random.Random(0)
    ids = [f"i{number}" for number in range(ITEMS)]
    numbering.ITEMS.assign(store, ids)
    release = Release(EventSettings(), {"item_counts": np.ones(ITEMS, np.int32)}, {})
    experiment = experiments.start(
        store, releases.put(store, release).id, releases.put(store, release).id, 0.5
    )
    recalls = [tuple(chance.sample(CHANNELS, chance.randint(1, 6))) for _ in range(200)]
    items = [ItemJson(item_id=item_id, score=0.0, channels=chance.choice(recalls)) for item_id in ids]
    outcomes, clicks = [], 0
    for start in range(0, requests, 1000):
        entries = []
        for number in range(start, start + 1000):
            user, first = f"u{chance.randrange(USERS)}", int(ITEMS * chance.random() ** 3)
            shown = [items[(first + 7 * place) % ITEMS] for place in range(10)]
            arm = experiment.arm_of(user)
            entries.append(log.served_entry(str(number), user, arm, shown, latency=chance.expovariate(300)))
            if chance.random() < 0.3:
                request_id = str(number) if chance.random() < 0.9 else None
                outcomes.append(
                    log.outcome_entry(user, chance.choice(shown)["item_id"], request_id=request_id)
                )
                clicks += 1
        log.append(store, "served", entries)
    chance.shuffle(outcomes)
    log.append(store, "outcomes", outcomes)
    return clicks


def run_job(url: str) -> tuple[dict, float, float]:
    """The overall figures, the seconds, and the peak memory in MB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "rankq", "metrics", "--json"]
    with subprocess.Popen(command, env=os.environ | {"REDIS_URL": url}, stdout=subprocess.PIPE) as process:
        overall = json.load(process.stdout)["overall"]
        usage = os.wait4(process.pid, 0)[2]
    return (
        overall,
        time.perf_counter() - started,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    )


def measure(requests: int = 1_000_000) -> Iterator[Figure]:
    shown = [ItemJson(item_id=f"i{number}", score=0.0, channels=CHANNELS[:3]) for number in range(10)]
    ours = min(timeit.repeat(lambda: log.served_entry("r" * 36, "u42", "r1-abcdef", shown), number=2000))
    plain = min(timeit.repeat(lambda: json.dumps(shown), number=2000))
    yield Figure("Encoding a log entry", ours * 500, plain * 500, "µs", "json.dumps of the list")

    with RedisServer() as server:
        store = connect(server.url)
        clicks = fill(store, requests)
        logged = store.redis.memory_usage(log.served_key(store), samples=0) / requests
        store.redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 10_000)
        store.redis.slowlog_reset()
        overall, seconds, memory = run_job(server.url)
        # Two clicks without a request id can land on one impression.
        assert overall["requests"] == requests and 0.999 * clicks <= overall["clicks"] <= clicks
        slowest = max((entry["duration"] for entry in store.redis.slowlog_get(10_000)), default=1000) / 1000
        keys = store.redis.scan_iter(store.key("metrics", "*"))
        counted = sum(store.redis.memory_usage(key, samples=0) for key in keys) / requests
        yield Figure(f"Counting {requests:,} requests", seconds, 60, "s", "limit", "under 1x")
        yield Figure("Its peak memory", memory, 1024, "MB", "limit", "under 1x")
        yield Figure("Its slowest Redis command", slowest, 50, "ms", "limit", "under 1x")
        yield Figure("Running it again", run_job(server.url)[1], seconds, "s", "the first run")
        yield Figure("Redis memory of a counted request", counted, logged, "bytes", "in the log")


if __name__ == "__main__":
    for figure in measure(*map(int, sys.argv[1:])):
        print(figure, flush=True)
