"""All that was known at one point in time: what every table is built from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from rankq.shared.numeric.arrays import Array, Floats, Ints, Times
from rankq.shared.signals.content import ItemVectors, Tokens, unit_rows

DIMENSIONS = 48
# A release outlives `forget`, so no table holds a link between items that rests on one user.
FEWEST_LINKING = 2
SMALLEST_GROUP = 5  # users in any average, such as an item's vector: fewer would give a history away
_EPISODE = 40  # events
_HALF_LIFE = 0.5
_SHORTEST_MEMORY = 100  # pairs: in a small log, one user must not make a trend


class Likes(NamedTuple):
    """The events with a grade above 0, by user and then by time."""

    user: Ints
    item: Ints
    moment: Ints  # rises by 1 with each of a user's moments
    time: Times
    age: Floats  # of its pair
    strength: Floats  # of its pair


class Occasions(NamedTuple):
    """More about each of the `Likes`."""

    bought: Array  # whether it counts as a purchase
    order: Ints  # the number of its order, or -1


class Pairs(NamedTuple):
    """Each user and item once, so that repeating an event pushes nothing up."""

    user: Ints
    item: Ints
    strength: Floats  # of the liking: about 1, and 0 for a dislike
    age: Floats  # of the last event
    times: Ints  # how many events


@dataclass(frozen=True)
class TrainingData:
    """Items are indexed hottest first.

    An age is the share of all pairs that came later. That clock fits any span of time, and
    neither a gap in the log nor a stray date upsets it.
    """

    users: int
    items: int
    likes: Likes
    occasions: Occasions
    pairs: Pairs
    item_age: Floats  # since it was created, or else first seen; NaN in a log without times
    item_fields: list[dict[str, Any]]
    item_tokens: Tokens
    item_vectors: ItemVectors | None  # the embeddings, if there are any
    user_fields: dict[int, dict[str, Any]]
    contexts: list[dict[str, Any]]  # of visits, such as their country or device. The first is empty
    context_of_pair: Ints  # where the user first met the item: a place in `contexts`
    users_by_type: dict[str, Floats]  # [items] for each event type
    seed: int

    @cached_property
    def matrix(self) -> Any:
        """[users, items] strengths, as a CSR matrix."""
        liked = self.pairs.strength > 0
        places = (self.pairs.user[liked], self.pairs.item[liked])
        return sp.csr_matrix((self.pairs.strength[liked], places), (self.users, self.items))

    @cached_property
    def fans(self) -> Floats:
        """[items]: how many users like each."""
        return np.bincount(self.matrix.indices, minlength=self.items).astype(np.float32)

    @cached_property
    def episodes(self) -> Any:
        """[episodes, items]: long histories cut into overlapping stretches, the newer ones weighing more.

        Items that one user had years apart say little about each other. No moment is cut in two.
        """
        user, item, moment, _, age, strength = self.likes
        starts = np.searchsorted(user, np.arange(self.users + 1))
        later = starts[user + 1] - np.searchsorted(moment, moment, side="right")
        is_long = later[starts[user]] >= _EPISODE // 2
        parts = []
        for shift, events in ((0, np.arange(len(user))), (_EPISODE // 2, np.flatnonzero(is_long))):
            stretch = user[events].astype(np.int64) << 32 | (later[events] + shift) // _EPISODE
            row = np.cumsum(np.diff(stretch, prepend=-1) != 0) - 1
            _, once = np.unique(row * self.items + item[events], return_index=True)
            weight = np.bincount(
                row, np.exp2(-age[events] / _HALF_LIFE) / (1 + is_long[events])
            ) / np.bincount(row)
            values = (np.sqrt(2 * weight[row]) * strength[events]).astype(np.float32)
            parts.append(
                sp.csr_matrix((values[once], (row[once], item[events[once]])), (len(weight), self.items))
            )
        return sp.vstack(parts, format="csr")

    @cached_property
    def vectors(self) -> Floats:
        """[items, DIMENSIONS] of length 1, or 0 for an item that few like: a randomised SVD."""
        breadth = np.maximum(np.diff(self.episodes.indptr), 1).astype(np.float32)
        damping = (self.fans >= SMALLEST_GROUP) * (self.fans + 1) ** -0.25
        damped = sp.diags(breadth**-0.5) @ self.episodes @ sp.diags(damping)
        by_item = damped.T.tocsr()
        basis = np.random.default_rng(self.seed).standard_normal((self.items, DIMENSIONS + 16), np.float32)
        for _ in range(4):
            basis = _orthonormal(by_item @ (damped @ basis))
        variances, axes = np.linalg.eigh(basis.T @ (by_item @ (damped @ basis)))
        strongest = np.argsort(-variances)[:DIMENSIONS]
        vectors = np.zeros((self.items, DIMENSIONS), np.float32)
        vectors[:, : len(strongest)] = basis @ axes[:, strongest] * variances[strongest].clip(0) ** 0.25
        return unit_rows(vectors)


def _orthonormal(columns: Array) -> Array:
    """Through the small Gram matrix, which is many times quicker than QR on a tall matrix."""
    wide = columns.astype(np.float64)
    variances, axes = np.linalg.eigh(wide.T @ wide)
    kept = variances > variances.max(initial=0) * 1e-10
    basis: Array = columns @ (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    return basis


def heat(pairs: Pairs, items: int, half_life: float) -> Floats:
    """[items]: each one's share of all likes, decayed by age."""
    exponent = (pairs.age.min(initial=1) - pairs.age) / max(half_life, _SHORTEST_MEMORY / len(pairs.age))
    totals = np.bincount(pairs.item, pairs.strength * np.exp2(exponent.clip(-60)), items)
    return (totals / max(totals.sum(), 1e-30)).astype(np.float32)
