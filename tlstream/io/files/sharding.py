"""Which rows go to which lane, and which into a sample. Both go by a row's ordinal, whatever the format."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tlstream.io.blocks import Span

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio, as in Fibonacci hashing."""

MIN_BLOCK_ROWS, MAX_BLOCK_ROWS, BLOCK_VALUES = 64, 8192, 2**21
"""A block holds up to 16 MiB of doubles, unless that would leave it too few rows to be worth a call."""


def block_rows(width: int) -> int:
    """Rows in a block of a table with `width` values a row. A power of two, so that near widths agree."""
    return min(MAX_BLOCK_ROWS, max(MIN_BLOCK_ROWS, BLOCK_VALUES >> (width - 1).bit_length()))


@dataclass(frozen=True)
class Share:
    """One lane's blocks of one file. `turn` is the lane of the first block, so that small files spread too."""

    rows: int
    lane: int
    lanes: int
    turn: int
    done: list[Span]

    def owns(self, block: int) -> bool:
        return (block + self.turn) % self.lanes == self.lane

    def cuts(self, first: int, count: int) -> Iterator[tuple[int, int, int]]:
        """Cut `count` rows, from ordinal `first` on, where blocks end: (block, start, stop), counted from `first`."""
        for block in range(first // self.rows, -(-(first + count) // self.rows) if count else 0):
            yield block, max(0, block * self.rows - first), min(count, (block + 1) * self.rows - first)

    def unread(self, start: int, stop: int) -> list[Span]:
        """The parts of a span that no earlier run consumed."""
        spans = []
        for low, high in self.done:
            if low >= stop:
                break
            if high > start:
                spans += [(start, low)] if low > start else []
                start = high
        return [*spans, (start, stop)] if start < stop else spans


class EvenSample:
    """The rows whose ordinal times the golden ratio has the smallest fractional part.

    They are spread evenly, so every run of a sorted file that is not tiny shows, but in no period that the data might
    share. The number of rows need not be known beforehand.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.keys = np.empty(0, np.uint64)
        self.ceiling = np.iinfo(np.uint64).max

    def offer(self, first: int, count: int) -> np.ndarray:
        """Which of `count` rows, from ordinal `first` on, may be in the sample. The caller keeps those."""
        keys = np.arange(first, first + count, dtype=np.uint64) * _GOLDEN
        rows = np.flatnonzero(keys <= self.ceiling)
        self.keys = np.append(self.keys, keys[rows])
        return rows

    @property
    def crowded(self) -> bool:
        return len(self.keys) > 2 * self.size

    def thin(self) -> np.ndarray:
        """Which of the rows kept so far stay."""
        if len(self.keys) > self.size:
            self.ceiling = np.partition(self.keys, self.size - 1)[self.size - 1]
        rows = np.flatnonzero(self.keys <= self.ceiling)
        self.keys = self.keys[rows]
        return rows
