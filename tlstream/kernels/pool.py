"""A bounded sample of a stream, in which rare and early classes survive."""

from typing import Any

import numpy as np

from tlstream.kernels.nystroem import stack


def fair_share(counts: np.ndarray, room: int) -> int:
    """The largest cap under which groups of these sizes fit in `room`. Small groups leave their space to the rest.

    >>> fair_share(np.array([1000, 10, 500]), 100)
    45
    """
    ordered = np.sort(counts)
    caps = (room - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
    binding = caps[caps < ordered]
    return max(1, int(binding[0] if len(binding) else ordered[-1]))


def ranks(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's place within its group, from 0 for the least key."""
    order = np.lexsort((keys, groups))
    places = np.empty(len(keys), int)
    places[order] = np.arange(len(keys)) - np.searchsorted(groups[order], groups[order])
    return places


def least(groups: np.ndarray, keys: np.ndarray, cap: int) -> np.ndarray:
    """The sorted positions of the `cap` least keys of each group. Groups are numbered from 0.

    >>> least(np.array([0, 0, 0, 1]), np.array([0.5, 0.9, 0.1, 0.7]), 2).tolist()
    [0, 2, 3]
    """
    kept = np.ones(len(keys), bool)
    for group in np.flatnonzero(np.bincount(groups) > cap):
        rows = np.flatnonzero(groups == group)
        kept[rows[np.argpartition(keys[rows], cap)[cap:]]] = False
    return np.flatnonzero(kept)


class Pool:
    """The rows with the least random keys in each class: a uniform sample of each, whatever the order of arrival.

    Classes share `size` equally, and `weights` gives them their true shares back. Without `by_class`, all is one.

    >>> pool, y = Pool(10, by_class=True), np.repeat(["rare", "common"], [2, 998])
    >>> pool.add(np.zeros((1000, 1)), y, np.random.default_rng(0).random(1000))
    >>> int(np.sum(pool.y == "rare")), round(float(np.average(pool.y == "rare", weights=pool.weights)), 3)
    (2, 0.002)
    """

    def __init__(self, size: int, by_class: bool) -> None:
        self.size, self.by_class = size, by_class
        self.X: Any = None
        self.y, self.keys, self.sample_weight = np.empty(0), np.empty(0), np.empty(0)
        self.counts: dict[Any, int] = {}

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def rows(self) -> int:
        return sum(self.counts.values())

    @property
    def weights(self) -> np.ndarray:
        """How much of the stream's weight each row stands for, scaled to a mean of 1."""
        groups, codes, kept = np.unique(self._groups(self.y), return_inverse=True, return_counts=True)
        weights = (np.array([self.counts[group] for group in groups.tolist()]) / kept)[codes] * self.sample_weight
        return weights / weights.mean()

    def add(self, X: Any, y: np.ndarray, keys: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        groups, counts = np.unique(self._groups(y), return_counts=True)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self._admit(X, y, keys, weights, dict(zip(groups.tolist(), counts.tolist(), strict=True)))

    def merge(self, other: "Pool") -> None:
        if len(other):
            self._admit(other.X, other.y, other.keys, other.sample_weight, other.counts)

    def smaller(self, size: int) -> "Pool":
        pool = Pool(min(size, self.size), self.by_class)
        pool.merge(self)
        return pool

    def _groups(self, y: np.ndarray) -> np.ndarray:
        return y if self.by_class else np.zeros(len(y), int)

    def _admit(self, X: Any, y: np.ndarray, keys: np.ndarray, weights: np.ndarray, counts: dict[Any, int]) -> None:
        self.counts = self.counts | {group: self.counts.get(group, 0) + count for group, count in counts.items()}
        held = len(self)
        if held:
            y, keys, weights = map(np.concatenate, ((self.y, y), (self.keys, keys), (self.sample_weight, weights)))
        cap = fair_share(np.array(list(self.counts.values())), self.size)
        kept = least(np.unique(y, return_inverse=True)[1] if self.by_class else np.zeros(len(y), int), keys, cap)
        if kept[-1] >= held:
            arrivals = X[kept[kept >= held] - held]
            self.X = stack([self.X[kept[kept < held]], arrivals]) if held else arrivals
        elif len(kept) < held:
            self.X = self.X[kept]
        self.y, self.keys, self.sample_weight = y[kept], keys[kept], weights[kept]
