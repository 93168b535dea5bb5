"""The listwise objective: cross-entropy between a group's labels and the softmax of its scores.

It cancels whatever a group's rows have in common, so no tree is spent on how active a user is.
"""

from typing import Any

import numpy as np

from rankq.shared.arrays import Array, Floats


def gradients(margins: Floats, data: Any) -> tuple[Array, Array]:
    """For XGBoost's `obj`. `data` is a DMatrix with groups, none of them empty."""
    labels, offsets = data.get_label(), data.get_uint_info("group_ptr").astype(np.int64)
    starts, sizes = offsets[:-1], np.diff(offsets)
    odds = np.exp(margins - np.maximum.reduceat(margins, starts).repeat(sizes))
    chances = odds / np.add.reduceat(odds, starts).repeat(sizes)
    # A group weighs the root of its labels' sum: a full basket counts for more, but does not swamp the rest.
    weights = np.sqrt(np.add.reduceat(labels, starts)).repeat(sizes)
    expected = weights * chances
    return expected - labels / (weights + np.float32(1e-9)), expected * (1 - chances) + np.float32(1e-6)
