"""Attributes as numbers that trees can split on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from rankq.shared.signals.kit.words import token

_MOST_ATTRIBUTES = 6
_MOST_CATEGORIES = 32  # beyond this, the tag and segment channels make better use of a text
_LARGEST = 1e30


def usable_attributes(records: Iterable[dict[str, Any]], most: int = _MOST_ATTRIBUTES) -> dict[str, bool]:
    """The most often filled attributes that vary, and whether each is numeric."""
    filled: Counter[str] = Counter()
    numeric: Counter[str] = Counter()
    values: defaultdict[str, set[object]] = defaultdict(set)
    for fields in records:
        for name, value in fields.items():
            if isinstance(value, int | float | str):
                filled[name] += 1
                numeric[name] += not isinstance(value, str)
                if len(values[name]) <= _MOST_CATEGORIES:
                    values[name].add(value)
    kinds = {name: numeric[name] * 2 > filled[name] for name in sorted(filled, key=lambda n: (-filled[n], n))}
    usable = [n for n in kinds if len(values[n]) > 1 and (kinds[n] or len(values[n]) <= _MOST_CATEGORIES)]
    return {name: kinds[name] for name in usable[:most]}


def as_number(fields: dict[str, Any], name: str, numeric: bool) -> float:
    """A text becomes a code that is the same in every snapshot."""
    value = fields.get(name)
    if numeric:
        return float(value) if isinstance(value, int | float) and abs(value) < _LARGEST else np.nan
    return token(name, value) % 65_536 if isinstance(value, str) else np.nan
