"""Which users' votes count in the tables, so that strangers and crawlers cannot steer them.

A vote is one user's events on one item. Each gets a weight from 0 to 1, and a hash decides whether it is
counted. All is measured against what is usual in the log itself, so a site of short sessions loses nothing.
"""

from typing import NamedTuple

import numpy as np

from rankq.shared.numeric.arrays import Array, Ints, Times

_BANDS = (2, 4, 12)  # users with fewer items than one of these are strangers to those with more
_PERIODS = 20
_FEWEST_REGULAR = 100  # votes of regular users in a period
_FEWEST_VOUCHING = 0.1  # of the votes, for users with more items to vouch for those with fewer
_BUSIEST = 0.99  # the quantile of users that shows how many votes a busy one has
_LEAST_LIMIT = 20  # votes, so that a log of very few users keeps them all
_HARMLESS = 0.03  # of a period's votes: what any one user may have
_SLACK = 3.0  # how many times the usual it takes before anything is held back


class Votes(NamedTuple):
    user: Ints  # [votes], as are the others
    item: Ints
    time: Times


def weights(votes: Votes) -> Array:
    band = np.searchsorted(_BANDS, np.bincount(votes.user), side="right")[votes.user]
    evened = _evened(votes.user, _LEAST_LIMIT)
    regular = band >= max(1, int(_weighted_quantiles(band, evened, 0.5)))
    periods = min(_PERIODS, int(evened[regular].sum()) // _FEWEST_REGULAR)
    if not periods:
        return np.ones(len(band))
    edges = _weighted_quantiles(votes.time[regular], evened[regular], np.arange(1, periods) / periods)
    period = np.searchsorted(np.unique(edges), votes.time)
    stay = np.unique(votes.user * np.int64(periods) + period, return_inverse=True)[1]
    found = _evened(stay, max(_LEAST_LIMIT, _HARMLESS * evened.sum() / periods))
    for own in reversed(range(len(_BANDS))):
        strangers, vouching = np.flatnonzero(band == own), found * (band > own)
        if len(strangers) and vouching.sum() > _FEWEST_VOUCHING * evened[band >= own].sum():
            found[strangers] *= _credit(votes.item, period, strangers, vouching)
    return found


def _credit(item: Ints, period: Array, strangers: Array, vouching: Array) -> Array:
    """For the votes of one band, by how far they agree with those of users who have done more."""
    periods, when = int(period.max()) + 1, period[strangers]
    counts = np.bincount(when, minlength=periods)
    agreement = _agreement(item, vouching, item[strangers], when, counts)
    # A crowd, far larger than in other periods, that does not favour what others favour.
    crowd = np.maximum(_held_back(np.median(counts) + 2, counts), agreement)
    # An item that the band picks and others do not. One vote alone says nothing.
    cell = item * np.int64(periods + 1) + period + 1  # cell - 1 is the item's period before
    vouched = _with_period_before(np.bincount(cell, vouching))[cell[strangers]]
    picked = _with_period_before(np.bincount(cell[strangers], minlength=cell.max() + 1))[cell[strangers]]
    elsewhere = np.maximum(crowd[when] * (counts[when] - picked), np.median(counts)) + 1
    expected = (picked - 1) * np.bincount(period, vouching)[when] / elsewhere
    return np.asarray(crowd[when] * _held_back(vouched + 1, expected))


def _agreement(item: Ints, vouching: Array, picks: Ints, when: Array, counts: Array) -> Array:
    """By period: 0 where the picks are as popular as random items, and 1 where they are as usual."""
    votes = np.bincount(item, vouching)
    by_chance = np.log1p(votes[np.bincount(item) > 0]).mean()
    usual = np.average(np.log1p(votes[item] - vouching), weights=vouching)
    picked = np.bincount(when, np.log1p(votes[picks]), len(counts)) / counts.clip(1)
    return np.asarray(((picked - by_chance) / max(usual - by_chance, 0.1) * 2 - 0.5).clip(0, 1))


def _held_back(expected: Array, found: Array) -> Array:
    """Squared, so that pushing harder gains less."""
    return np.asarray(np.minimum(1, _SLACK * expected / np.maximum(found, 1e-9)) ** 2)


def _evened(owner: Array, least_limit: float) -> Array:
    """A weight for each vote, below 1 for an owner with far more votes than nearly all others."""
    counts = np.bincount(owner)
    limit = max(_SLACK * np.quantile(counts[counts > 0], _BUSIEST, method="lower"), least_limit)
    return np.asarray(np.minimum(1, limit / counts[owner]) ** 2)


def _with_period_before(by_cell: Array) -> Array:
    return np.asarray(by_cell + np.roll(by_cell, 1))


def _weighted_quantiles(values: Array, weights: Array, shares: Array | float) -> Array:
    step = len(values) // 200_000 + 1  # a sample is as good, and far quicker to sort
    return np.asarray(np.quantile(values[::step], shares, weights=weights[::step], method="inverted_cdf"))
