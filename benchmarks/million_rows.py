"""Time and memory of `rankq train --rows` on generated rows: python -m benchmarks.million_rows"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from tests.support.redis_server import RedisServer

FEATURES, PER_QUERY = 100, 100


def write(path: Path, rows: int) -> None:
    """Labels from 0 to 4 follow 20 of the features, an interaction and noise."""
    names = [f"f{number}" for number in range(1, FEATURES + 1)]
    values = ", ".join(
        f"(hash(range + {n * rows}) % 10000 / 10000)::FLOAT AS {name}" for n, name in enumerate(names)
    )
    merit = f"{' + '.join(names[:20])} + 4 * f21 * f22 + 2 * f{FEATURES + 1}"
    noise = f"hash(-range) % 1000 / 1000 AS f{FEATURES + 1}"
    label = f"least(4, greatest(0, floor({merit} - 11)))::INT"
    table = f"""SELECT range // {PER_QUERY} AS query_id, {label} AS label,
        {", ".join(names)} FROM (SELECT range, {values}, {noise} FROM range({rows}))"""
    if path.suffix == ".txt":
        pairs = ", ".join(f"' {name[1:]}:', {name}" for name in names)
        duckdb.sql(f"SELECT concat(label, ' qid:', query_id, {pairs}) FROM ({table})").to_csv(
            str(path), header=False
        )
    else:
        duckdb.execute(f"COPY ({table}) TO ?", [str(path)])


def timed_training(redis_url: str, *arguments: str) -> str:
    started = time.perf_counter()
    command = [str(Path(sys.executable).with_name("rankq")), "train", *arguments]
    trainer = subprocess.Popen(command, env=os.environ | {"REDIS_URL": redis_url})
    _, status, usage = os.wait4(trainer.pid, 0)
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    if status:
        sys.exit("The training failed")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return f"{seconds:.0f} s ({cpu:.0f} s of CPU), {gigabytes:.2f} GB. Target: 300 s, 3 GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=["parquet", "csv", "txt"], default="parquet", help="txt is LETOR")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, RedisServer() as server:
        path = Path(folder, f"rows.{options.format}")
        write(path, options.rows)
        cost = timed_training(server.url, "--rows", str(path))
    print(f"{options.rows:,} rows of {FEATURES} features as {options.format}: {cost}")


if __name__ == "__main__":
    main()
