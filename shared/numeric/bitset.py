"""Sets of item indexes, a bit an item. A query carries one: the items that it may be given."""

from collections.abc import Sequence

import numpy as np

from rankq.shared.numeric.arrays import Array, Bytes, Ints, Offsets
from rankq.shared.numeric.kernel import kernel


def pack(mask: Array) -> Bytes:
    """Padded to whole 64-bit words, so that a scan can skip empty ones."""
    bits = np.zeros(-(-len(mask) // 64) * 8, np.uint8)
    packed = np.packbits(mask, bitorder="little")
    bits[: len(packed)] = packed
    return bits


def of(items: Ints, capacity: int) -> Bytes:
    bits = np.zeros(capacity // 8, np.uint8)
    put(bits, items, True)
    return bits


def union(sets: Sequence[Bytes]) -> Bytes:
    """A lone set is returned as it is."""
    joined = sets[0] if len(sets) == 1 else sets[0] | sets[1]
    for other in sets[2:]:
        joined |= other
    return joined


@kernel
def contains(bits: Bytes, item: int | np.int32) -> bool:
    return bool((bits[item >> 3] >> (item & 7)) & 1)


@kernel
def put(bits: Bytes, items: Ints, present: bool) -> None:
    """Add the items, or take them out. An unknown item is negative."""
    for item in items:
        if item >= 0:
            bit = 1 << (item & 7)
            bits[item >> 3] = bits[item >> 3] | bit if present else bits[item >> 3] & (255 - bit)


@kernel
def narrow(bits: Bytes, other: Bytes, keep: bool) -> None:
    """Keep only the other set's items, or all but those."""
    flip = np.uint8(0 if keep else 255)
    for byte in range(min(len(bits), len(other))):
        bits[byte] &= other[byte] ^ flip


@kernel
def remove(sets: Bytes, items: Ints, starts: Offsets, ends: Offsets) -> None:
    """Take items[starts[q]:ends[q]] out of sets[q]. An unknown item is -1."""
    for q in range(len(starts)):
        for place in range(starts[q], ends[q]):
            item = items[place]
            if item >= 0:
                sets[q, item >> 3] &= 255 - (1 << (item & 7))


@kernel
def first_shared(one: Bytes, other: Bytes, count: int) -> Ints:
    """The lowest indexes, and so the hottest items, that are in both."""
    ours, theirs = one.view(np.uint64), other.view(np.uint64)
    found, size = np.empty(count, np.int32), 0
    for word in range(min(len(ours), len(theirs))):
        left, item = ours[word] & theirs[word], word * 64
        while left:
            if size == count:
                return found
            found[size] = item
            size += 1 if left & np.uint64(1) else 0
            left, item = left >> np.uint64(1), item + 1
    return found[:size]
