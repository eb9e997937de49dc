"""Labelled rows on their way through a learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlstream.kernels.rows import Rows
from tlstream.state import stored


@stored("Examples")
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

    def scaled(self, factors: np.ndarray) -> "Examples":
        tallies = self.tallies.copy()
        tallies[:2] *= factors
        return Examples(self.rows, self.labels, self.positions, tallies)

    def renumbered(self, numbers: np.ndarray) -> "Examples":
        return Examples(self.rows, numbers[self.labels], self.positions, self.tallies)

    def distinct(self) -> tuple["Examples", np.ndarray]:
        """Merge identical rows of a class into the first of them; return the result and where those first rows were."""
        keys = self.rows.keys(self.labels)
        order = np.argsort(keys)
        keys = keys[order]
        groups = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
        if len(groups) >= len(self):
            return self, np.arange(len(self))
        firsts = np.minimum.reduceat(order, groups)
        tallies = self.tallies.take(order, 1)
        totals = np.add.reduceat(tallies, groups, axis=1)
        # Shards are primed with the same rows, which must not add up when the shards merge.
        totals[1] = np.maximum.reduceat(tallies[1], groups)
        return Examples(self.rows.take(firsts), self.labels[firsts], self.positions[firsts], totals), firsts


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
