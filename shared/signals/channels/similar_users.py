"""User to user: what groups with a like taste use. A release keeps the groups' sums, never a user."""

import numpy as np
import scipy.sparse as sp

from rankq.shared.numeric.arrays import Floats, Ints
from rankq.shared.signals.kit.groups import favourites
from rankq.shared.signals.kit.table import Lookups, Table, everything
from rankq.shared.signals.queries import VIEWS, Candidates, Queries
from rankq.shared.signals.signal import Arrays, Channel
from rankq.shared.signals.training_data import SMALLEST_GROUP, TrainingData, unit_rows

_MOST_GROUPS = 1_000
_USERS_PER_GROUP = 4 * SMALLEST_GROUP
_SAMPLE = 50_000  # users that the centres are fitted on
_NEAREST_GROUPS = 6
_HISTORY = 100


class SimilarUsers(Channel):
    name = "users"
    features = ("score",)
    quota = 20
    blend_weight = 0.4

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.groups_of_item = Table.load(arrays, "groups")
        self.items_of_group = Table.load(arrays, "items")

    @classmethod
    def build(cls, data: TrainingData) -> Arrays | None:
        users = np.flatnonzero(np.diff(data.matrix.indptr) > 1)
        count = min(len(users) // _USERS_PER_GROUP, _MOST_GROUPS)
        if count < 2:
            return None
        group = _cluster(unit_rows(data.matrix[users] @ data.vectors), count, data.seed)
        members = sp.csr_matrix((np.ones(len(users), np.float32), (group, users)), (count, data.users))
        shares = favourites(data, members)
        # An item points to the groups in whose taste it stands out.
        typical = sp.diags(1 / np.sqrt(np.asarray(shares.power(2).sum(axis=1)).ravel() + 1e-12)) @ shares
        pointers = sp.diags(1 / np.sqrt(np.asarray(typical.sum(axis=0)).ravel() + 1e-12)) @ typical.T
        return Table.from_sparse(pointers, 20).stored("groups") | Table.from_sparse(shares, 400).stored(
            "items"
        )

    def _groups(self, queries: Queries) -> Lookups:
        if self.name not in queries.memo:
            any_group = everything(len(queries), len(self.items_of_group.offsets))
            found = self.groups_of_item.best(
                Lookups.of_history(queries), _HISTORY, any_group, _NEAREST_GROUPS
            )
            queries.memo[self.name] = Lookups.of_best(*found)
        groups: Lookups = queries.memo[self.name]
        return groups

    def recall(self, queries: Queries) -> Ints:
        return self.items_of_group.best(self._groups(queries), _NEAREST_GROUPS, queries.eligible, self.quota)[
            0
        ]

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        views = np.zeros((len(VIEWS), out.shape[1]), np.float32)
        self.items_of_group.add_up(
            self._groups(queries), _NEAREST_GROUPS, candidates, queries.capacity, views
        )
        out[0] = views[0]


def _cluster(tastes: Floats, count: int, seed: int) -> Ints:
    """Spherical k-means: each user's group."""

    def nearest(points: Floats) -> Ints:
        blocks = np.array_split(points, len(points) // 10_000 + 1)
        return np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])

    sample = tastes[np.random.default_rng(seed).permutation(len(tastes))[:_SAMPLE]]
    centres = sample[:count]
    for _ in range(6):
        places = (nearest(sample), np.arange(len(sample)))
        centres = unit_rows(
            sp.csr_matrix((np.ones(len(sample), np.float32), places), (count, len(sample))) @ sample
        )
    return nearest(tastes)
