"""The 64-bit hashes by which labels find their rows. They are stored, so none of this may ever change."""

from typing import Any

import numpy as np
import pyarrow as pa
from numba import uint8, uint64
from numba.extending import register_jitable
from scipy import sparse

from tlstream.kernels.compiled import INDEX, compiled, reads


def keys_of(ids: pa.Array) -> np.ndarray:
    """FNV-1a of each id's text, stirred by SplitMix64's finaliser."""
    text = ids.cast(pa.large_string())
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return _hash_text(np.frombuffer(data or b"", np.uint8), bounds)


def fingerprints(keys: np.ndarray, X: Any) -> np.ndarray:
    """A hash of each row's key and features together. Every gap is alike, and so are 0 and -0."""
    if sparse.issparse(X):
        X = X.sorted_indices()
        X.eliminate_zeros()
        values, bounds = np.column_stack([X.indices, X.data]), 2 * X.indptr.astype(np.int64)
    else:
        values, bounds = X, np.arange(len(keys) + 1) * X.shape[1]
    return _hash_numbers(keys, np.ascontiguousarray(values, np.float64).ravel().view(np.uint64), bounds)


@register_jitable
def _stirred(key: np.uint64) -> np.uint64:
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@compiled(reads(uint8), INDEX)
def _hash_text(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for byte in data[bounds[row] : bounds[row + 1]]:
            key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        keys[row] = _stirred(key)
    return keys


@compiled(reads(uint64), reads(uint64), INDEX)
def _hash_numbers(keys: np.ndarray, bits: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    unsigned, infinity = np.uint64(0x7FFFFFFFFFFFFFFF), np.uint64(0x7FF0000000000000)
    hashes = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        # Each number is stirred with its place and then summed, so that one need not wait for the one before.
        total, place = np.uint64(0), keys[row]
        for number in bits[bounds[row] : bounds[row + 1]]:
            size = number & unsigned
            place += np.uint64(0x9E3779B97F4A7C15)
            total += _stirred(place ^ (unsigned if size > infinity else number if size else size))
        hashes[row] = _stirred(total ^ keys[row])
    return hashes
