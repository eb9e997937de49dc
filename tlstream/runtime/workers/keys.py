"""The 64-bit keys by which labels find their rows."""

import numpy as np
import pyarrow as pa
from numba import uint8

from tlstream.kernels.compiled import INDEX, compiled, reads


def keys_of(ids: pa.Array) -> np.ndarray:
    """FNV-1a of each id's text, stirred by SplitMix64's finaliser. Keys are stored, so this must never change."""
    text = ids.cast(pa.large_string())
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return _hash(np.frombuffer(data or b"", np.uint8), bounds)


@compiled(reads(uint8), INDEX)
def _hash(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for byte in data[bounds[row] : bounds[row + 1]]:
            key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        keys[row] = key ^ (key >> np.uint64(31))
    return keys
