"""Each item's impressions and clicks over time, as the metrics job has counted them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rankq.shared.contract.pseudonym import pseudonym
from rankq.shared.numeric.arrays import Array, Times
from rankq.shared.store import numbering
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics.ledger import Ledger, consistently

MOST_PERIODS = 32
_MOST_CACHED = 500_000

# A page's exposure is `rows` of this type, and the `moments` before which its periods end.
EXPOSURE = np.dtype([("item", "<i8"), ("period", "u1"), ("impressions", "<u4"), ("clicks", "<u4")])


class Exposure(NamedTuple):
    """One row for each item and period. All that a row counts happened before its `until`."""

    item_ids: list[str]
    until: Times
    impressions: Times
    clicks: Times


class ItemKeys(dict[str, int]):
    """The ledger knows an item by 40 bits of a hash, however long its id, and in the catalogue or not."""

    def __missing__(self, item_id: str) -> int:
        if len(self) >= _MOST_CACHED:
            self.clear()
        key = self[item_id] = pseudonym(item_id) >> 23
        return key

    def of(self, item_ids: Iterable[str]) -> Array:
        return np.fromiter(map(self.__getitem__, item_ids), np.int64)


class KnownItems:
    """Finds the catalogue's number for an item's key."""

    def __init__(self, store: Store) -> None:
        self.ids = numbering.ITEMS.names(store)
        keys = np.append(ItemKeys().of(self.ids), 2**40)
        self._numbers = np.argsort(keys)
        self._keys = keys[self._numbers]

    def numbers(self, keys: Array) -> Array:
        """`len(ids)` for an unknown item."""
        places = np.searchsorted(self._keys, keys)
        return np.where(self._keys[places] == keys, self._numbers[places], len(self.ids))


def item_exposure(store: Store) -> Exposure:
    """A click belongs to the period of the click, which may be later than that of its impression."""
    return consistently(store, _gather)


def _gather(ledger: Ledger) -> Exposure:
    teaching = (number for number, page in ledger.pages.items() if page.teaches)
    tallied = {page: stored["moments"] for page in teaching if (stored := ledger.read(page, "exposure"))}
    if not tallied:
        return Exposure([], np.empty(0), np.empty(0), np.empty(0))
    moments = np.unique(np.concatenate(list(tallied.values())))
    ends = np.unique(np.quantile(moments, np.arange(1, MOST_PERIODS + 1) / MOST_PERIODS, method="higher"))
    known = KnownItems(ledger.store)
    impressions, clicks = np.zeros((2, len(known.ids) + 1, len(ends)))
    for page, moments in tallied.items():
        rows = ledger.read(page, "exposure")["rows"]
        cells = known.numbers(rows["item"]), np.searchsorted(ends, moments)[rows["period"]]
        np.add.at(impressions, cells, rows["impressions"].astype(np.float64))
        np.add.at(clicks, cells, rows["clicks"].astype(np.float64))
    item, period = np.nonzero(impressions[:-1] + clicks[:-1])
    item_ids = np.array(known.ids, object)[item].tolist()
    return Exposure(item_ids, ends[period], impressions[item, period], clicks[item, period])
