"""Kernels that keep the best few items, and that read per-item numbers."""

import numpy as np

from rankq.shared.arrays import Bytes, Floats, Ints
from rankq.shared.itemset import contains
from rankq.shared.kernel import kernel


@kernel
def no_places(lists: int, length: int) -> tuple[Ints, Floats]:
    """Empty lists for `offer`: only a score above 0 gets in."""
    items, scores = np.empty((lists, length), np.int32), np.empty((lists, length), np.float32)
    for row in range(lists):
        for place in range(length):
            items[row, place], scores[row, place] = -1, 0
    return items, scores


@kernel
def offer(items: Ints, scores: Floats, item: int | np.int32, score: float | np.float32) -> None:
    """Put an item that beats the last of a list into its place. Of equals, the first offered leads."""
    place = len(items) - 1
    while place > 0 and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score


@kernel
def first_eligible(order: Ints, eligible: Bytes, count: int) -> Ints:
    found, _ = no_places(len(eligible), count)
    for q in range(len(eligible)):
        taken, allowed = 0, eligible[q]
        for item in order:
            if contains(allowed, item):
                found[q, taken] = item
                taken += 1
                if taken == count:
                    break
    return found


def by_item(columns: list[Floats], for_new_item: list[float]) -> Floats:
    """[items + 1, columns] for `gather`. The last row serves any item newer than the release."""
    return np.vstack([np.column_stack(columns), for_new_item]).astype(np.float32)


@kernel
def gather(numbers: Floats, items: Ints, out: Floats) -> None:
    for row in range(len(items)):
        source = min(items[row], len(numbers) - 1)
        for column in range(numbers.shape[1]):
            out[column, row] = numbers[source, column]
