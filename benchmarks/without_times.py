"""rankq beside classic collaborative filtering, on a random 80/20 split of a file's users and items.

Only the first two columns are used. Each baseline's setting is picked on the test part, which flatters it.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from benchmarks import rig
from rankq.shared.contract.messages.requests import ScoreRequest
from rankq.shared.numeric.arrays import Array, offsets_of
from rankq.trainer.evaluation import formulas
from rankq.worker.scoring import Scorer

TOP = 10


def baselines(seen: sp.csr_matrix) -> Iterator[tuple[str, Array]]:
    """[users, items] scores."""
    dense = seen.toarray()
    yield "popularity", dense.sum(axis=0)[None].repeat(len(dense), axis=0)
    for neighbours in (20, 80, 320):
        yield "item-based", (seen @ _nearest(seen.T.tocsr(), neighbours)).toarray()
        yield "user-based", (_nearest(seen, neighbours) @ seen).toarray()
    for ridge in (30, 100, 200, 400, 800):
        # EASE on all items, solved on the side of the users, who are fewer.
        solved = scipy.linalg.solve((seen @ seen.T).toarray() + ridge * np.eye(len(dense)), dense)
        leverage = (dense * solved).sum(axis=0)
        yield "EASE", dense - ridge * solved / (1 - leverage)


def _nearest(rows: sp.csr_matrix, count: int) -> sp.csr_matrix:
    """Each row's nearest others, by cosine."""
    unit = sp.diags(np.maximum(np.diff(rows.indptr), 1) ** -0.5, dtype=np.float32) @ rows
    blocks = []
    for first in range(0, unit.shape[0], 2_000):
        block = (unit[first : first + 2_000] @ unit.T).toarray()
        np.fill_diagonal(block[:, first:], 0)
        np.put_along_axis(block, np.argpartition(-block, count, axis=1)[:, count:], 0, axis=1)
        blocks.append(sp.csr_matrix(block))
    return sp.vstack(blocks, format="csr")


def from_rankq(seen: sp.csr_matrix) -> Array:
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        np.savetxt(path, np.transpose(seen.nonzero()), "%d", ",", header="user_id,item_id", comments="")
        with rig.trained(path, None) as bench:
            scored = Scorer(bench.store).score([ScoreRequest(user_id=user) for user in range(seen.shape[0])])
    return np.array([[int(item["item_id"]) for item in each.answer.items] for each in scored])


def figures(lists: Array, seen: sp.csr_matrix, held: sp.csr_matrix) -> tuple[float, ...]:
    labels = np.take_along_axis(held.toarray(), lists, axis=1).ravel()
    ranking = formulas.Ranking(labels, offsets_of([TOP] * len(lists)), held.data, held.indptr)
    counts = np.bincount(seen.indices, minlength=seen.shape[1])
    return (
        formulas.pooled_precision(ranking, TOP),
        formulas.pooled_recall(ranking, TOP),
        formulas.coverage(lists, np.count_nonzero(counts)),
        formulas.popularity(counts[lists.ravel()]),
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.without_times", description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pairs = duckdb.execute(
        "SELECT DISTINCT #1, #2 FROM read_csv(?) ORDER BY ALL", [options.file]
    ).fetchnumpy()
    user, item = (np.unique(column, return_inverse=True)[1] for column in pairs.values())
    is_held = np.random.default_rng(options.seed).random(len(user)) < 0.2
    seen, held = (
        sp.csr_matrix(
            (np.ones(part.sum(), np.float32), (user[part], item[part])), (user.max() + 1, item.max() + 1)
        )
        for part in (~is_held, is_held)
    )
    table = {"rankq": figures(from_rankq(seen), seen, held)}
    for name, scores in baselines(seen):
        scores[seen.nonzero()] = -np.inf
        found = figures(np.argsort(-scores, axis=1, kind="stable")[:, :TOP], seen, held)
        table[name] = max(found, table.get(name, found))
    print(f"{'':12}precision  recall  coverage  popularity")
    for name, row in table.items():
        print("{:12}{:9.4f}{:8.4f}{:10.3f}{:12.2f}".format(name, *row))


if __name__ == "__main__":
    main()
