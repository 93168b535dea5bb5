"""Keeping the k best of a stream of scored items."""

import numpy as np

from rankq.shared.numeric.arrays import Floats, Ints, Offsets
from rankq.shared.numeric.kernel import kernel


@kernel
def empty_top_k(lists: int, length: int) -> tuple[Ints, Floats]:
    """Empty lists for `insert_top_k`: only a score above 0 gets in."""
    items, scores = np.empty((lists, length), np.int32), np.empty((lists, length), np.float32)
    for row in range(lists):
        for place in range(length):
            items[row, place], scores[row, place] = -1, 0
    return items, scores


@kernel
def insert_top_k(items: Ints, scores: Floats, item: int | np.int32, score: float | np.float32) -> None:
    """Put an item that beats the last of a list into its place. Of equals, the first offered leads."""
    place = len(items) - 1
    while place > 0 and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score


@kernel
def top_k_of_each(scores: Floats, offsets: Offsets, counts: Offsets) -> Ints:
    """The best counts[q] rows of each query, or all that it has, end to end. Of equals, the first leads."""
    rows, size = np.empty(len(scores), np.int32), 0
    for q in range(len(counts)):
        count = min(counts[q], offsets[q + 1] - offsets[q])
        if count:
            best, kept = empty_top_k(1, count)
            for row in range(offsets[q], offsets[q + 1]):
                score = max(scores[row], np.float32(1e-37))  # `insert_top_k` takes only what is above 0
                if score > kept[0, count - 1]:
                    insert_top_k(best[0], kept[0], np.int32(row), score)
            for row in best[0]:
                if row >= 0:
                    rows[size] = row
                    size += 1
    return rows[:size]
