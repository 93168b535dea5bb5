"""Each item's impressions and clicks over time, as the metrics job has counted them."""

from typing import NamedTuple

import numpy as np

from rankq.shared.arrays import Times
from rankq.shared.store.keys import Store
from rankq.shared.store.ledger import Ledger, Numbering, consistently, unpack_texts

MOST_PERIODS = 32

# A page's exposure is `rows` of this type, their `item_ids`, and the distinct `moments` of `until`.
EXPOSURE = np.dtype([("item", "<i4"), ("until", "<f8"), ("impressions", "<u4"), ("clicks", "<u4")])


class Exposure(NamedTuple):
    """One row for each item and period. All that a row counts happened before its `until`."""

    item_ids: list[str]
    until: Times
    impressions: Times
    clicks: Times


def item_exposure(store: Store) -> Exposure:
    """A click belongs to the period of the click, which may be later than that of its impression."""
    return consistently(store, _gather)


def _gather(ledger: Ledger) -> Exposure:
    tallied = {page: stored["moments"] for page in ledger.pages if (stored := ledger.read(page, "exposure"))}
    moments = np.unique(np.concatenate([np.empty(0), *tallied.values()]))
    if not len(moments):
        return Exposure([], np.empty(0), np.empty(0), np.empty(0))
    ends = np.unique(np.quantile(moments, np.arange(1, MOST_PERIODS + 1) / MOST_PERIODS, method="higher"))
    items, counts = Numbering(), np.zeros((0, len(ends), 2))
    for page in tallied:
        stored = ledger.read(page, "exposure")
        rows = stored["rows"]
        item = items.of(unpack_texts(stored["item_ids"]))[rows["item"]]
        if len(items) > len(counts):
            counts = np.pad(counts, [(0, len(items) * 5 // 4 - len(counts)), (0, 0), (0, 0)])
        period = np.searchsorted(ends, rows["until"])
        np.add.at(counts, (item, period), np.column_stack([rows["impressions"], rows["clicks"]]))
    item, period = np.nonzero(counts.any(axis=2))
    item_ids = np.array(list(items), object)[item].tolist()
    return Exposure(item_ids, ends[period], counts[item, period, 0], counts[item, period, 1])
