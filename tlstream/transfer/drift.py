"""Notice that the target has moved on: in its rows, or in what their labels are."""

from itertools import groupby, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import xlogy

from tlstream.kernels.kernel import Kernel
from tlstream.kernels.nystroem import Nystroem, dense, stack
from tlstream.kernels.pool import Pool
from tlstream.kernels.scaling import divided, indicators, moments, units
from tlstream.transfer.features.design import Design
from tlstream.transfer.training import KERNEL_ROWS, VIEWED_COLUMNS

BLOCK = 400  # rows that are compared at a time
FLOOR = 0.02  # the least squared MMD that counts, with a kernel about as wide as the data
WANDER = 5.0  # times the usual distance between one block and the next
CLASS_MIX, NARROWER = 0.5, 0.6  # see `changes_class_mix`
SPANS = (12, 24, 48, 96, 192)  # of the latest labels: short ones catch a sharp change soon, long ones a mild one
IN_ORDER = 4  # labels
EVIDENCE = 11.0  # a log likelihood ratio


class RowDrift:
    """Compares each block's kernel mean with that of the blocks since the last drift.

    A stream whose neighbouring blocks differ anyway, as daily cycles do, must move further than that.
    """

    def __init__(self, kinds: np.ndarray | None = None) -> None:
        self.kinds = kinds
        self.design: Design | None = None
        self.waiting: list[Any] = []
        self.features: Nystroem | None = None
        self.unit = self.reference = self.last = np.empty(0)
        self.blocks, self.level = 0, 0.0
        self.steps: list[float] = []

    def watch(self, X: Any) -> Any:
        """Take rows in order. If the target has moved, return the batch and the block in which it did; else None.

        The batch is returned whole, since its order may be only that of a sorted file.
        """
        self.waiting.append(X)
        if sum(part.shape[0] for part in self.waiting) < BLOCK:
            return None
        X = stack(self.waiting)
        self.waiting = []
        edges = np.linspace(0, X.shape[0], min(X.shape[0] // BLOCK, 8) + 1).astype(int)
        blocks = [X[start : stop : (stop - start) // BLOCK] for start, stop in pairwise(edges)]
        moved = [block for block in blocks if self._moved(block)]
        return (X, moved[-1]) if moved else None

    def _moved(self, X: Any) -> bool:
        if self.features is not None:
            mean = self._mean(X)
            usual = float(np.median(self.steps)) if self.steps else 0.0
            self.level = float(((mean - self.reference) ** 2).sum()) / max(FLOOR, WANDER * usual)
            self.steps = [*self.steps[-15:], float(((mean - self.last) ** 2).sum())]
            if self.level < 1:
                self.blocks += 1
                self.reference, self.last = (
                    self.reference + (mean - self.reference) * (self.blocks <= 8) / self.blocks,
                    mean,
                )
                return False
        # Half the block sets the scale and the other half the reference, which later rows can then resemble.
        self.design = Design.fit([X], self.kinds, VIEWED_COLUMNS)
        half = self.design.transform(X[::2])
        moved, (centre, variance) = self.features is not None, moments(half)
        self.unit = (
            np.ones(len(variance)) if sparse.issparse(X) else units(variance, indicators(centre, variance, None))
        )
        kernel = Kernel("rbf", 0.5 / ((variance / self.unit**2).sum() or 1.0))
        self.features = Nystroem(kernel, divided(half[:: X.shape[0] // 96], self.unit))
        self.reference = self.last = self._mean(X[1::2])
        self.blocks = 1
        return moved

    def _mean(self, X: Any) -> np.ndarray:
        assert self.features and self.design
        return self.features.total(divided(self.design.transform(X), self.unit), np.full(X.shape[0], 1 / X.shape[0]))


def changes_class_mix(block: Any, before: Any, source: Pool, kinds: np.ndarray | None) -> bool:
    """Whether `block` differs from the rows `before` as a target does that is sorted by class, and not by drift.

    Then the step between their means is mostly one between the source's classes, and the block spreads less along
    those steps than the source does. A drift that happens to go the same way keeps the spread.
    """
    source = source.smaller(KERNEL_ROWS)
    design = Design.fit([source.X, before], kinds, VIEWED_COLUMNS // 4)
    S, old, new = (dense(design.transform(X)) for X in (source.X, before, block))
    codes = np.unique(source.y, return_inverse=True)[1]
    means = np.array([S[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
    unit = np.sqrt(0.9 * moments(S - means[codes])[1] + 0.1 * moments(S)[1]) + design.indicator
    unit = np.where(unit > 0, unit, np.inf)
    steps, step = (means - S.mean(axis=0)) / unit, (new.mean(axis=0) - old.mean(axis=0)) / unit
    missed = nnls(np.vstack([steps, -steps]).T, step, maxiter=100 * len(steps))[1]

    def along(X: np.ndarray) -> float:
        return float((X / unit @ steps.T).var(axis=0).sum())

    return bool(missed**2 <= (1 - CLASS_MIX) * (step @ step) and along(new) < NARROWER * along(S))


def worse_lately(losses: np.ndarray) -> int:
    """How many of the last rows are clearly predicted worse than those before them, or 0.

    >>> worse_lately(np.r_[np.zeros(200), np.ones(12)]), worse_lately(np.tile([0.0, 1.0], 100))
    (12, 0)
    """
    spans = np.array([span for span in SPANS if len(losses) >= span + 32])
    if not len(spans):
        return 0
    # A number's error counts as a mistake when it is among the largest fifth.
    bar = 0.0 if np.isin(losses, (0, 1)).all() else np.quantile(losses, 0.8)
    bad = np.cumsum(losses[::-1] > bar)

    def fit(count: Any, rows: Any) -> np.ndarray:
        return xlogy(count, count / rows) + xlogy(rows - count, 1 - count / rows)

    late, early, before = bad[spans - 1], bad[-1] - bad[spans - 1], len(bad) - spans
    evidence = (fit(late, spans) + fit(early, before) - fit(bad[-1], len(bad))) * (late / spans > early / before + 0.1)
    return int(spans[evidence.argmax()]) if evidence.max() > EVIDENCE else 0


class ClassOrder:
    """Follows labels for as long as they come one class after another. Each new class then looks like drift.

    >>> order = ClassOrder(Pool(10, by_class=False))
    >>> order.holds(np.array([2, 2, 0])), order.holds(np.array([0, 1])), order.holds(np.array([2]))
    (True, True, False)
    """

    def __init__(self, dropped: Pool) -> None:
        self.runs: list[tuple[Any, int]] = []
        self.dropped = dropped
        """The samples that drift has replaced meanwhile."""

    def holds(self, y: np.ndarray) -> bool:
        for label, run in groupby(y.tolist()):
            earlier = self.runs.pop()[1] if self.runs and self.runs[-1][0] == label else 0
            if label in dict(self.runs):
                return False
            self.runs.append((label, earlier + len(list(run))))
        return True

    @property
    def evident(self) -> bool:
        """Whether the order is more than chance, or than one rare label at the end."""
        return sum(length >= IN_ORDER for _, length in self.runs) > 1


class DriftLog:
    def __init__(self) -> None:
        self.events, self.at_row, self.at_label = 0, 0, 0

    def note(self, rows: int, labels: int) -> None:
        self.events, self.at_row, self.at_label = self.events + 1, rows, labels
