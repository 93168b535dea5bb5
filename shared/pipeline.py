"""The one path from queries to candidates with features. It has no I/O, no clock and no training flag."""

import numpy as np

from rankq.shared import scratch
from rankq.shared.arrays import Array, Floats, Ints, Offsets, kernel
from rankq.shared.queries import Candidates, Queries
from rankq.shared.recall.hot import Hot
from rankq.shared.snapshot import Snapshot


def candidates_with_features(
    snapshot: Snapshot, queries: Queries, wanted: Offsets
) -> tuple[Candidates, Floats]:
    """Query q gets at least wanted[q] candidates, or all that are eligible. Features are [features, rows]."""
    candidates = recall(snapshot, queries, wanted)
    return candidates, describe(snapshot, queries, candidates)


def recall(snapshot: Snapshot, queries: Queries, wanted: Offsets) -> Candidates:
    lists = [channel.recall(queries) for channel in snapshot.channels]
    bits = (1 << np.arange(len(lists), dtype=np.int32)).repeat([found.shape[1] for found in lists])
    hot = 1 << [channel.name for channel in snapshot.channels].index(Hot.name)
    room = int(np.maximum(wanted, len(bits)).sum())
    offsets, items, channels = np.zeros(len(queries) + 1, np.int64), *np.empty((2, room), np.int32)
    words, slots = queries.eligible.view(np.uint64), scratch.slots(queries.capacity)
    _merge(np.hstack(lists), bits, words, wanted, hot, slots, offsets, items, channels)
    return Candidates(offsets, items[: offsets[-1]], channels[: offsets[-1]])


def describe(snapshot: Snapshot, queries: Queries, candidates: Candidates) -> Floats:
    columns = np.zeros((len(snapshot.features), len(candidates.item)), np.float32)
    first = 0
    for signal in snapshot.signals:
        signal.score(queries, candidates, columns[first : first + len(signal.features)])
        first += len(signal.features)
    return columns


@kernel
def _merge(
    recalled: Ints,
    bits: Ints,
    eligible: Array,
    wanted: Offsets,
    hot_bit: int,
    slot: Ints,
    offsets: Offsets,
    items: Ints,
    channels: Ints,
) -> None:
    """Join the channels' lists, then top up with eligible items in index order, which is hottest first."""
    size = 0
    for q in range(len(recalled)):
        for column in range(len(bits)):
            item = recalled[q, column]
            if item >= 0:
                if slot[item] == 0:
                    items[size], channels[size] = item, 0
                    size += 1
                    slot[item] = size
                channels[slot[item] - 1] |= bits[column]
        enough = offsets[q] + wanted[q]
        for word in range(eligible.shape[1]):
            if size >= enough:
                break
            left, item = eligible[q, word], word * 64
            while left and size < enough:
                if left & np.uint64(1) and slot[item] == 0:
                    items[size], channels[size] = item, hot_bit
                    size += 1
                left, item = left >> np.uint64(1), item + 1
        offsets[q + 1] = size
        for place in range(offsets[q], size):
            slot[items[place]] = 0
