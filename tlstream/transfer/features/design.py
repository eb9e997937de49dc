"""The design matrix for kernels and linear models: gaps filled and flagged, and categories as 0/1 columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from scipy import sparse

from tlstream.kernels.compiled import compiled, reads
from tlstream.kernels.nystroem import dense, draw
from tlstream.tables.kinds import CATEGORY, NUMBER
from tlstream.transfer.features.batch import Batch

SAMPLED_ROWS = 8192  # a level that is just `COMMON` then shows about 30 times
COMMON = 0.004  # of a domain's rows; a rarer level or gap would add a column and move no distance
MOST_LEVELS = 1024  # of all columns together


@compiled(
    reads(types.float64, 2), reads(types.int64), reads(types.float64), reads(types.float64), types.float64[:, ::1]
)
def _fill(X: np.ndarray, columns: np.ndarray, codes: np.ndarray, fills: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(X)):
        for place in range(len(columns)):
            value, code = X[row, columns[place]], codes[place]
            out[row, place] = fills[place] if np.isnan(value) else value if np.isnan(code) else value == code


def of_kind(kinds: np.ndarray | None, width: int, *wanted: int) -> np.ndarray:
    """The positions of the columns of these kinds. Without `kinds`, every column is a number."""
    return np.flatnonzero(np.isin(np.full(width, NUMBER) if kinds is None else kinds, wanted))


def most_filled(domains: Sequence[Any], columns: np.ndarray, most: int) -> np.ndarray:
    """`most` of `columns` at most: the most often filled, and evenly spaced among equals."""
    if len(columns) <= most:
        return columns
    filled = np.sum([np.asarray((X != 0).sum(axis=0)).ravel() for X in domains], axis=0)[columns]
    return columns[np.sort(np.lexsort((np.arange(len(columns)) % (len(columns) // most + 1), -filled))[:most])]


class Design:
    """Output j reads input `columns[j]`. It is `fills[j]` at a gap. Elsewhere it is the value itself if `codes[j]` is
    NaN, and else whether the value equals that code. So the code ∞ with a fill of 1 flags the gaps.

    >>> X = np.array([[1.0, 7.0], [np.nan, 8.0], [3.0, 7.0], [2.0, 8.0]])
    >>> Design.fit([X], np.array([NUMBER, CATEGORY])).transform(X)[:2].tolist()
    [[1.0, 1.0, 0.0], [2.0, 0.0, 1.0]]
    """

    def __init__(self, columns: np.ndarray, codes: np.ndarray, fills: np.ndarray) -> None:
        self.columns, self.codes, self.fills = columns, codes, fills

    @classmethod
    def fit(cls, domains: Sequence[Any], kinds: np.ndarray | None, most: int | None = None) -> "Design":
        """From samples of each domain, with the `most` often filled numbers. A gap takes its column's median."""
        rng, width = np.random.default_rng(0), domains[0].shape[1]
        domains = [X[draw(X.shape[0], SAMPLED_ROWS, rng)] for X in domains]
        numbers = most_filled(domains, of_kind(kinds, width, NUMBER), most or width)
        fills, levels = np.zeros(len(numbers)), {}
        if not any(map(sparse.issparse, domains)):
            ordered = np.sort(np.vstack([X[:: len(X) // 512 + 1, numbers] for X in domains]), axis=0)
            fills = np.nan_to_num(ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(len(numbers))])
        for X in domains:
            least = max(COMMON * X.shape[0], 2)
            gaps = np.bincount(X.indices, np.isnan(X.data), width) if sparse.issparse(X) else np.isnan(X).sum(axis=0)
            for column in np.intersect1d(np.flatnonzero(gaps >= least), of_kind(kinds, width, NUMBER, CATEGORY)):
                levels[column, np.inf] = 1.0
            for column in of_kind(kinds, width, CATEGORY):
                for code, count in zip(*np.unique(dense(X[:, [column]]), return_counts=True), strict=True):
                    if count >= least and not np.isnan(code):
                        levels[column, code] = max(levels.get((column, code), 0.0), count / X.shape[0])
        flags = np.array(sorted(sorted(levels, key=lambda level: -levels[level])[:MOST_LEVELS])).reshape(-1, 2)
        if not len(numbers) + len(flags):
            flags = np.array([[0, -np.inf]])  # a constant, for rows that hold nothing to learn from
        codes = np.r_[np.full(len(numbers), np.nan), flags[:, 1]]
        return cls(
            np.r_[numbers, flags[:, 0].astype(np.int64)], codes, np.r_[fills, np.isposinf(flags[:, 1])].astype(float)
        )

    @cached_property
    def indicator(self) -> np.ndarray:
        """Which outputs hold only 0 and 1."""
        return ~np.isnan(self.codes)

    def __call__(self, batch: Batch) -> Any:
        return self.transform(batch.X)

    def transform(self, X: Any) -> Any:
        if not sparse.issparse(X):
            return self._filled(X, self.columns, slice(None))
        flagged = self.indicator
        numbers = X[:, self.columns[~flagged]].astype(float)
        numbers.data = np.where(np.isnan(numbers.data), self.fills[~flagged][numbers.indices], numbers.data)
        if not flagged.any():
            return numbers
        used, places = np.unique(self.columns[flagged], return_inverse=True)
        both = sparse.hstack([numbers, sparse.csr_matrix(self._filled(X[:, used], places, flagged))], "csr")
        return both[:, np.argsort(np.argsort(flagged, kind="stable"))]

    def _filled(self, X: Any, columns: np.ndarray, outputs: Any) -> np.ndarray:
        out = np.empty((X.shape[0], len(columns)))
        _fill(dense(X), columns, self.codes[outputs], self.fills[outputs], out)
        return out
