"""Rank jobs of 100 candidates with 46 features, beside a stock worker with the same booster in memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rq import Queue

from benchmarks import rig
from benchmarks.figures import Figure
from rankq import RankRequest
from rankq.shared.store import releases

CANDIDATES, FEATURES, QUERIES = 100, 46, 40
NAMES = [str(number + 1) for number in range(FEATURES)]


def measure() -> Iterator[Figure]:
    rows = np.random.default_rng(0).random((QUERIES, CANDIDATES, FEATURES)).round(6)
    asked = [
        [{"item_id": f"d{n}", "features": dict(zip(NAMES, row, strict=True))} for n, row in enumerate(query)]
        for query in rows.tolist()
    ]
    with rig.empty() as bench, tempfile.TemporaryDirectory() as folder:
        bench.run("train", "--rows", _write_letor(Path(folder, "rows.txt"), rows), "--objective", "rank:ndcg")
        model_file = Path(folder, "booster.ubj")
        model_file.write_bytes(releases.live(bench.store).arrays["booster"].tobytes())
        requests = [RankRequest(candidates=candidates) for candidates in asked]
        calls = [Queue.prepare_data("benchmarks.stock.rank", [str(model_file), one]) for one in asked]
        with bench.worker() as worker, bench.running(*rig.STOCK_WORKER) as stock:
            rig.rate(stock, lambda: bench.stock_queue.enqueue_many(calls[:1]))
            ours, theirs = rig.in_turns(
                3,
                lambda: rig.rate(worker, lambda: bench.client.enqueue_many(requests * 8)),
                lambda: rig.rate(stock, lambda: bench.stock_queue.enqueue_many(calls * 2)),
            )
    yield Figure(
        "Rank jobs, 100 x 46", ours, theirs, "jobs/s", "SimpleWorker, inplace_predict", "at least 2x"
    )


def _write_letor(path: Path, rows: np.ndarray) -> Path:
    labels = np.digitize(rows[..., :8].sum(axis=-1) + rows[..., 8] * rows[..., 9], [4.8, 5.4])
    with path.open("w") as file:
        for query, row in np.ndindex(labels.shape):
            cells = " ".join(f"{name}:{value}" for name, value in zip(NAMES, rows[query, row], strict=True))
            file.write(f"{labels[query, row]} qid:{query} {cells}\n")
    return path
