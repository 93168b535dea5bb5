"""What the metrics job has counted."""

from typing import NamedTuple

import numpy as np

from rankq.shared.arrays import Times
from rankq.shared.store.keys import Store

MOST_PERIODS = 32


class Exposure(NamedTuple):
    """One row for each item and period. All that a row counts happened before its `until`."""

    item_ids: list[str]
    until: Times
    impressions: Times
    clicks: Times


def item_exposure(store: Store) -> Exposure:
    return Exposure([], np.empty(0), np.empty(0), np.empty(0))
