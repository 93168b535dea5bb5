"""What a group of users likes."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from rankq.shared.signals.training_data import TrainingData

SMALLEST_GROUP = 5  # a smaller group's table would give a user's history away
_HALF_LIFE = 0.25


def favourites(data: TrainingData, members: Any) -> Any:
    """[groups, items] from [groups, users]: the share of a group that likes an item, decayed by age."""
    pairs = data.pairs
    fresh = pairs.strength * np.exp2(-pairs.age / np.float32(_HALF_LIFE))
    likes = sp.csr_matrix((fresh, (pairs.user, pairs.item)), (data.users, data.items))
    sizes = np.diff(members.indptr)
    per_member = ((sizes >= SMALLEST_GROUP) / (sizes + SMALLEST_GROUP)).astype(np.float32)
    return sp.diags(per_member) @ members @ likes
