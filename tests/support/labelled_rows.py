"""Generated query-document rows whose right order is known."""

import csv

import numpy as np

from rankq.trainer.learning.groups import Groups

BRANDS = {"acme": 1.0, "bolt": -1.0, "crux": 0.0}


def groups(queries=100, size=12, width=5, seed=0):
    """Labels from 0 to 2 follow the first two features."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(queries * size, width)).astype(np.float32)
    merit = features[:, 0] - features[:, 1] + 0.3 * random.normal(size=len(features))
    labels = np.digitize(merit, [0.5, 1.8]).astype(np.float32)
    return Groups(features, labels, np.arange(queries + 1) * size)


def records(queries=80, seed=0):
    """Relevance follows bm25 and the brand. Age is noise, and at times empty."""
    random = np.random.default_rng(seed)
    made = []
    for row in range(queries * 10):
        bm25, brand = round(random.normal(), 3), str(random.choice(list(BRANDS)))
        relevance = int(np.digitize(bm25 + BRANDS[brand] + 0.2 * random.normal(), [0.5, 1.5]))
        ids = {"query_id": f"q{row // 10}", "doc_id": row, "relevance": relevance}
        made.append(ids | {"bm25": bm25, "brand": brand, "age": random.integers(90) if row % 7 else ""})
    return made


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
