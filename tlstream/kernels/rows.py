"""Rows as the kernels read them: float32, measured from an origin among the data, with the zeros left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import float32, float64, int32, int64, uint64
from scipy import sparse

from tlstream.kernels.compiled import CSR, INDEX, compiled, reads
from tlstream.kernels.lanes import AHEAD, CACHE_LINE, prefetch
from tlstream.kernels.panels import Parts, prefetch_row

# The first columns of a dense row, which are prefetched. The processor follows a longer row by itself.
PREFETCHED = 256
_OUT = (int64[::1], int32[::1], float32[::1])


def _shift(
    X: np.ndarray, chosen: np.ndarray, origin: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    filled = uint64(0)
    for i in range(len(chosen)):
        row, coming = X[chosen[i]], chosen[min(i + AHEAD, len(chosen) - 1)] * X.shape[1]
        for at in range(0, min(X.shape[1], PREFETCHED), CACHE_LINE // X.itemsize):
            prefetch(X, coming + at)
        for column in range(len(row)):
            value = float32(row[column] - origin[column])
            columns[filled], values[filled] = column, value
            filled += uint64(value != 0)
        starts[i + 1] = filled


_SHIFT = {
    np.dtype(kind.name): compiled(reads(kind, 2), INDEX, reads(kind), *_OUT)(_shift) for kind in (float32, float64)
}


@compiled(CSR, INDEX, *_OUT)
def _gather(rows: Parts, chosen: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    filled = uint64(0)
    for i in range(len(chosen)):
        prefetch_row(rows, chosen[min(i + AHEAD, len(chosen) - 1)])
        for entry in range(uint64(rows[0][chosen[i]]), uint64(rows[0][chosen[i] + 1])):
            columns[filled], values[filled] = rows[1][entry], rows[2][entry]
            filled += uint64(1)
        starts[i + 1] = filled


@compiled(INDEX, reads(int32), reads(int32), INDEX, uint64[::1])
def _hash(starts: np.ndarray, columns: np.ndarray, bits: np.ndarray, salts: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        key = uint64(salts[i] + 1) * uint64(0x9E3779B97F4A7C15)
        for entry in range(uint64(starts[i]), uint64(starts[i + 1])):
            key = (key ^ uint64((columns[entry] << 32) + bits[entry])) * uint64(0xBF58476D1CE4E5B9)
            key ^= key >> uint64(32)
        keys[i] = key


def as_matrix(X: Any) -> Any:
    """`X` as CSR or as a contiguous float array, copied only if it is neither."""
    if sparse.issparse(X):
        return X.tocsr()
    X = np.asarray(X)
    return np.ascontiguousarray(X, X.dtype if X.dtype in _SHIFT else np.float64)


def middle(X: Any) -> np.ndarray:
    """A median of each column, from at most 127 rows. Stored models round their answers by it, so it is not tunable.

    Measured from it, values near 1e9 fit in float32, and a column that mostly holds one value becomes mostly zero.
    """
    sample, origin = X[:: X.shape[0] // 128 + 1], np.zeros(X.shape[1])
    columns: Any = slice(None)
    if sparse.issparse(X):
        columns, counts = np.unique(sample.indices, return_counts=True)
        columns = columns[2 * counts > sample.shape[0]]
        sample = sample[:, columns].toarray()
    if len(sample):
        origin[columns] = np.sort(sample, axis=0)[len(sample) // 2]
    return origin


class Rows:
    """A CSR matrix without scipy's checks, which cost more than the arithmetic on a small block."""

    def __init__(self, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> None:
        self.parts, self.width = (starts, columns, values), width

    def __len__(self) -> int:
        return len(self.parts[0]) - 1

    @classmethod
    def of(cls, X: Any, origin: np.ndarray, chosen: np.ndarray | None = None) -> "Rows":
        """X[chosen] − origin, for `X` from `as_matrix`."""
        if sparse.issparse(X):
            X = _moved(sparse.csr_array(X if chosen is None else X[chosen], dtype=np.float64, copy=True), -origin)
            X.sum_duplicates()
            X.eliminate_zeros()
            return cls(X.indptr.astype(np.int64), X.indices.astype(np.int32), X.data.astype(np.float32), X.shape[1])
        chosen = np.arange(len(X)) if chosen is None else chosen
        near = origin.astype(X.dtype)
        if X.dtype == np.float32 and not np.array_equal(near, origin):
            return cls.of(X[chosen].astype(np.float64), origin)
        starts, columns, values = _room(len(chosen), len(chosen) * X.shape[1])
        _SHIFT[X.dtype](X, chosen, near, starts, columns, values)
        return cls(starts, columns[: starts[-1]], values[: starts[-1]], X.shape[1])

    @classmethod
    def stack(cls, many: Sequence["Rows"]) -> "Rows":
        starts, columns, values = zip(*(rows.parts for rows in many), strict=True)
        ends, filled = [starts[0][:1]], 0
        for part in starts:
            ends.append(part[1:] + filled)
            filled += part[-1]
        return cls(np.concatenate(ends), np.concatenate(columns), np.concatenate(values), many[0].width)

    def take(self, chosen: np.ndarray) -> "Rows":
        starts = self.parts[0]
        parts = _room(len(chosen), (starts[1:][chosen] - starts[chosen]).sum())
        _gather(self.parts, chosen, *parts)
        return Rows(*parts, self.width)

    def keys(self, salts: np.ndarray) -> np.ndarray:
        """A 64-bit hash of each row and its salt."""
        starts, columns, values = self.parts
        keys = np.empty(len(self), np.uint64)
        _hash(starts, columns, values.view(np.int32), salts, keys)
        return keys

    def matrix(self, origin: np.ndarray) -> sparse.csr_array:
        """The rows in their own coordinates again."""
        starts, columns, values = self.parts
        return _moved(sparse.csr_array((values, columns, starts), (len(self), self.width), np.float64, True), origin)


def _moved(X: sparse.csr_array, by: np.ndarray) -> sparse.csr_array:
    return X + sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(by[None]) if by.any() else X


def _room(rows: int, entries: int) -> Parts:
    return np.zeros(rows + 1, np.int64), np.empty(entries, np.int32), np.empty(entries, np.float32)
