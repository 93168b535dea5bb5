"""The user's own attributes."""

import numpy as np

from rankq.shared.arrays import Floats
from rankq.shared.features.numbers import as_number, usable_attributes
from rankq.shared.queries import Candidates, Queries
from rankq.shared.recall.kit.channel import Arrays, Signal
from rankq.shared.recall.kit.past import Past


class UserAttributes(Signal):
    name = "user attribute"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.features = tuple(arrays["names"].tolist())
        self.kinds = list(zip(self.features, arrays["numeric"].tolist(), strict=True))

    @classmethod
    def build(cls, past: Past) -> Arrays | None:
        kinds = usable_attributes(past.user_fields.values())
        return {"names": np.array(list(kinds)), "numeric": np.array(list(kinds.values()))} if kinds else None

    def score(self, queries: Queries, candidates: Candidates, out: Floats) -> None:
        numbers = [[as_number(fields or {}, *kind) for fields in queries.attributes] for kind in self.kinds]
        out[:] = np.array(numbers, np.float32).repeat(np.diff(candidates.offsets), axis=1)
