"""Tells a flood on a few items from a trend, so that the gate never takes the flood for the right answers."""

import numpy as np

from rankq.shared.contract.release import EventRelease
from rankq.shared.numeric.arrays import Array
from rankq.trainer.events.log import Log

_LEAST_EVENTS = 20
_LEAST_SHARE = 0.002  # of all that was added
_LEAST_RISE = 5  # times the item's share before
_UNSEEN_EVENTS = 3  # added to each item's count before, since a short log says little of its share
_SHUNNED = 0.25  # of the part that returning users have in other new events
_NEARLY_ALL = 0.8
_FEW_ITEMS = 10
_OVERWHELMING = 0.5  # of all that was added; a blockbuster's weekend reached 0.42 in a log of film ratings


def flooded_items(log: Log, live: EventRelease) -> Array:
    """By item, the events added since the live release if they look like a flood, and otherwise 0."""
    counts = _counts(log, log.item)
    before = np.append(live.arrays["item_counts"], np.zeros(len(counts)))[log.item_numbers]
    growth = (counts - before).clip(0)
    surging = _surging(before, growth)
    if not surging.any():
        return np.zeros(len(counts))
    is_new, share = log.time > live.settings.trained_to, growth[surging].sum() / growth.sum()
    flooded = _shunned(log, is_new, surging)
    # On a news site, a few items take most of the events every day.
    if share > 2 * _usual_share(log, ~is_new & ~surging[log.item], int(growth.sum())):
        single_minded = np.bincount(log.user, surging[log.item]) > _NEARLY_ALL * np.diff(log.user_offsets)
        flooded |= _counts(log, log.item[single_minded[log.user]]) > _NEARLY_ALL * counts
        flooded |= np.sort(growth[surging])[-_FEW_ITEMS:].sum() > _OVERWHELMING * growth.sum()
    return np.asarray(growth * (surging & flooded))


def _counts(log: Log, items: Array) -> Array:
    return np.bincount(items, minlength=len(log.item_ids))


def _surging(before: Array, growth: Array) -> Array:
    least_share = np.maximum(_LEAST_SHARE, _LEAST_RISE * (before + _UNSEEN_EVENTS) / max(before.sum(), 1))
    return np.asarray((growth >= _LEAST_EVENTS) & (growth > least_share * growth.sum()))


def _shunned(log: Log, is_new: Array, surging: Array) -> Array:
    """Whether the users that were there before keep away from each item."""
    returning = (np.bincount(log.user, ~is_new) > 0)[log.user]
    others = is_new & ~surging[log.item]
    expected = _counts(log, log.item[is_new]) * (returning & others).sum() / max(others.sum(), 1)
    found = _counts(log, log.item[is_new & returning])
    return np.asarray((expected >= _LEAST_EVENTS / 2) & (found < _SHUNNED * expected))


def _usual_share(log: Log, earlier: Array, added: int) -> float:
    """What surging items took of as many events, just before these."""
    items = log.item[earlier][np.argsort(log.time[earlier], kind="stable")]
    cut = max(len(items) - added, len(items) // 2)
    before, growth = _counts(log, items[:cut]), _counts(log, items[cut:])
    return float(growth[_surging(before, growth)].sum() / max(growth.sum(), 1))
