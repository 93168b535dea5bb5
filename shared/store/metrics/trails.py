"""Each user's recent clicks and purchases, by which a later purchase or refund finds its list.

A trail is a key of its own that expires, so it outlives the page of its requests however many are served.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import orjson

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.store.keys import Store
from rankq.shared.store.metrics.ledger import JOINS, Ledger
from rankq.shared.store.packing import Arrays

_DAY = 86_400
USUAL_WINDOW = 7 * _DAY
REFUND_SECONDS = LONGEST_WINDOW = 90 * _DAY
REPORTING_SECONDS = 2 * _DAY  # a purchase may be reported so long after it was made, as by a nightly import
MOST_KEPT = 1_000  # of a user's clicks, and of the purchases
_STAGED_AT_ONCE = 400

ListPlace = tuple[float, str, str, int, list[str]]  # the list's time, release, placement, position, channels


class Click(NamedTuple):
    time: float
    item: int
    request: int
    place: ListPlace


class Purchase(NamedTuple):
    """Or a refund, whose value is negative."""

    time: float
    item: int
    request: int  # of the list that was credited, or NOBODY
    place: ListPlace | None
    value: float
    quantity: float
    order: int  # hashes of its ids, or 0
    event: int
    inferred: bool
    refund: bool
    refunded: float = 0.0


@dataclass
class Trail:
    clicks: list[Click] = field(default_factory=list)
    purchases: list[Purchase] = field(default_factory=list)

    @classmethod
    def decode(cls, stored: bytes | None) -> Self:
        clicks, purchases = orjson.loads(stored) if stored else ((), ())
        return cls(list(map(Click._make, clicks)), list(map(Purchase._make, purchases)))

    def encode(self, window: float, now: float) -> tuple[str, int]:
        """What is still of use, and for how many seconds. An empty trail is no text."""
        if not self.clicks and not self.purchases:
            return "", 0
        newest = min(max([step.time for step in self.clicks] + [step.time for step in self.purchases]), now)
        click_life = window + REPORTING_SECONDS
        clicks = _newest(self.clicks, since=newest - click_life)
        purchases = _newest(self.purchases, since=newest - REFUND_SECONDS)
        life = max(click_life, REFUND_SECONDS * bool(purchases))
        return orjson.dumps((clicks, purchases)).decode(), round(life)


def _newest(steps: Sequence[Click | Purchase], since: float) -> list[tuple[object, ...]]:
    in_order = sorted(steps, key=lambda step: step.time)
    return [tuple(step) for step in in_order[-MOST_KEPT:] if step.time >= since]


def read(ledger: Ledger, users: Sequence[int]) -> dict[int, Trail]:
    return dict(zip(users, map(Trail.decode, ledger.read_values(list(map(_name, users)))), strict=True))


def stage(ledger: Ledger, changed: Mapping[int, Trail], window: float) -> Arrays:
    """Trails are too many for one short script, so they are set aside in pieces first.

    They take effect when what this returns is written as the part `trails` of the joins.
    """
    pieces = np.arange(0, len(changed), _STAGED_AT_ONCE)
    ledger.write_joins(trails={"pieces": pieces})  # from here on, no other job can write a piece
    left = iter(changed.items())
    for start in pieces:
        piece = [(user, *trail.encode(window, ledger.now)) for user, trail in islice(left, _STAGED_AT_ONCE)]
        ledger.write_values([(f"staged:{start}", orjson.dumps(piece), REFUND_SECONDS)])
    return {"pieces": pieces, "ready": np.array(True)}


def write_staged(ledger: Ledger) -> None:
    """Finish what was staged, or drop it if its job was killed before it took effect."""
    if staged := ledger.read(JOINS, "trails"):
        for start in staged["pieces"]:
            (piece,) = ledger.read_values([f"staged:{start}"])
            written = orjson.loads(piece) if piece and "ready" in staged else []
            values = [(_name(user), text.encode(), life) for user, text, life in written]
            ledger.write_values([*values, (f"staged:{start}", b"", 0)])
        ledger.write_joins(trails={})


def _name(user: int) -> str:
    return f"trail:{user:x}"


def window(store: Store) -> float:
    """For how many seconds after a click a purchase is credited to its list."""
    return float(store.redis.get(store.key("metrics", "window")) or USUAL_WINDOW)


def set_window(store: Store, seconds: float) -> None:
    if not 0 < seconds <= LONGEST_WINDOW:
        raise InvalidInput(f"The window must be above 0 and at most {LONGEST_WINDOW // _DAY}d.")
    store.redis.set(store.key("metrics", "window"), seconds)
