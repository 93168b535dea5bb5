"""Sets of item indexes, a bit an item. A query carries one: the items that it may be given."""

import numpy as np

from rankq.shared.arrays import Array, Bytes, Ints, Offsets, kernel


def pack(mask: Array) -> Bytes:
    """Padded to whole 64-bit words, so that a scan can skip empty ones."""
    bits = np.zeros(-(-len(mask) // 64) * 8, np.uint8)
    packed = np.packbits(mask, bitorder="little")
    bits[: len(packed)] = packed
    return bits


@kernel
def contains(bits: Bytes, item: int) -> bool:
    return bool((bits[item >> 3] >> (item & 7)) & 1)


@kernel
def remove(sets: Bytes, items: Ints, starts: Offsets, ends: Offsets) -> None:
    """Take items[starts[q]:ends[q]] out of sets[q]. An unknown item is -1."""
    for q in range(len(starts)):
        for place in range(starts[q], ends[q]):
            item = items[place]
            if item >= 0:
                sets[q, item >> 3] &= 255 - (1 << (item & 7))
