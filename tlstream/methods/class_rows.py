"""What `TLMPM` remembers of one domain: each class's exact weight and mean, and a bounded sample of its rows."""

from typing import Any

import numpy as np

from tlstream.kernels.pool import Pool, fair_share

KEPT = 512  # rows of each class: twice the default number of landmarks


class ClassRows:
    """For each class: its total weight in `counts`, its mean in `means`, and a uniform sample in `pools`."""

    def __init__(self) -> None:
        self.seen = 0
        self.counts: dict[Any, float] = {}
        self.means: dict[Any, np.ndarray] = {}
        self.pools: dict[Any, Pool] = {}

    def add(self, X: Any, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Weights must be positive."""
        self.seen += len(y)
        for label in np.unique(y).tolist():
            rows, shares = X[y == label], weights[y == label]
            before, added = self.counts.get(label, 0.0), float(shares.sum())
            self.counts[label] = before + added
            self.means[label] = (before * self.means.get(label, 0.0) + shares @ rows) / (before + added)
            pool = self.pools.setdefault(label, Pool(KEPT, by_class=False))
            pool.add(rows, np.zeros(len(shares)), rng.random(len(shares)), shares)

    def sample(self, most: int | None = None) -> list[tuple[Any, Any, np.ndarray]]:
        """(class, rows, weights) for each class, with weights that add up to the class's.

        With `most`, classes are cut to one size, the largest that keeps the total within it, but never under 1.
        """
        sizes = np.array([len(pool) for pool in self.pools.values()])
        size = fair_share(sizes, most) if most is not None and len(sizes) else None
        found = []
        for label, pool in self.pools.items():
            chosen = np.argsort(pool.keys)[:size]
            weights = pool.sample_weight[chosen]
            found.append((label, pool.X[chosen], weights * self.counts[label] / weights.sum()))
        return found
