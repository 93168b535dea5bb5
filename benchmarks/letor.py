"""NDCG@10 with the defaults on a LETOR set's five folds: python -m benchmarks.letor FOLDER

The folder holds S1 to S5 (.txt or .txt.gz). Fold 1 trains on S1, S2 and S3, validates on S4 and tests on S5,
and each later fold rotates by one.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from rankq.trainer.evaluation import formulas
from rankq.trainer.io.options import ReadOptions
from rankq.trainer.options import TrainOptions
from rankq.trainer.rows import grading, training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--validation", action="store_true", help="grade on validation parts, to choose defaults"
    )
    options = parser.parse_args()
    parts = [next(options.folder.glob(f"S{number}.txt*")) for number in range(1, 6)]
    figures = []
    for fold in range(5):
        *train, validation, test = parts[fold:] + parts[:fold]
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            joined = Path(folder, parts[0].name)
            joined.write_bytes(b"".join(part.read_bytes() for part in train))
            rows, _ = training.read_grouped(joined, ReadOptions())
        release, found = training.fit(rows, TrainOptions(), lambda _: None)
        exam, _ = training.read_grouped(validation if options.validation else test, ReadOptions())
        ranking = formulas.Ranking.by_score(grading.scores(release, exam), exam.labels, exam.offsets)
        figures.append(formulas.ndcg(ranking))
        recipes = "; ".join(str(trial.recipe) for trial in found.served)
        seconds = time.perf_counter() - started
        print(f"Fold {fold + 1}: {formulas.mean(figures[-1]):.4f} in {seconds:.0f} s ({recipes})", flush=True)
    pooled = np.concatenate(figures)
    mean, graded = formulas.bootstrap(pooled), np.count_nonzero(~np.isnan(pooled))
    print(f"NDCG@10 {mean.mean:.4f} ({mean.low:.3f} to {mean.high:.3f}) over {graded:,} queries")


if __name__ == "__main__":
    main()
