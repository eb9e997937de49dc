"""One SVM for each pair of classes, over one shared pool of rows."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from tlstream.kernels.kernel import Kernel, weighted_rows
from tlstream.kernels.lanes import LANES
from tlstream.kernels.panels import Parts
from tlstream.kernels.rows import Rows
from tlstream.methods.svm.examples import Examples
from tlstream.methods.svm.gram import ClassGram, Gram
from tlstream.methods.svm.pairs import lower_to_worst, solve_pairs
from tlstream.methods.svm.solver import balance, optimise

# The bias of a class against itself, or against a class that has no rows yet: a win that no kernel sum overturns.
CERTAIN_WIN = 1e9
# For a few rows at a time, as a server sends them, the support vectors are kept packed if that takes little room, and
# they and the pairs are many. Their coefficients are dense up to DENSE_PAIRS pairs.
FEW_ROWS, MANY_VECTORS, PACKED_VALUES, DENSE_PAIRS = 16, 512, 4_000_000, 10
# With many classes, the kernel matrix of a pool this small (4 MB) serves all pairs.
MANY_CLASSES, ONE_MATRIX_ROWS = 6, 1024
# Rows are scored in halves while their pairwise values would pass this many.
MOST_PAIRWISE = 8_000_000
Pair = tuple[int, int, slice]


class Machines:
    """For pool row i of class a and a rival class b, `alpha[b, i]` is its dual variable in the pair's SVM.

    That SVM's decision value in favour of a is `sums[b, i] + bias[b, a]`; the sums are kept up to date so that a
    solve can start where the last one ended. Arrays are replaced, never changed, so a shallow copy is independent.
    """

    def __init__(self, kernel: Kernel, C: float, width: int) -> None:
        self.kernel, self.C, self.pool = kernel, C, Examples.empty(width)
        self.alpha, self.sums, self.bias = np.zeros((3, 0, 0))
        self.present = np.zeros(0, bool)

    @property
    def support(self) -> np.ndarray:
        return np.logical_or.reduce(self.alpha != 0)

    def renumber(self, numbers: np.ndarray, classes: int) -> None:
        """Make room for more classes: class c becomes `numbers[c]`."""
        alpha, sums = np.zeros((2, classes, len(self.pool)))
        bias, present = np.zeros((classes, classes)), np.zeros(classes, bool)
        alpha[numbers], sums[numbers], present[numbers] = self.alpha, self.sums, self.present
        bias[numbers[:, None], numbers] = self.bias
        self._set(self.pool.renumbered(numbers), alpha, sums)
        self.bias, self.present = bias, present
        self.enter(present)

    def enter(self, classes: np.ndarray) -> None:
        """Let the classes in the mask compete. Their new pairs start undecided."""
        self.present = self.present | classes
        bias = np.where(np.abs(self.bias) == CERTAIN_WIN, 0, self.bias)
        bias[~self.present] = CERTAIN_WIN
        bias[:, ~self.present] = -CERTAIN_WIN
        np.fill_diagonal(bias, np.where(self.present, CERTAIN_WIN, -CERTAIN_WIN))
        self.bias = bias

    def margins(self, sums: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """y·f(x) against each row's strongest rival."""
        return (sums + self.bias.take(labels, 1)).min(axis=0)

    def evaluate(self, examples: Examples, threads: int, alpha: np.ndarray | None = None) -> np.ndarray:
        """The `sums` of other rows. Each kernel value is computed once, and serves every pair that needs it."""
        alpha = self.alpha if alpha is None else alpha
        sums = np.zeros((len(alpha), len(examples)), np.float32)
        owners, own, rivals, values = self._entries(alpha)
        for label in np.flatnonzero(self.present) if len(owners) else ():
            asked = np.flatnonzero(examples.labels == label)
            if len(asked):
                at = np.flatnonzero((own == label) | (rivals == label))
                ours = own[at] == label
                used, coef = _by_row(
                    owners[at], np.where(ours, rivals[at], own[at]), np.where(ours, 1, -1) * values[at]
                )
                found = self.kernel.sums(examples.rows, asked, self.pool.rows, used, coef, len(alpha), threads)
                for rival, line in enumerate(found):
                    sums[rival][asked] = line[: len(asked)]
        return sums

    def extend(self, examples: Examples, sums: np.ndarray) -> None:
        alpha = np.concatenate([self.alpha, np.zeros(sums.shape)], axis=1)
        self._set(Examples.stack([self.pool, examples]), alpha, np.concatenate([self.sums, sums], axis=1))

    def add(self, examples: Examples, sums: np.ndarray) -> None:
        """Put rows in the pool. A row that is there already gains their weight."""
        self.extend(examples, sums)
        pool, firsts, homes = self.pool.distinct()
        if pool is not self.pool:
            # Centres of mass can coincide, so several of the merged rows may be support vectors.
            alpha = np.array([np.bincount(homes, line, len(pool)) for line in self.alpha])
            self._set(pool, alpha, self.sums.take(firsts, 1))

    def keep(self, chosen: np.ndarray) -> None:
        """Drop the other rows, none of which may be a support vector."""
        self._set(self.pool.take(chosen), self.alpha.take(chosen, 1), self.sums.take(chosen, 1))

    def reweigh(self, factors: np.ndarray, alpha: np.ndarray, threads: int) -> None:
        """Multiply the rows' weights by `factors`, and move to a feasible point near `alpha`."""
        pool = self.pool.scaled(factors)
        alpha = np.minimum(alpha, self.C * pool.weights)
        for members, rivals, signs, pairs in self._pairs(self.present):
            theta, g = signs * alpha[rivals, members], signs * (1 - self.sums[rivals, members])
            for _, _, part in pairs:
                balance(theta[part], g[part])
            alpha[rivals, members] = np.abs(theta)
        self._set(pool, alpha, self.sums + self.evaluate(pool, threads, alpha - self.alpha))

    def solve(self, touched: np.ndarray, tol: float, threads: int) -> None:
        """Optimise every pair that has a class in the mask `touched`."""
        alpha, sums, bias = self.alpha.copy(), self.sums.copy(), self.bias.copy()
        rows, labels, bounds = self.pool.rows, self.pool.labels, self.C * self.pool.weights
        if len(touched) >= MANY_CLASSES and 0 < len(rows) <= ONE_MATRIX_ROWS:
            order, touched = np.argsort(labels, kind="stable"), touched.copy()
            edges = np.searchsorted(labels[order], np.arange(len(touched) + 1))
            K = Gram(self.kernel, rows, threads).block(np.arange(len(rows)))
            solve_pairs(K, order, edges, bounds, tol, touched, alpha, sums, bias)
        shared = ClassGram(self.kernel, rows, labels, threads)
        gram = shared if shared.pays() else Gram(self.kernel, rows, threads)
        flat_alpha, flat_sums = alpha.reshape(-1), sums.reshape(-1)
        for members, rivals, signs, pairs in self._pairs(touched):
            at, box = rivals * len(bounds) + members, signs * bounds[members]
            theta, g = signs * flat_alpha[at], signs * (1 - flat_sums[at])
            lower, upper = np.minimum(box, 0), np.maximum(box, 0)
            for first, second, part in pairs:
                offset = optimise(gram, members[part], (theta[part], g[part], lower[part], upper[part], 0.0), tol)
                bias[second, first], bias[first, second] = offset, -offset
            flat_alpha[at], flat_sums[at] = np.abs(theta), 1 - signs * g
        self._set(self.pool, alpha, sums)
        self.bias = bias

    def pairwise(self, rows: Rows) -> np.ndarray:
        """The decision values (pairs × rows) of the pairs (0, 1), (0, 2), ..., in favour of the first class."""
        used, coef, offsets = self._expansion
        if len(rows) <= FEW_ROWS and len(used) + len(offsets) > MANY_VECTORS and len(used) * rows.width < PACKED_VALUES:
            packed, weights = self._packed
            return weights @ self.kernel.values_of_packed(packed, rows)[:, : len(used)].T + offsets[:, None]
        found = self.kernel.sums(rows, np.arange(len(rows)), self.pool.rows, used, coef, len(offsets))
        return found[:, : len(rows)] + offsets[:, None]

    def scores(self, rows: Rows) -> np.ndarray:
        """Each class's decision value against its strongest rival (classes × rows). At most one is positive."""
        classes = len(self.bias)
        if len(rows) > LANES and len(rows) * classes**2 > MOST_PAIRWISE:
            halves = np.array_split(np.arange(len(rows)), 2)
            return np.concatenate([self.scores(rows.take(half)) for half in halves], axis=1)
        pairwise = self.pairwise(rows)
        if classes == 2:
            return np.concatenate((pairwise, -pairwise))
        scores = np.full((classes, len(rows)), CERTAIN_WIN)
        lower_to_worst(np.ascontiguousarray(pairwise), scores)
        return scores

    def hyperplanes(self) -> np.ndarray:
        """w = Σ y·α·x of each pair (pairs × columns)."""
        used, coef, offsets = self._expansion
        return weighted_rows(self.pool.rows, used, coef, len(offsets)).toarray()

    @cached_property
    def _expansion(self) -> tuple[np.ndarray, Parts, np.ndarray]:
        firsts, seconds = np.triu_indices(len(self.bias), 1)
        pair = np.zeros(self.bias.shape, np.int32)
        pair[firsts, seconds] = pair[seconds, firsts] = np.arange(len(firsts))
        owners, own, rivals, values = self._entries(self.alpha)
        return *_by_row(owners, pair[own, rivals], np.where(own < rivals, values, -values)), self.bias[seconds, firsts]

    @cached_property
    def _packed(self) -> tuple[np.ndarray, Any]:
        used, coef, offsets = self._expansion
        weights = sparse.csr_array(coef[::-1], shape=(len(used), len(offsets))).T.tocsr()
        weights = weights.toarray() if len(offsets) <= DENSE_PAIRS else weights
        return self.kernel.pack(self.pool.rows.take(used)), weights

    def _entries(self, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Pool row, its class, the rival class and the value of each non-zero α, by row."""
        owners, rivals = np.divmod(np.flatnonzero(alpha.T != 0), len(alpha))
        return owners, self.pool.labels[owners], rivals, alpha[rivals, owners]

    def _pairs(self, touched: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, list[Pair]]]:
        """The pairs with the same first class, end to end: pool rows, their rivals, y (+1 if first), and the pairs."""
        if not touched.any():
            return
        labels = self.pool.labels
        members = {label: np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels)).tolist()}
        for first, ours in members.items():
            seconds = [second for second in members if second > first and (touched[first] or touched[second])]
            if seconds:
                rows = np.concatenate([side for second in seconds for side in (ours, members[second])])
                sizes = [len(ours) + len(members[second]) for second in seconds]
                parts = map(slice, accumulate(sizes, initial=0), accumulate(sizes))
                own = labels[rows] == first
                pairs = [(first, second, part) for second, part in zip(seconds, parts, strict=True)]
                yield rows, np.where(own, np.repeat(seconds, sizes), first), 2.0 * own - 1, pairs

    def _set(self, pool: Examples, alpha: np.ndarray, sums: np.ndarray) -> None:
        self.pool, self.alpha, self.sums = pool, alpha, sums
        vars(self).pop("_expansion", None)
        vars(self).pop("_packed", None)


def _by_row(owners: np.ndarray, outputs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Parts]:
    """The rows among the sorted `owners`, and their coefficients in the form that `Kernel.sums` takes."""
    edges = np.ones(len(owners) + 1, bool)
    edges[1:-1] = owners[1:] != owners[:-1]
    starts = np.flatnonzero(edges)
    return owners[starts[:-1]], (starts, outputs.astype(np.int32), values.astype(np.float32))
