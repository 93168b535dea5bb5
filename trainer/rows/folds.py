"""Which fold a query is in, and categories as numbers that do not give away a fold's labels."""

import numpy as np

from rankq.shared.contract.pseudonym import pseudonym
from rankq.shared.numeric.arrays import Array, Floats

FOLDS = 5
_PRIOR_ROWS = 10
_FEW_CATEGORIES = 32
_COMMON = 200  # rows


def folds_of(query_ids: list[str]) -> Array:
    """By the id alone, so that two trainings hold out the same queries and can be compared on them."""
    return np.array([pseudonym(query_id) % FOLDS for query_id in query_ids], np.int64)


def category_numbers(column: Array, size: int, labels: Array, row_folds: Array) -> Floats:
    """[FOLDS + 1, categories]: how far each one's labels lie above the mean.

    Row k leaves out fold k, and the last row, which is served, leaves out nothing. In that order a plain
    threshold parts good categories from bad ones, so the tree scorer needs no other kind of split.
    """
    known = ~np.isnan(column)
    cells = row_folds[known] * size + column[known].astype(np.int64)
    excess = (labels[known] - labels.mean(dtype=np.float64)) / labels.max()
    sums, counts = (
        np.bincount(cells, weights, minlength=(FOLDS + 1) * size).reshape(FOLDS + 1, size)
        for weights in (excess, None)
    )
    sums, counts = sums.sum(axis=0) - sums, counts.sum(axis=0) - counts
    numbers = np.where(counts > 0, sums / (counts + _PRIOR_ROWS), np.nan)
    # One number for all folds lets a tree single a category out, and no one row moves it much.
    steady = (counts[-1] >= _COMMON) | (size <= _FEW_CATEGORIES)
    numbers[:, steady] = numbers[-1, steady] + 1e-6 * np.arange(steady.sum())  # equal means must still differ
    return numbers.astype(np.float32)


def encode(column: Array, numbers: Floats, row_folds: Array | int) -> Floats:
    """`column` holds places in `numbers`, or NaN."""
    places = np.nan_to_num(column, nan=-1).astype(np.int64)
    encoded: Floats = np.pad(numbers, ((0, 0), (0, 1)), constant_values=np.nan)[row_folds, places]
    return encoded
