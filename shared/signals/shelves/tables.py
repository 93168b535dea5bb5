"""The shelves' part of a release."""

from rankq.shared.signals.shelves.baskets import Baskets
from rankq.shared.signals.shelves.orders import Arrived, Trending
from rankq.shared.signals.shelves.reorders import Reorders
from rankq.shared.signals.signal import Arrays, Channel
from rankq.shared.signals.snapshot import arrays_of
from rankq.shared.signals.training_data import TrainingData

_PREFIX = "shelf:"  # no plug-in's name has a colon


def build(data: TrainingData) -> Arrays:
    return {
        f"{_PREFIX}{kind.name}/{key}": array
        for kind in (Baskets, Trending, Arrived, Reorders)
        for key, array in (kind.build(data) or {}).items()
    }


def table_of(kind: type[Channel], arrays: Arrays) -> Arrays:
    """Empty if the release has none."""
    return arrays_of(_PREFIX + kind.name, arrays)
