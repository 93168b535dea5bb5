"""The slow measures: memory after 200,000 jobs, and the stall while a 300 MB release loads."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.figures import Figure
from benchmarks.rig import Rig
from benchmarks.serving import job_rate
from rankq.shared.store.releases import releases

ROUND = 10_000
RELEASE_BYTES = 300 * 10**6


def soak(rig: Rig) -> Iterator[Figure]:
    with rig.worker() as worker:
        memory = []
        for _ in range(20):
            job_rate(rig, worker, ROUND)
            memory.append(rig.megabytes(worker))
    yield Figure("Memory after 200,000 jobs", memory[-1], memory[0], "MB", "after 10,000", "under 1.05x")


def swap(rig: Rig) -> Iterator[Figure]:
    """The trained release, padded to size, replaces another as large while a client asks without pause."""
    first = releases.live(rig.store)
    padding = max(RELEASE_BYTES - releases.manifest(rig.store, first.id).size, 0)
    large = replace(first, arrays=first.arrays | {"padding": np.ones(padding, np.uint8)})
    old, new = (releases.put(rig.store, large).id for _ in range(2))
    releases.make_live(rig.store, old)
    with rig.worker() as worker:
        ask_until(rig, old)
        releases.make_live(rig.store, new)
        start = time.monotonic()
        longest = ask_until(rig, new)
        seconds = time.monotonic() - start
        peak = rig.peak_megabytes(worker)
    releases.make_live(rig.store, first.id)
    releases.prune(rig.store, keep=0)
    yield Figure(
        f"Longest wait in a {seconds:.1f} s change of release", longest, 100, "ms", "limit", "under 1x"
    )
    yield Figure("Peak memory in that change", peak, 1000, "MB", "limit", "under 1x")


def ask_until(rig: Rig, release_id: str) -> float:
    """The longest wait in milliseconds, up to 200 answers into the release."""
    longest, answered = 0.0, 0
    while answered < 200:
        [user] = rig.users(1)
        start = time.perf_counter()
        answered += rig.client.recommend(user).release == release_id
        longest = max(longest, 1000 * (time.perf_counter() - start))
    return longest
