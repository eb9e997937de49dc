"""The matrix G of a dual problem, of which the solver asks for blocks and products."""

import numpy as np

from tlstream.kernels.basis import FAR
from tlstream.kernels.kernel import Kernel, spread_over
from tlstream.kernels.lanes import TAG_MASK, aligned_matrix, padded
from tlstream.kernels.panels import NARROW, NO_PANELS, kept_norms, kept_panels
from tlstream.kernels.rows import Rows
from tlstream.kernels.tiles import LOG2E
from tlstream.methods.svm.smo import Matrix

# The matrix of a block this large fits in a second-level cache.
BLOCK = 512
# Where kernel values are cheap (RBF, on narrow rows), a larger block saves passes over MANY_ROWS or more.
LARGE_BLOCK, MANY_ROWS = 768, 2048
# A problem of up to this many such rows is one block, whose rows are computed if and when the solver comes to them.
LAZY_WHOLE = 1536
# Active rows stay laid out between passes if this share of their values is not zero, and they fit in the last cache.
# Otherwise filling their panels again is quicker than reading them back.
KEPT_DENSITY, KEPT_VALUES = 0.4, 2_000_000
# Rows that are transposed at a time, because a transposed copy of a whole matrix misses the cache at every value.
STRIP = 64


class Gram:
    """G = K over some of `rows`, evaluated on demand."""

    def __init__(self, kernel: Kernel, rows: Rows, threads: int = 1) -> None:
        self.kernel, self.rows, self.threads = kernel, rows, threads
        self.lazy = kernel.name == "rbf" and rows.width <= NARROW

    def is_one_block(self, rows: int, complete: bool) -> bool:
        """Whether so many rows are solved in one block. `complete` says that they are all of their problem's."""
        return rows <= (LAZY_WHOLE if self.lazy else BLOCK)

    def block_size(self, rows: int) -> int:
        return LARGE_BLOCK if self.lazy and rows >= MANY_ROWS else BLOCK

    def matrix(self, chosen: np.ndarray, whole: bool) -> Matrix:
        """`block` for the solver. Of a large `whole` problem, it computes just the rows that it comes to."""
        source = self.rows.parts, chosen
        if whole and self.lazy and len(chosen) > BLOCK:
            panels = self.kernel.pack(self.rows, chosen)
            if kept_norms(panels).max() * self.kernel.gamma * LOG2E <= FAR:
                G = aligned_matrix(len(chosen), padded(len(chosen)))
                return G, np.append(np.full(len(chosen), -1), 0), self.kernel.gamma, panels, *source
        return self.block(chosen), np.arange(len(chosen) + 1), 0.0, NO_PANELS, *source

    def block(self, chosen: np.ndarray) -> np.ndarray:
        """G[chosen, chosen], with spare columns."""
        return self.kernel.values(self.rows, chosen, self.rows, chosen, self.threads)

    def room(self, rows: int) -> np.ndarray:
        """The `kept` of calls to `times` that all ask about the same `rows`, if it is worth having."""
        width = self.rows.width
        dense = len(self.rows.parts[2]) >= KEPT_DENSITY * width * len(self.rows)
        return kept_panels(rows, width) if dense and rows * width <= KEPT_VALUES else NO_PANELS

    def times(
        self, asked: np.ndarray, used: np.ndarray, weights: np.ndarray, kept: np.ndarray = NO_PANELS
    ) -> np.ndarray:
        """G[asked, used] @ weights."""
        coef = spread_over(np.zeros(len(used), np.int32), weights)
        sums = self.kernel.sums(self.rows, asked, self.rows, used, coef, 1, self.threads, kept)
        return sums[0, : len(asked)]


class TaskGram(Gram):
    """G[i, j] = (shared + [tasks[i] == tasks[j]]) K[i, j]."""

    def __init__(self, kernel: Kernel, rows: Rows, tasks: np.ndarray, shared: float) -> None:
        super().__init__(kernel, rows)
        self.tasks, self.shared = np.unique(tasks, return_inverse=True)[1], shared
        self.lazy = False

    def block(self, chosen: np.ndarray) -> np.ndarray:
        G, tasks = super().block(chosen), self.tasks[chosen]
        G[:, : len(chosen)] *= np.float32(self.shared) + (tasks[:, None] == tasks)
        return G

    def times(
        self, asked: np.ndarray, used: np.ndarray, weights: np.ndarray, kept: np.ndarray = NO_PANELS
    ) -> np.ndarray:
        coef = spread_over(self.tasks[used], weights)
        sums = self.kernel.sums(self.rows, asked, self.rows, used, coef, self.tasks.max() + 1, kept=kept)
        by_task = sums[:, : len(asked)]
        return self.shared * by_task.sum(axis=0, dtype=np.float64) + by_task[self.tasks[asked], np.arange(len(asked))]


class ClassGram(Gram):
    """For many classes of long rows, whose kernel values cost more to compute again than to copy.

    A pair of classes is one block. The values within a class are computed once, and serve all of its pairs.
    """

    # With fewer classes little is shared, shorter rows are quicker to compute than to copy, and more would pass 128 MB.
    FEWEST_CLASSES, SHORTEST_ROWS, MOST_VALUES = 4, 64, 32_000_000

    def __init__(self, kernel: Kernel, rows: Rows, labels: np.ndarray, threads: int) -> None:
        super().__init__(kernel, rows, threads)
        self.labels, self.counts = labels, np.bincount(labels)
        self.lazy = False
        self.within: dict[int, np.ndarray] = {}

    def pays(self) -> bool:
        many = np.count_nonzero(self.counts) >= self.FEWEST_CLASSES
        long = len(self.rows.parts[2]) >= self.SHORTEST_ROWS * len(self.rows)
        return bool(many and long and self.counts @ self.counts <= self.MOST_VALUES)

    def is_one_block(self, rows: int, complete: bool) -> bool:
        return rows <= (TAG_MASK + 1 if complete else BLOCK)

    def block(self, chosen: np.ndarray) -> np.ndarray:
        """A block larger than `BLOCK` is a whole pair: the rows of one class in order, and then those of the other."""
        if len(chosen) <= BLOCK:
            return super().block(chosen)
        size, cut = len(chosen), self.counts[self.labels[chosen[0]]]
        G = aligned_matrix(size, padded(size))
        G[:cut, :cut], G[cut:, cut:size], G[:, size:] = self._within(chosen[:cut]), self._within(chosen[cut:]), 0
        between = self._values(chosen[:cut], chosen[cut:])
        G[:cut, cut:size] = between
        for start in range(0, cut, STRIP):
            strip = between[start : start + STRIP]
            G[cut:, start : start + len(strip)] = strip.T
        return G

    def _within(self, members: np.ndarray) -> np.ndarray:
        label = self.labels[members[0]]
        if label not in self.within:
            self.within[label] = self._values(members, members)
        return self.within[label]

    def _values(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        return self.kernel.values(self.rows, across, self.rows, down, self.threads)[:, : len(across)]
