"""Finds item attributes that were written with hindsight, such as a total of sales.

The catalogue keeps no past values, so every cut sees today's. One that tells what came after a cut would
teach the ranker to lean on it and flatter the hold-out, and then tell nothing of tomorrow.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from rankq.shared.numeric.arrays import Array
from rankq.shared.signals.kit.numbers import as_number, usable_attributes
from rankq.shared.signals.kit.words import item_attributes
from rankq.trainer.events.log import Log
from rankq.trainer.events.splits import judging_split

_SPANS = (0.0, 0.5, 0.8, 0.95)  # the earlier events are counted from each of these shares on
_TELLING = 0.2  # the partial correlation with later events, which a price or a season stays below
_BEYOND_CHANCE = 3.5  # standard errors
_MOST_CHECKED = 100


def without_hindsight(log: Log) -> tuple[Log, list[str]]:
    """The log without such attributes, and their names."""
    attributes = [item_attributes(fields) for fields in log.item_fields]
    kinds = usable_attributes(attributes, _MOST_CHECKED)
    if not kinds:
        return log, []
    earlier, later = _counts(log)
    telling = [
        name
        for name, numeric in kinds.items()
        if _tells(np.array([as_number(own, name, numeric) for own in attributes]), numeric, earlier, later)
    ]
    if not telling:
        return log, []
    kept = [{name: own[name] for name in own if name not in telling} for own in log.item_fields]
    return replace(log, content=replace(log.content, fields=kept)), telling


def _counts(log: Log) -> tuple[Array, Array]:
    """[items, columns] of what a ranker could know at the cut anyway, and [items] of the events after it."""
    log, since, *_ = judging_split(log)
    items, before = len(log.item_ids), log.time < since
    starts = np.quantile(log.time[before] if before.any() else log.time, _SPANS)
    columns = [np.bincount(log.item[before & (log.time >= start)], minlength=items) for start in starts]
    first_seen = np.full(items, since)
    np.minimum.at(first_seen, log.item, log.time)
    return np.column_stack([*columns, since - first_seen]), np.bincount(log.item[~before], minlength=items)


def _tells(values: Array, numeric: bool, earlier: Array, later: Array) -> bool:
    known = ~np.isnan(values) & earlier.any(axis=1)
    if known.sum() < 10:
        return False
    controls = np.column_stack(
        [np.ones(known.sum()), rankdata(earlier[known], axis=0), np.log1p(earlier[known])]
    )
    given = values[known, None]
    columns = (
        np.hstack([rankdata(given, axis=0), _signed_log(given)]) if numeric else given == np.unique(given)
    )
    surprise = _residuals(np.log1p(later[known]), controls)
    left = _residuals(surprise, np.hstack([controls, columns]))
    explained = 1 - left @ left / max(surprise @ surprise, 1e-9)
    by_chance = (columns.shape[1] + _BEYOND_CHANCE * np.sqrt(2 * columns.shape[1]) + 4) / known.sum()
    return bool(surprise @ surprise > 1e-6 and explained > max(_TELLING**2, by_chance))


def _signed_log(values: Array) -> Array:
    return np.asarray(np.sign(values) * np.log1p(abs(values)))


def _residuals(target: Array, columns: Array) -> Array:
    return np.asarray(target - columns @ np.linalg.lstsq(columns, target)[0])
