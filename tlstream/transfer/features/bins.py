"""Each column as a byte: a number's quantile, or a category's level. Trees and additive models start from these."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from scipy import sparse

from tlstream.kernels.compiled import compiled, reads
from tlstream.kernels.nystroem import dense, draw
from tlstream.tables.kinds import CATEGORY, NUMBER, SITE
from tlstream.transfer.features.batch import Batch, Gather
from tlstream.transfer.features.design import of_kind

MOST_COLUMNS = 160  # trees pay for each, and rarely split on more
SAMPLED_ROWS = 16_384  # 64 for each of 256 bins
ROWS_PER_BIN = 64  # with fewer, splits fit noise
HARMONICS = 4  # enough for a curve with a peak and a dip


@compiled(reads(types.float64, 2), reads(types.float64, 2), reads(types.boolean), types.uint8[:, ::1])
def _locate(X: np.ndarray, edges: np.ndarray, categorical: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value, place = X[row, column], 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                place += step * (edges[column, place + step - 1] < value)
            unknown = np.isnan(value) or (categorical[column] and edges[column, place] != value)
            out[row, column] = 0 if unknown else place + 1


def most_correlated(X: Any, Y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Those of `columns` that correlate most with the labels, if there are too many."""
    if len(columns) <= MOST_COLUMNS:
        return columns
    X = X[:, columns].astype(float)
    values = X.data if sparse.issparse(X) else X
    values[np.isnan(values)] = 0.0
    X = X if sparse.issparse(X) else X - X.mean(axis=0)
    squares = np.asarray((X.multiply(X) if sparse.issparse(X) else X * X).sum(axis=0)).ravel()
    along = (np.asarray(X.T @ (Y - Y.mean(axis=0))[:, :32]) ** 2).sum(axis=1) / np.maximum(squares, 1e-300)
    return columns[np.sort(np.argsort(-along, kind="stable")[:MOST_COLUMNS])]


class Bins:
    """Bin 0 holds gaps and unknown levels. `edges` has each column's upper edges or levels, padded with ∞ to 256.

    >>> bins = Bins.fit([np.array([[1.0, 5.0], [2.0, 5.0], [3.0, 9.0], [4.0, 9.0]])], np.array([NUMBER, CATEGORY]))
    >>> bins(Batch(np.array([[0.0, 9.0], [np.nan, 6.0]]))).tolist()
    [[1, 2], [0, 0]]
    """

    def __init__(self, columns: np.ndarray, categorical: np.ndarray, edges: np.ndarray) -> None:
        self.columns, self.categorical, self.edges = columns, categorical, edges

    @classmethod
    def fit(
        cls, domains: Sequence[Any], kinds: np.ndarray | None, Y: np.ndarray | None = None, sites: bool = False
    ) -> "Bins":
        """Of too many numbers, those are kept that tell most about `Y`, the first domain's labels."""
        rng, width = np.random.default_rng(0), domains[0].shape[1]
        rows = [draw(X.shape[0], SAMPLED_ROWS, rng) for X in domains]
        numbers, levels = of_kind(kinds, width, NUMBER), of_kind(kinds, width, CATEGORY, SITE if sites else CATEGORY)
        numbers = numbers[:MOST_COLUMNS] if Y is None else most_correlated(domains[0][rows[0]], Y[rows[0]], numbers)
        columns = np.union1d(numbers, levels[:MOST_COLUMNS])
        parts = [dense(X[taken][:, columns]) for X, taken in zip(domains, rows, strict=True)]
        # Each domain counts alike, so that a small one gets bins of its own where it lies apart.
        weights = np.concatenate([np.full(len(part), 1 / len(part)) for part in parts])
        categorical, edges = np.isin(columns, levels), np.full((len(columns), 256), np.inf)
        for place, column in enumerate(np.vstack(parts).T):
            there = ~np.isnan(column)
            values, which, counts = np.unique(column[there], return_inverse=True, return_counts=True)
            shares, most = np.bincount(which, weights[there]), int(np.clip(len(column) / ROWS_PER_BIN, 32, 254))
            if categorical[place]:
                found = np.sort(values[np.argsort(-shares, kind="stable")[: min(254, (counts > 1).sum())]])
            else:
                cuts = np.arange(len(values))
                if len(values) > most:
                    cuts = np.unique(np.searchsorted(np.cumsum(shares), shares.sum() * np.arange(1, most) / most))
                cuts = cuts[cuts < len(values) - 1]
                found = values[cuts] / 2 + values[cuts + 1] / 2
            edges[place, : len(found)] = found
        return cls(columns, categorical, edges)

    def __call__(self, batch: Batch) -> np.ndarray:
        out = np.empty((len(batch), len(self.columns)), np.uint8)
        _locate(dense(batch.X, self.columns), self.edges, self.categorical, out)
        return out

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each column's bins begin among those of all columns; and last, their number."""
        return np.r_[0, np.cumsum(np.isfinite(self.edges).sum(axis=1) + 2 - self.categorical)].astype(np.int32)

    @cached_property
    def owner(self) -> np.ndarray:
        """The place in `columns` of each bin."""
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))


class OneHot:
    """The basis of all columns' bins. A linear function of it is an additive model."""

    def __init__(self, bins: Bins) -> None:
        self.bins = bins

    def __call__(self, batch: Batch) -> Gather:
        return Gather(batch[self.bins] + self.bins.starts[:-1], int(self.bins.starts[-1]))

    def shares(self, batch: Batch) -> np.ndarray:
        """The share of the rows in each bin."""
        return np.bincount(batch[self].places.ravel(), minlength=self.bins.starts[-1]) / len(batch)

    def smooth(self, shares: np.ndarray) -> sparse.csr_array:
        """Features of the bins: one for each level and for a gap, and fading cosines of a number's rank in `shares`."""
        blocks = []
        for categorical, own in zip(self.bins.categorical, np.split(shares, self.bins.starts[1:-1]), strict=True):
            if categorical:
                blocks.append(sparse.eye_array(len(own)))
                continue
            known = (own[1:] + 1e-9) / (own[1:] + 1e-9).sum()
            orders = np.arange(1, min(HARMONICS, len(known) - 1) + 1)
            waves = np.cos(np.pi * np.outer(np.cumsum(known) - known / 2, orders)) / orders
            blocks.append(sparse.block_diag([sparse.eye_array(1), waves - known @ waves]))
        matrix = sparse.block_diag(blocks, "csr")
        return sparse.csr_array(
            (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
        )
