"""The matrix G of a dual problem, of which the solver asks for blocks and products."""

import numpy as np

from tlstream.kernels.kernel import Kernel, spread_over
from tlstream.kernels.lanes import TAG_MASK, padded
from tlstream.kernels.rows import Rows

# The matrix of a block this large fits in a second-level cache.
BLOCK = 512


class Gram:
    """G = K over some of `rows`, evaluated on demand."""

    whole = BLOCK
    """A problem of up to this many rows is solved as one block."""

    def __init__(self, kernel: Kernel, rows: Rows, threads: int = 1) -> None:
        self.kernel, self.rows, self.threads = kernel, rows, threads

    def block(self, chosen: np.ndarray) -> np.ndarray:
        """G[chosen, chosen], with spare columns."""
        return self.kernel.values(self.rows, chosen, self.rows, chosen)

    def times(self, asked: np.ndarray, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """G[asked, used] @ weights."""
        coef = spread_over(np.zeros(len(used), np.int32), weights)
        return self.kernel.sums(self.rows, asked, self.rows, used, coef, 1, self.threads)[0, : len(asked)]


class TaskGram(Gram):
    """G[i, j] = (shared + [tasks[i] == tasks[j]]) K[i, j]."""

    def __init__(self, kernel: Kernel, rows: Rows, tasks: np.ndarray, shared: float) -> None:
        super().__init__(kernel, rows)
        self.tasks, self.shared = np.unique(tasks, return_inverse=True)[1], shared

    def block(self, chosen: np.ndarray) -> np.ndarray:
        G, tasks = super().block(chosen), self.tasks[chosen]
        G[:, : len(chosen)] *= np.float32(self.shared) + (tasks[:, None] == tasks)
        return G

    def times(self, asked: np.ndarray, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
        coef = spread_over(self.tasks[used], weights)
        by_task = self.kernel.sums(self.rows, asked, self.rows, used, coef, self.tasks.max() + 1)[:, : len(asked)]
        return self.shared * by_task.sum(axis=0, dtype=np.float64) + by_task[self.tasks[asked], np.arange(len(asked))]


class ClassGram(Gram):
    """For many classes of long rows, whose kernel values cost more to compute again than to copy.

    A pair of classes is one block. The values within a class are computed once, and serve all of its pairs.
    """

    whole = TAG_MASK + 1
    FEWEST_CLASSES, SHORTEST_ROWS, MOST_VALUES = 4, 64, 32_000_000

    def __init__(self, kernel: Kernel, rows: Rows, labels: np.ndarray, threads: int) -> None:
        super().__init__(kernel, rows, threads)
        self.labels, self.counts = labels, np.bincount(labels)
        self.within: dict[int, np.ndarray] = {}

    def pays(self) -> bool:
        many = np.count_nonzero(self.counts) >= self.FEWEST_CLASSES
        long = len(self.rows.parts[2]) >= self.SHORTEST_ROWS * len(self.rows)
        return bool(many and long and self.counts @ self.counts <= self.MOST_VALUES)

    def block(self, chosen: np.ndarray) -> np.ndarray:
        """A block larger than `BLOCK` is a whole pair: the rows of one class in order, and then those of the other."""
        if len(chosen) <= BLOCK:
            return super().block(chosen)
        size, cut = len(chosen), self.counts[self.labels[chosen[0]]]
        G = np.empty((size, padded(size)), np.float32)
        G[:cut, :cut], G[cut:, cut:size], G[:, size:] = self._within(chosen[:cut]), self._within(chosen[cut:]), 0
        between = self._values(chosen[:cut], chosen[cut:])
        G[:cut, cut:size] = between
        for start in range(0, cut, 64):
            # A strip at a time, because a transposed copy of the whole misses the cache at every value.
            strip = between[start : start + 64]
            G[cut:, start : start + len(strip)] = strip.T
        return G

    def _within(self, members: np.ndarray) -> np.ndarray:
        label = self.labels[members[0]]
        if label not in self.within:
            self.within[label] = self._values(members, members)
        return self.within[label]

    def _values(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        return self.kernel.values(self.rows, across, self.rows, down, self.threads)[:, : len(across)]
