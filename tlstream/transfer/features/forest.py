"""Gradient-boosted trees. XGBoost grows them; they are kept as plain arrays, so that answering needs no XGBoost."""

from typing import Any, NamedTuple

import numpy as np
import orjson
from numba import types

from tlstream.kernels.compiled import compiled, reads
from tlstream.transfer.features.batch import Batch, Gather
from tlstream.transfer.features.bins import Bins

TILE = 64  # descents that go together, so that their steps overlap: of many rows in one tree, or of few in many
WORDS = 4  # of 64 bits, one for each bin
PATIENCE = 20  # rounds without a gain on held-out rows
SPLIT_SHARE, SPLIT_COLUMNS = 0.35, 3  # of a tree's columns that a split may choose from, and at least so many
COLUMNS_PER_TREE = 48  # a tree of a wide table looks at about this many


@compiled(reads(types.uint8, 2), reads(types.uint16, 2), reads(types.uint64, 3), types.int32[:, ::1])
def _descend(bins: np.ndarray, columns: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    leaves, one = columns.shape[1], np.uint64(1)
    nodes, rows, offsets = np.empty(TILE, np.uint64), np.empty(TILE, np.uint64), np.empty(TILE, np.uint64)
    for start in range(0, len(bins), TILE):
        tile = bins[start : start + TILE]
        together = TILE // len(tile)
        for at in range(TILE):
            rows[at], offsets[at] = at % len(tile), at // len(tile) * leaves
        for first in range(0, len(columns), together):
            count, width = min(together, len(columns) - first) * len(tile), 1
            asked, sides = columns[first:].reshape(-1), right[first:].reshape(-1, WORDS)
            nodes[:count] = 1
            while width < leaves:
                for at in range(count):
                    node = offsets[at] + nodes[at]
                    value = np.uint64(tile[rows[at], asked[node]])
                    nodes[at] += nodes[at] + ((sides[node, value >> np.uint64(6)] >> (value & np.uint64(63))) & one)
                width *= 2
            for at in range(count):
                tree = first + at // len(tile) if together > 1 else first
                out[start + np.int64(rows[at]), tree] = (tree - 1) * leaves + np.int64(nodes[at])


class Binned(NamedTuple):
    """Rows to boost on: their bins, labels (a column for each class or output), weights and starting scores."""

    bins: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    start: np.ndarray

    def take(self, rows: Any) -> "Binned":
        return Binned(*(part[rows] for part in self))


class Forest:
    """Complete binary trees of one depth, whose node i has the children 2i and 2i + 1. As a basis, it is the leaves.

    A node looks at the bin of `columns[tree, node]`, and goes right if that bit of `right[tree, node]` is set.
    `values` has a row for each leaf. Scores are log odds for classes: one column for two, else one for each.
    """

    def __init__(self, bins: Bins, columns: np.ndarray, right: np.ndarray, values: np.ndarray) -> None:
        self.bins, self.columns, self.right, self.values = bins, columns, right, values

    @classmethod
    def fit(cls, bins: Bins, rows: Binned, held_out: Binned | None, classify: bool, **settings: Any) -> "Forest":
        """Boost for `rounds` rounds, or as long as that helps on `held_out`. Other `settings` are XGBoost's."""
        import xgboost

        outputs, rounds = rows.start.shape[1], settings.pop("rounds")
        # Numbers are boosted in units of their spread, in which the penalties are meant.
        unit = 1.0 if classify else float((rows.Y - rows.start).std()) or 1.0
        goal: dict[str, Any] = {"objective": "binary:logistic" if classify else "reg:squarederror"}
        goal = {"objective": "multi:softprob", "num_class": outputs} if classify and outputs > 1 else goal
        kinds = np.where(bins.categorical, "c", "q").tolist()

        def matrix(part: Binned) -> Any:
            X = np.where(part.bins > 0, part.bins, np.float32(np.nan))
            y, start = (part.Y.argmax(axis=1), part.start) if classify else ((part.Y - part.start) / unit, 0 * part.Y)
            given = {"weight": part.weights, "base_margin": start, "feature_types": kinds}
            return xgboost.DMatrix(X, y, enable_categorical=True, nthread=1, **given)

        usual = {"nthread": 1, "verbosity": 0, "colsample_bytree": min(1.0, COLUMNS_PER_TREE / len(kinds))}
        usual["colsample_bynode"] = min(max(SPLIT_SHARE, SPLIT_COLUMNS / len(kinds)), 1.0)
        watched: dict[str, Any] = {}
        if held_out is not None:
            watched = {"evals": [(matrix(held_out), "held_out")], "early_stopping_rounds": PATIENCE}
        booster = xgboost.train(goal | usual | settings, matrix(rows), rounds, verbose_eval=False, **watched)
        trees = orjson.loads(bytes(booster.save_raw("json")))["learner"]["gradient_booster"]["model"]["trees"]
        trees = trees if held_out is None else trees[: (booster.best_iteration + 1) * outputs]
        return cls(bins, *_as_arrays(trees, settings["max_depth"], outputs, unit))

    def __call__(self, batch: Batch) -> Gather:
        return self.leaves(batch[self.bins])

    def leaves(self, bins: np.ndarray) -> Gather:
        out = np.empty((len(bins), len(self.columns)), np.int32)
        _descend(np.ascontiguousarray(bins), self.columns, self.right, out)
        return Gather(out, len(self.values))

    def scores(self, batch: Batch) -> np.ndarray:
        return batch[self] @ self.values


def _as_arrays(trees: list[dict[str, Any]], depth: int, outputs: int, unit: float) -> tuple[np.ndarray, ...]:
    """From XGBoost's JSON model. A leaf above the full depth sends every row left."""

    def joined(key: str) -> np.ndarray:
        return np.concatenate([tree[key] for tree in trees])

    sizes = np.array([len(tree["left_children"]) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    cuts, own = joined("split_conditions"), np.arange(sizes.sum())
    split = joined("left_children") >= 0
    children = np.column_stack([joined("left_children"), joined("right_children")]) + np.repeat(roots, sizes)[:, None]
    children = np.where(split[:, None], children, own[:, None])
    right = (np.arange(256) >= cuts[:, None]) & (joined("split_type") == 0)[:, None]
    for root, tree in zip(roots, trees, strict=True):
        right[root + np.repeat(tree["categories_nodes"], tree["categories_sizes"]).astype(int), tree["categories"]] = 1
    right[:, 0] = joined("default_left") == 0
    right = np.packbits(right & split[:, None], axis=1, bitorder="little").view("<u8")
    levels = [roots[:, None], roots[:, None]]  # node 0 is not used
    for _ in range(depth):
        levels.append(children[levels[-1]].reshape(len(trees), -1))
    nodes, values = np.hstack(levels[:-1]), np.zeros((len(trees), 2**depth, outputs))
    values[np.arange(len(trees)), :, np.arange(len(trees)) % outputs] = unit * cuts[levels[-1]]
    return (joined("split_indices") * split).astype(np.uint16)[nodes], right[nodes], values.reshape(-1, outputs)
