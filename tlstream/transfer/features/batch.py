"""Rows, and the columns computed from them. Each set of columns is computed once, and only if someone asks for it."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numba import types
from scipy import sparse

from tlstream.kernels.compiled import compiled, reads

CHUNK = 1024  # rows whose columns fit in the CPU's second cache
_UNWEIGHTED = np.empty((0, 0))


class Basis(Protocol):
    """A function of rows whose result can be multiplied by a matrix."""

    def __call__(self, batch: "Batch") -> Any: ...


class Batch:
    """Encoded rows `X`. `batch[basis]` is that basis's columns.

    `site_moments` describes the sites that the rows may be from; it is None for a source's rows.
    """

    def __init__(self, X: Any, site_moments: Any = None) -> None:
        self.X, self.site_moments = X, site_moments
        self._computed: dict[Basis, Any] = {}

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, basis: Basis) -> Any:
        if basis not in self._computed:
            self._computed[basis] = basis(self)
        return self._computed[basis]

    def take(self, rows: np.ndarray) -> "Batch":
        """Some of the rows, given as sorted positions."""
        return self if len(rows) == len(self) else Batch(self.X[rows], self.site_moments)

    def in_chunks(self, compute: Callable[["Batch"], np.ndarray]) -> np.ndarray:
        """`compute` on a few rows at a time, so that their columns stay in the CPU's cache."""
        if len(self) <= CHUNK:
            return compute(self)
        starts = range(0, len(self), CHUNK)
        return np.concatenate([compute(Batch(self.X[at : at + CHUNK], self.site_moments)) for at in starts])


@compiled(reads(types.int32, 2), reads(types.float64, 2), reads(types.float64, 2), types.float64[:, ::1])
def _gather(places: np.ndarray, weights: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    weighted = len(weights) > 0
    for row in range(len(places)):
        line = out[row]
        if len(line) == 1 and not weighted:
            total = 0.0
            for place in places[row]:
                total += matrix[place, 0]
            line[0] = total
            continue
        for entry in range(places.shape[1]):
            taken, weight = matrix[places[row, entry]], weights[row, entry] if weighted else 1.0
            for column in range(len(line)):
                line[column] += weight * taken[column]


class Gather:
    """A sparse matrix with equally many entries in each row: `weights`, or else ones, at `places`.

    >>> Gather(np.array([[0, 2]]), 3) @ np.array([[1.0], [10.0], [100.0]])
    array([[101.]])
    """

    def __init__(self, places: np.ndarray, width: int, weights: np.ndarray | None = None) -> None:
        self.places, self.width = np.ascontiguousarray(places, np.int32), width
        self.weights = _UNWEIGHTED if weights is None else np.ascontiguousarray(weights)

    def __matmul__(self, matrix: np.ndarray) -> np.ndarray:
        out = np.zeros((len(self.places), matrix.shape[1]))
        _gather(self.places, self.weights, np.ascontiguousarray(matrix, float), out)
        return out

    def tocsr(self) -> sparse.csr_array:
        rows, each = self.places.shape
        values = self.weights.ravel() if self.weights.size else np.ones(rows * each)
        starts = np.arange(rows + 1, dtype=np.int32) * each
        return sparse.csr_array((values, self.places.ravel(), starts), (rows, self.width), copy=True)
