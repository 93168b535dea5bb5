"""What users with the same text attribute like, such as a country or a plan. It serves new users too."""

import numpy as np
import scipy.sparse as sp

from rankq.shared.numeric.arrays import Floats, Ints, offsets_of
from rankq.shared.signals.kit.groups import favourites
from rankq.shared.signals.kit.table import Lookups, Table
from rankq.shared.signals.kit.words import attribute_tokens
from rankq.shared.signals.queries import VIEWS, Candidates, Queries
from rankq.shared.signals.signal import Arrays, Channel
from rankq.shared.signals.training_data import SMALLEST_GROUP, TrainingData

_MOST_SEGMENTS = 10_000
_SEGMENTS_PER_USER = 16
_HALF_LIFE = 0.25


class Segment(Channel):
    name = "segment"
    features = ("score",)
    quota = 15
    blend_weight = 0.3

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.table = Table.load(arrays)
        self.row_of = {token: row for row, token in enumerate(arrays["tokens"].tolist())}

    @classmethod
    def build(cls, data: TrainingData) -> Arrays | None:
        held = [
            (user, token) for user, fields in data.user_fields.items() for token in attribute_tokens(fields)
        ]
        users, tokens = np.array(held, np.int64).reshape(-1, 2).T
        tokens, segment, sizes = np.unique(tokens, return_inverse=True, return_counts=True)
        kept = np.argsort(-sizes, kind="stable")[: min(_MOST_SEGMENTS, (sizes >= SMALLEST_GROUP).sum())]
        if not len(kept):
            return None
        members = sp.csr_matrix(
            (np.ones(len(users), np.float32), (segment, users)), (len(tokens), data.users)
        )
        return Table.from_sparse(favourites(data, members[kept], _HALF_LIFE), 300).stored() | {
            "tokens": tokens[kept]
        }

    def _segments(self, queries: Queries) -> Lookups:
        if self.name not in queries.memo:
            tokens = (attribute_tokens(fields or {}) for fields in queries.attributes)
            rows = [sorted(self.row_of[token] for token in own if token in self.row_of) for own in tokens]
            flat = np.array([row for own in rows for row in own], np.int32)
            weights = np.ones((len(flat), len(VIEWS)), np.float32)
            queries.memo[self.name] = Lookups(offsets_of([len(own) for own in rows]), flat, weights)
        segments: Lookups = queries.memo[self.name]
        return segments

    def recall(self, queries: Queries) -> Ints:
        return self.table.best(self._segments(queries), _SEGMENTS_PER_USER, queries.eligible, self.quota)[0]

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        views = np.zeros((len(VIEWS), out.shape[1]), np.float32)
        self.table.add_up(self._segments(queries), _SEGMENTS_PER_USER, candidates, queries.capacity, views)
        out[0] = views[0]
