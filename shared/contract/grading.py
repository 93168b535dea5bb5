"""How much an event says that a user likes an item. A grade of 0 is a dislike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankq.shared.contract.errors import InvalidInput

Array = NDArray[Any]
Floats = NDArray[np.float32]

PLAIN_GRADE = 1.0  # a view, a click, or any type not named below
_USUAL_TYPES = {
    4.0: "purchase purchased buy bought order ordered transaction conversion booking subscribe",
    3.0: "rating rate rated review stars checkout",
    2.0: "cart addtocart addcart basket addtobasket like liked favorite favourite fav wishlist "
    "addtowishlist save bookmark share comment follow download complete upvote thumbsup",
    0.0: "return returned refund dislike disliked downvote thumbsdown hide skip dismiss cancel report "
    "removefromcart unlike unfollow notinterested",
}
_USUAL_GRADES = {name: grade for grade, names in _USUAL_TYPES.items() for name in names.split()}
_RATING_TYPES = frozenset({"rating", "rate", "rated", "review", "stars"})
_RATING_SCALES = (5.0, 10.0, 100.0)
_HIGHEST_GRADE = 30.0
_USUAL_SCALE = 5.0
_HIGHEST_DISLIKE = 0.4  # of the scale: two stars out of five


def _letters(event_type: str) -> str:
    return "".join(filter(str.isalpha, event_type))


def _scale(ratings: Array, alone: bool) -> float:
    """Ratings of at most 1 are thumbs if some are lower, and a mere mark if the log has nothing else."""
    best = float(np.quantile(ratings, 0.999, method="higher"))
    if ratings.max() <= 1 and (alone or ratings.min() < 0.5):
        return 1.0
    return next((scale for scale in _RATING_SCALES if best <= scale), best)


@dataclass(frozen=True)
class Grading:
    grades: dict[str, float]  # the user's own, by type
    scales: dict[str, float]  # the best value of each type of rating

    @classmethod
    def measure(cls, types: Sequence[str], events: Array, grades: Mapping[str, float]) -> Self:
        if unknown := sorted(set(grades) - set(types)):
            raise InvalidInput(f"No event has the graded type {unknown[0]!r}. The types are {sorted(types)}.")
        if not all(0 <= value <= _HIGHEST_GRADE for value in grades.values()):
            raise InvalidInput(f"A grade must be from 0 to {_HIGHEST_GRADE:.0f}, where 0 is a dislike.")
        scales = {}
        for number, name in enumerate(types):
            if _letters(name) in _RATING_TYPES:
                values = events["value"][events["type"] == number]
                if len(values := values[~np.isnan(values)]):
                    scales[name] = _scale(values, alone=len(values) == len(events))
        return cls(dict(grades), scales)

    def by_type(self, types: Sequence[str]) -> Floats:
        """[types, 2]: a type's full grade, and its scale if it is a rating."""
        rows = [
            (
                self.grades.get(name, _USUAL_GRADES.get(_letters(name), PLAIN_GRADE)),
                self.scales.get(name, _USUAL_SCALE if _letters(name) in _RATING_TYPES else np.nan),
            )
            for name in types
        ]
        return np.array(rows, np.float32).reshape(-1, 2)


def grade(events: Array, by_type: Floats) -> Floats:
    """A rating earns its share of the full grade. Any other value counts only when it is negative."""
    kind, value = events["type"].astype(np.intp), events["value"].astype(np.float32)
    share = (value / by_type[:, 1].take(kind) - _HIGHEST_DISLIKE) / (1 - _HIGHEST_DISLIKE)
    share = np.fmin(share, 1)  # NaN, for no value or no rating, becomes 1
    share[(value < 0) | (share < 1e-6)] = 0
    return np.asarray(by_type[:, 0].take(kind) * share, np.float32)
