"""A channel and a feature for a shop whose items have a `price`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rankq.plugins import (
    VIEWS,
    Arrays,
    Candidates,
    Channel,
    Floats,
    Ints,
    Queries,
    Signal,
    TrainingData,
    by_item,
    first_eligible,
    gather,
)


class Bargains(Channel):
    """Recalls the items with the most fans for their price."""

    name = "bargains"
    features = ("score",)
    quota = 10

    @classmethod
    def build(cls, data: TrainingData) -> Arrays | None:
        value = np.nan_to_num(data.fans / data.users / prices_of(data.item_fields))
        if not value.any():
            return None
        order = np.argsort(-value, kind="stable")[: min(1_000, np.count_nonzero(value))]
        return {"order": order, "value": by_item([value], for_new_item=[0.0])}

    def recall(self, queries: Queries) -> Ints:
        return first_eligible(self.arrays["order"], queries.eligible, self.quota)

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        gather(self.arrays["value"], candidates.item, out)


class Budget(Signal):
    """Tells the ranker how an item's price compares with those in the user's history."""

    name = "budget"
    features = ("price over usual",)

    @classmethod
    def build(cls, data: TrainingData) -> Arrays | None:
        prices = prices_of(data.item_fields)
        return None if np.isnan(prices).all() else {"prices": prices}

    def with_new_items(self, first: int, fields: Sequence[dict[str, Any]]) -> Self:
        return type(self)({"prices": np.append(self.arrays["prices"], prices_of(fields))})

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        prices, entries = self.arrays["prices"], queries.offsets[-1]
        query = np.arange(len(queries)).repeat(np.diff(queries.offsets))
        seen = prices[queries.item[:entries]]
        weights = queries.weight[:entries, VIEWS.index("lasting")] * ~np.isnan(seen)
        totals = np.bincount(query, weights * np.nan_to_num(seen), len(queries))
        with np.errstate(invalid="ignore"):  # a history with no price gives NaN, which is a missing value
            usual = totals / np.bincount(query, weights, len(queries))
        out[0] = prices[candidates.item] / usual.repeat(np.diff(candidates.offsets))


def prices_of(items: Sequence[dict[str, Any]]) -> Floats:
    """NaN where an item has none."""
    given = (fields.get("price") for fields in items)
    return np.array([p if isinstance(p, int | float) and p > 0 else np.nan for p in given], np.float32)
