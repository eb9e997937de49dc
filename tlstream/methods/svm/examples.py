"""Labelled rows on their way through a learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import int64, uint64

from tlstream.kernels.compiled import compiled, reads
from tlstream.kernels.rows import Rows


class Examples:
    """Rows with class numbers and stream positions, and three tallies each. Never changed in place.

    `arrived` is the weight that came by the stream, `promised` the weight that `prime` announced, and `copies` the
    number of identical rows that were merged. A row weighs the larger of the first two, so a primed row counts
    once whether or not it has come again.
    """

    def __init__(self, rows: Rows, labels: np.ndarray, positions: np.ndarray, tallies: np.ndarray) -> None:
        self.rows, self.labels, self.positions, self.tallies = rows, labels, positions, tallies

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def weights(self) -> np.ndarray:
        return np.maximum(self.tallies[0], self.tallies[1])

    @property
    def copies(self) -> np.ndarray:
        return np.maximum(self.tallies[2], 1)

    @classmethod
    def empty(cls, width: int) -> "Examples":
        nothing = np.empty(0, np.int64)
        return cls(Rows.of(np.empty((0, width)), np.zeros(width)), nothing, nothing, np.empty((3, 0)))

    @classmethod
    def stack(cls, many: Sequence["Examples"]) -> "Examples":
        if len(many) == 1:
            return many[0]
        return cls(
            Rows.stack([part.rows for part in many]),
            np.concatenate([part.labels for part in many]),
            np.concatenate([part.positions for part in many]),
            np.concatenate([part.tallies for part in many], axis=1),
        )

    def take(self, chosen: np.ndarray) -> "Examples":
        return Examples(
            self.rows.take(chosen), self.labels[chosen], self.positions[chosen], self.tallies.take(chosen, 1)
        )

    def scaled(self, factors: np.ndarray | float) -> "Examples":
        tallies = self.tallies.copy()
        tallies[:2] *= factors
        return Examples(self.rows, self.labels, self.positions, tallies)

    def renumbered(self, numbers: np.ndarray) -> "Examples":
        return Examples(self.rows, numbers[self.labels], self.positions, self.tallies)

    def distinct(self) -> tuple["Examples", np.ndarray, np.ndarray]:
        """Merge identical rows of a class into the first of them. Also say where those were and where all went."""
        homes, firsts = np.empty((2, len(self)), np.int64)
        table = np.full(2 ** (2 * len(self)).bit_length(), -1)
        firsts = firsts[: _group(self.rows.keys(self.labels), table, homes, firsts)]
        if len(firsts) == len(self):
            return self, firsts, homes
        tallies = np.zeros((3, len(firsts)))
        tallies[0], tallies[2] = np.bincount(homes, self.tallies[0]), np.bincount(homes, self.tallies[2])
        # Shards are primed with the same rows, which must not add up when the shards merge.
        np.maximum.at(tallies[1], homes, self.tallies[1])
        return Examples(self.rows.take(firsts), self.labels[firsts], self.positions[firsts], tallies), firsts, homes


@compiled(reads(uint64), int64[::1], int64[::1], int64[::1])
def _group(keys: np.ndarray, table: np.ndarray, homes: np.ndarray, firsts: np.ndarray) -> int:
    """Number the distinct keys in order of appearance, in a hash table. Sorting them is several times slower."""
    groups, mask = 0, len(table) - 1
    for i in range(len(keys)):
        slot = int64(keys[i]) & mask
        while table[slot] >= 0 and keys[firsts[table[slot]]] != keys[i]:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], firsts[groups] = groups, i
            groups += 1
        homes[i] = table[slot]
    return groups


class Batch:
    """The caller's rows, converted only a subset at a time, so that a fit never copies its whole input."""

    def __init__(
        self, X: Any, origin: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, first: int, primed: bool
    ) -> None:
        self.X, self.origin, self.first, self.primed, self.weights = X, origin, first, primed, weights
        self.counted = None if weights is None or weights.all() else np.flatnonzero(weights)
        self.labels = labels if self.counted is None else labels[self.counted]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, chosen: np.ndarray) -> Examples:
        rows = chosen if self.counted is None else self.counted[chosen]
        tallies = np.zeros((3, len(rows)))
        tallies[int(self.primed)] = 1.0 if self.weights is None else self.weights[rows]
        tallies[2] = not self.primed
        positions = np.full(len(rows), -1) if self.primed else rows + self.first
        return Examples(Rows.of(self.X, self.origin, rows), self.labels[chosen], positions, tallies)
