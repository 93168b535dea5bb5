"""EASE (Steck, 2019): a ridge regression of each item on all the others."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from rankq.shared.recall.kit.channel import Arrays
from rankq.shared.recall.kit.item_to_item import ItemToItem
from rankq.shared.recall.kit.past import Past
from rankq.shared.recall.kit.table import Table

_MOST_ITEMS = 2_000  # the work grows with its cube
_RIDGE = 100.0
_NEGLIGIBLE = 1e-3


class Ease(ItemToItem):
    name = "ease"
    quota = 30
    recall_rows = 64
    score_rows = 128
    blend_weight = 0.7
    similar_weight = 0.5

    @classmethod
    def build(cls, past: Past) -> Arrays | None:
        head = np.sort(np.argsort(-past.fans, kind="stable")[: min(_MOST_ITEMS, (past.fans > 1).sum())])
        if len(head) < 2:
            return None
        liked = past.episodes[:, head]
        gram = (liked.T @ liked).toarray(order="F")
        gram[np.diag_indices_from(gram)] += max(_RIDGE, gram.diagonal().mean() / 2)
        upper, _ = lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)
        weights = -(upper + upper.T) / upper.diagonal()
        rows, columns = np.nonzero(weights > _NEGLIGIBLE)
        entries = (weights[rows, columns], (head[rows], head[columns]))
        table = Table.from_sparse(sp.coo_matrix(entries, (past.items, past.items)), width=100)
        return table.stored() if len(table.items) else None
