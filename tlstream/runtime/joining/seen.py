"""A Bloom filter of ids. Most rows bring a new one, and then there is no need to search every segment for it."""

import numpy as np
from numba import types, uint64

from tlstream.kernels.compiled import compiled, reads
from tlstream.store.waiting.log import Log
from tlstream.store.waiting.room import WaitingRoom

FEWEST_WORDS = 1 << 16


class SeenIds:
    """Each key sets four bits of one 64-bit word. At two keys a word, about 1 new key in 700 passes for old."""

    def __init__(self, room: WaitingRoom) -> None:
        self.room, self.words, self.count = room, np.zeros(0, np.uint64), 0

    def may_repeat(self, keys: np.ndarray) -> np.ndarray:
        """Take new rows' keys. Return a mask that holds all those that are in the room, or twice among these."""
        if self.count + len(keys) > 2 * len(self.words):
            self._rebuild(len(keys))
        self.count += len(keys)
        seen = _test_and_set(self.words, keys)
        return np.isin(keys, keys[seen]) if 0 < seen.sum() < len(keys) else seen

    def _rebuild(self, coming: int) -> None:
        """Larger, or rid of the keys that have been evicted."""
        held = Log.chain(self.room.all_rows(), self.room.labels)
        self.count = held.rows
        self.words = np.zeros(max(1 << (self.count + coming).bit_length(), FEWEST_WORDS), np.uint64)
        for segment in held.segments:
            _test_and_set(self.words, segment.table()["key"].to_numpy())


@compiled(types.Array(uint64, 1, "C"), reads(uint64))
def _test_and_set(words: np.ndarray, keys: np.ndarray) -> np.ndarray:
    seen = np.empty(len(keys), np.bool_)
    for place, key in enumerate(keys):
        bits = np.uint64(0)
        for shift in range(40, 64, 6):
            bits |= np.uint64(1) << ((key >> np.uint64(shift)) & np.uint64(63))
        word = key & np.uint64(len(words) - 1)
        seen[place] = (words[word] & bits) == bits
        words[word] |= bits
    return seen
