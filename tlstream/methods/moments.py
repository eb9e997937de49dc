"""Each class's weight, mean and covariance, kept up to date without keeping its rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tlstream.state import stored


@stored("ClassMoments")
class ClassMoments:
    """Running weighted moments of dense rows. Classes are known by value, in the order in which they appeared.

    >>> moments = ClassMoments(1).update(np.array([[1.0], [3.0]]), np.array(["a", "a"]))
    >>> moments.classes, moments.means.item(), moments.covariances.round(9).item()
    (['a'], 2.0, 1.0)
    """

    def __init__(self, width: int, classes: Sequence[Any] = ()) -> None:
        self.classes = list(classes)
        self.counts = np.zeros(len(classes))
        self.means = np.zeros((len(classes), width))
        self.covariances = np.zeros((len(classes), width, width))  # the divisor is the count

    def update(self, Z: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Add rows. Weights are 0 or more."""
        weights = np.ones(len(y)) if weights is None else weights
        labels, codes = np.unique(y, return_inverse=True)
        other = ClassMoments(Z.shape[1], labels.tolist())
        for code in range(len(labels)):
            rows, shares = Z[codes == code], weights[codes == code]
            other.counts[code] = count = shares.sum()
            if count > 0:
                other.means[code] = shares @ rows / count
                spread = (rows - other.means[code]) * np.sqrt(shares / count)[:, None]
                other.covariances[code] = spread.T @ spread
        return self.merge(other)

    def merge(self, other: "ClassMoments") -> Self:
        """Add the rows that `other` has seen. Deviations are combined, not raw squares, which cancel far from 0."""
        # `aligned` copies, so arrays that came read-only from a snapshot are never written to.
        vars(self).update(vars(self.aligned(self.classes + [c for c in other.classes if c not in self.classes])))
        for theirs, label in enumerate(other.classes):
            if other.counts[theirs] > 0:
                mine = self.classes.index(label)
                self.counts[mine] += other.counts[theirs]
                share = other.counts[theirs] / self.counts[mine]
                step = other.means[theirs] - self.means[mine]
                self.means[mine] += share * step
                self.covariances[mine] *= 1 - share
                self.covariances[mine] += share * (other.covariances[theirs] + (1 - share) * np.outer(step, step))
        return self

    def fade(self, factor: float) -> Self:
        """Make every row seen so far weigh `factor` times as much."""
        self.counts = self.counts * factor
        return self

    def aligned(self, classes: Sequence[Any]) -> "ClassMoments":
        """A copy that holds just `classes`, in that order; one never seen has a count of 0."""
        copy = ClassMoments(self.means.shape[1], classes)
        for theirs, label in enumerate(classes):
            if label in self.classes:
                mine = self.classes.index(label)
                copy.counts[theirs], copy.means[theirs] = self.counts[mine], self.means[mine]
                copy.covariances[theirs] = self.covariances[mine]
        return copy
