"""Where to cut a log: several splits to learn from, and a later one to be judged on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rankq.shared.arrays import Array
from rankq.shared.history import NO_TIME, WINDOW
from rankq.trainer.events.log import Log

# As shares of the events. The last one starts the hold-out.
CUTS = (0.5, 0.6, 0.7, 0.8, 0.9)
_HIDDEN_TIME = 1.0


class Split(NamedTuple):
    """Tables are built from the events before `since`, and asked at the moments from then to `until`."""

    log: Log
    since: float
    until: float
    method: str = "Held out: the latest tenth of the events, each moment asked with the history before it."


def learning_splits(log: Log) -> Iterator[Split]:
    """Earliest first."""
    if log.has_times:
        times = _times_at(log, CUTS)
        yield from (Split(log, since, until) for since, until in pairwise(times) if since < until)
    else:
        unjudged = log.take(_lots(log) < CUTS[-1])
        edges = np.linspace(0, CUTS[-1], len(CUTS) + 2).tolist()
        yield from (_hiding(unjudged, low, high) for low, high in pairwise(edges))


def judging_split(log: Log) -> Split:
    return Split(log, _times_at(log, CUTS)[-1], np.inf) if log.has_times else _hiding(log, CUTS[-1], 1.0)


def _times_at(log: Log, shares: tuple[float, ...]) -> list[float]:
    """One user counts for at most a window of events, and so cannot drag the cuts along."""
    counted = log.user_offsets[log.user + 1] - np.arange(len(log)) <= WINDOW
    return [float(time) for time in np.quantile(log.time[counted], shares, method="higher")]


def _lots(log: Log) -> Array:
    return log.lot / 2**32


def _hiding(log: Log, low: float, high: float) -> Split:
    """Without times, a random share of each user's items plays the part of the future."""
    lots = _lots(log)
    hidden = (low <= lots) & (lots < high)
    staged = replace(log, time=np.where(hidden, _HIDDEN_TIME, NO_TIME)).in_order()
    return Split(
        staged, _HIDDEN_TIME, np.inf, "Held out: a random tenth of each user's items, as there are no times."
    )
