"""XGBoost's trees, laid out so that one instruction moves many rows."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import orjson

from rankq.shared.arrays import Array, Bytes, Floats, Ints, Offsets, kernel, offsets_of
from rankq.shared.errors import InvalidInput

if TYPE_CHECKING:
    import xgboost

MOST_LEAVES = 256
CUTS = 255
BLOCK = 256


@dataclass(frozen=True)
class Forest:
    bias: Floats
    sources: Ints
    cuts: Floats
    splits: Ints
    split_offsets: Offsets
    leaves: Floats

    @classmethod
    def from_booster(cls, booster: "xgboost.Booster") -> Self:
        trees = orjson.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        leaves = np.zeros((len(trees), MOST_LEAVES), np.float32)
        walked = [_walk(tree, values) for tree, values in zip(trees, leaves, strict=True)]
        nodes = np.array([node for tree in walked for node in tree], np.float64).reshape(-1, 5)
        splits = np.zeros((len(nodes), 4), np.int32)
        splits[:, 2:] = nodes[:, 3:]
        sources, cuts = [], []
        for feature in np.unique(nodes[:, 0]):
            own = nodes[:, 0] == feature
            distinct, rank = np.unique(nodes[own, 1].astype(np.float32), return_inverse=True)
            splits[own, 0] = 2 * (len(sources) + rank // CUTS) + nodes[own, 2]
            splits[own, 1] = rank % CUTS
            for start in range(0, len(distinct), CUTS):
                part = distinct[start : start + CUTS]
                sources.append(feature)
                cuts.append(np.pad(part, (0, CUTS - len(part)), constant_values=np.nan))
        row = np.zeros((1, booster.num_features()), np.float32)
        first: dict[str, Any] = {"iteration_range": (0, 1), "predict_type": "margin"}
        bias = booster.inplace_predict(row, **first) - booster.inplace_predict(
            row, base_margin=[0.0], **first
        )
        return cls(
            bias,
            np.array(sources, np.int32),
            np.array(cuts, np.float32).reshape(-1, CUTS),
            splits,
            offsets_of([len(tree) for tree in walked]),
            leaves,
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(*(arrays[f"forest/{field.name}"] for field in fields(cls)))

    def arrays(self) -> dict[str, Array]:
        return {f"forest/{field.name}": getattr(self, field.name) for field in fields(self)}

    def predict(self, columns: Floats) -> Floats:
        """Margins for float32[features, rows], where NaN is missing."""
        scores = np.full(columns.shape[1], self.bias[0], np.float32)
        bins = np.empty((2 * len(self.sources), BLOCK), np.uint8)
        _score(columns, self.sources, self.cuts, self.splits, self.split_offsets, self.leaves, bins, scores)
        return scores


def _walk(tree: dict[str, Any], values: Floats) -> list[list[float]]:
    splits: list[list[float]] = []

    def visit(node: int, first: int) -> int:
        if first >= MOST_LEAVES:
            raise InvalidInput(f"A tree may have at most {MOST_LEAVES} leaves")
        if tree["left_children"][node] < 0:
            values[first] = tree["split_conditions"][node]
            return first + 1
        split = [
            tree["split_indices"][node],
            tree["split_conditions"][node],
            1 - tree["default_left"][node],
            first,
        ]
        splits.append(split)
        split.append(visit(tree["left_children"][node], first))
        return visit(tree["right_children"][node], split[-1])

    visit(0, 0)
    return splits


@kernel
def _score(
    columns: Floats,
    sources: Ints,
    cuts: Floats,
    splits: Ints,
    offsets: Offsets,
    leaves: Floats,
    bins: Bytes,
    scores: Floats,
) -> None:
    at = np.empty(BLOCK, np.uint8)
    for start in range(0, len(scores), BLOCK):
        rows = min(BLOCK, len(scores) - start)
        for column in range(len(sources)):
            for row in range(rows):
                value = columns[sources[column], start + row]
                rank = 0
                for step in (128, 64, 32, 16, 8, 4, 2, 1):
                    rank += step * (value >= cuts[column, rank + step - 1])
                bins[2 * column, row] = rank
                bins[2 * column + 1, row] = rank if value == value else 255
        for tree in range(len(leaves)):
            for row in range(BLOCK):
                at[row] = 0
            for split in range(offsets[tree], offsets[tree + 1]):
                column = splits[split, 0]
                cut, first, right = (
                    np.uint8(splits[split, 1]),
                    np.uint8(splits[split, 2]),
                    np.uint8(splits[split, 3]),
                )
                for row in range(BLOCK):
                    at[row] = right if (at[row] == first) & (bins[column, row] > cut) else at[row]
            for row in range(rows):
                scores[start + row] += leaves[tree, at[row]]
