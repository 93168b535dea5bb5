"""What vectors cost on a large generated catalogue, and how soon a day's new items are recommended."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import rig, serving
from benchmarks.figures import Figure
from rankq.demo.shop import generate
from rankq.shared.store.releases import releases

LENGTH, ARRIVALS, PAGE = 384, 10_000, 5_000


def measure(items: int) -> Iterator[Figure]:
    shop, random = generate(users=items // 4, items=items, events=3 * items), np.random.default_rng(0)
    of_shelf = random.standard_normal((shop.shelf.max() + 1, LENGTH), np.float32)

    def put(bench: rig.Rig, prefix: str, shelves: np.ndarray) -> None:
        for start in range(0, len(shelves), PAGE):
            vectors = of_shelf[shelves[start : start + PAGE]]
            vectors += random.standard_normal(vectors.shape, np.float32)
            bench.client.put_items(
                {"item_id": f"{prefix}{start + n}", "vector": v} for n, v in enumerate(vectors)
            )

    with TemporaryDirectory() as folder, rig.empty() as plain, rig.empty() as rich:
        event_file, item_file = shop.write(Path(folder), ".parquet")
        for bench in plain, rich:
            bench.run("import", "--events", event_file, "--items", item_file)
        put(rich, "i", shop.shelf)
        used = (bench.store.redis.info("memory")["used_memory"] / 1e6 for bench in (rich, plain))
        yield Figure("Redis before training", *used, "MB", "without vectors")
        seconds = (rig.milliseconds(partial(bench.run, "train")) / 1_000 for bench in (rich, plain))
        yield Figure("Training", *seconds, "s", "without")
        yield Figure(
            "Release", *(releases.listing(b.store)[0].size / 1e6 for b in (rich, plain)), "MB", "without"
        )
        with rich.worker() as worker, plain.worker() as other:
            rates = partial(serving.job_rate, rich, worker), partial(serving.job_rate, plain, other)
            yield Figure("Jobs", *rig.in_turns(7, *rates), "jobs/s", "without", "at least 0.8x")
            yield Figure(
                "The worker's memory", rich.peak_megabytes(worker), 1_000, "MB", "budget", "under 1x"
            )
            put(rich, "new", shop.shelf[:ARRIVALS])
            start = time.perf_counter()
            alike = rich.client.similar(f"new{ARRIVALS - 1}", timeout=60).items
            yield Figure(
                f"Taking in {ARRIVALS:,} new items", time.perf_counter() - start, 5, "s", "a few seconds"
            )
            shelves = [shop.shelf[int(item.item_id.lstrip("inew"))] for item in alike]
            same = 100 * np.mean(shelves == shop.shelf[ARRIVALS - 1])
            yield Figure("Similar items of its own shelf", same, 100 / len(of_shelf), "%", "chance")
            yield Figure("Jobs, with those", *rig.in_turns(5, *rates), "jobs/s", "without")
            yield Figure(
                "The worker's memory", rich.peak_megabytes(worker), 1_000, "MB", "budget", "under 1x"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.content", description=__doc__)
    parser.add_argument("items", type=int, nargs="?", default=200_000)
    for figure in measure(parser.parse_args().items):
        print(figure, flush=True)
