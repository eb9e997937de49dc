"""What `TLMPM` remembers of one domain: each class's exact weight and mean, and a bounded sample of its rows."""

from typing import Any

import numpy as np

from tlstream.kernels.nystroem import stack
from tlstream.state import stored

KEPT = 512  # rows of each class


@stored("ClassRows")
class ClassRows:
    """Every row draws a random key, and a class keeps the rows with the least keys: a uniform sample at all times."""

    def __init__(self) -> None:
        self.seen = 0
        self.counts: dict[Any, float] = {}
        self.means: dict[Any, np.ndarray] = {}
        self.kept: dict[Any, tuple[Any, np.ndarray, np.ndarray]] = {}  # rows, weights, keys; in order of key

    def add(self, X: Any, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Weights must be positive."""
        self.seen += len(y)
        for label in np.unique(y).tolist():
            rows, shares = X[y == label], weights[y == label]
            before, added = self.counts.get(label, 0.0), float(shares.sum())
            self.counts[label] = before + added
            self.means[label] = (before * self.means.get(label, 0.0) + shares @ rows) / (before + added)
            keys = rng.random(len(shares))
            if label in self.kept:
                old = self.kept[label]
                rows, shares, keys = stack([old[0], rows]), np.append(old[1], shares), np.append(old[2], keys)
            order = np.argsort(keys)[:KEPT]
            self.kept[label] = rows[order], shares[order], keys[order]

    def sample(self, most: int | None = None) -> list[tuple[Any, Any, np.ndarray]]:
        """(class, rows, weights) for each class, with weights that add up to the class's.

        With `most`, classes are cut to one size, the largest that keeps the total within it, but never under 1.
        """
        sizes = np.array([len(keys) for _, _, keys in self.kept.values()], int)
        totals = np.minimum(sizes, np.arange(1, KEPT + 1)[:, None]).sum(axis=1)
        size = KEPT if most is None else max(1, int(np.searchsorted(totals, most, side="right")))
        return [
            (label, rows[:size], weights[:size] * self.counts[label] / weights[:size].sum())
            for label, (rows, weights, _) in self.kept.items()
        ]
