"""What a group of users likes."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from rankq.shared.signals.training_data import FEWEST_LINKING, SMALLEST_GROUP, TrainingData


def favourites(data: TrainingData, members: Any, half_life: float) -> Any:
    """[groups, items] from [groups, users]: the share of a group that likes an item, decayed by age."""
    pairs = data.pairs
    fresh = pairs.strength * np.exp2(-pairs.age / np.float32(half_life))
    likes = sp.csr_matrix((fresh, (pairs.user, pairs.item)), (data.users, data.items))
    sizes = np.diff(members.indptr)
    per_member = ((sizes >= SMALLEST_GROUP) / (sizes + SMALLEST_GROUP)).astype(np.float32)
    is_shared = members @ (data.matrix > 0).astype(np.float32) >= FEWEST_LINKING
    return (sp.diags(per_member) @ members @ likes).multiply(is_shared).tocsr()
