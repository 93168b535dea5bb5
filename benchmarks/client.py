"""What an app pays with no worker involved: importing, and enqueueing."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from rq import Queue

from benchmarks import rig
from benchmarks.figures import Figure

JOBS = 5_000


def measure() -> Iterator[Figure]:
    with rig.empty() as bench:
        requests = [{"user_id": f"u{number}"} for number in range(JOBS)]

        def stock() -> None:
            bench.stock_queue.enqueue_many(
                [Queue.prepare_data("rankq.worker.jobs.score", [r]) for r in requests]
            )

        ours, theirs = rig.in_turns(
            3,
            lambda: 1000 * JOBS / rig.milliseconds(lambda: bench.client.enqueue_many(requests)),
            lambda: 1000 * JOBS / rig.milliseconds(stock),
        )
    yield Figure("enqueue_many", ours, theirs, "jobs/s", "RQ's own", "at least 3x")

    baseline = "import rq, pydantic"
    package, client, helped, theirs = rig.in_turns(
        5,
        partial(_start, "-c", "import rankq"),
        partial(_start, "-c", "from rankq import Client"),
        partial(_start, "-m", "rankq", "--help"),
        partial(_start, "-c", baseline),
    )
    yield Figure("import rankq", package, theirs, "ms", baseline, "under 1.5x")
    yield Figure("from rankq import Client", client, theirs, "ms", baseline)
    yield Figure("rankq --help", helped, theirs, "ms", baseline, "under 2x")


def _start(*arguments: str) -> float:
    return rig.milliseconds(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    )
