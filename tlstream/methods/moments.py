"""Each class's weight, mean and covariance, kept up to date without keeping its rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np


class ClassMoments:
    """Running weighted moments of dense rows. Classes are known by value, in the order in which they appeared.

    Parameters
    ----------
    width : int
        The number of columns.
    classes : sequence, default=()
        Classes to start with, each with a count of 0.

    Attributes
    ----------
    counts : ndarray of shape (classes,)
        Each class's total weight.
    means : ndarray of shape (classes, width)
    covariances : ndarray of shape (classes, width, width)
        The divisor is the count.

    Examples
    --------
    >>> moments = ClassMoments(1).update(np.array([[1.0], [3.0]]), np.array(["a", "a"]))
    >>> moments.classes, moments.means.item(), moments.covariances.round(9).item()
    (['a'], 2.0, 1.0)
    """

    def __init__(self, width: int, classes: Sequence[Any] = ()) -> None:
        self.classes = list(classes)
        self.counts = np.zeros(len(classes))
        self.means = np.zeros((len(classes), width))
        self.covariances = np.zeros((len(classes), width, width))

    def update(self, Z: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Add rows. Weights are 0 or more."""
        weights = np.ones(len(y)) if weights is None else weights
        labels = (np.unique(y) if len(y) > 1 else y).tolist()
        self._make_room(labels)
        for label in labels:
            rows, shares = (Z[y == label], weights[y == label]) if len(labels) > 1 else (Z, weights)
            if (count := shares.sum()) > 0:
                mean = shares @ rows / count
                if len(rows) == 1:
                    self._add(label, count, mean, None)
                else:
                    deviations = (rows - mean) * np.sqrt(shares / count)[:, None]
                    self._add(label, count, mean, deviations.T @ deviations)
        return self

    def merge(self, other: "ClassMoments") -> Self:
        """Add the rows that `other` has seen."""
        self._make_room(other.classes)
        for label, count, mean, covariance in zip(
            other.classes, other.counts, other.means, other.covariances, strict=True
        ):
            if count > 0:
                self._add(label, count, mean, covariance)
        return self

    def _make_room(self, labels: Sequence[Any]) -> None:
        """Take in new classes, and copy the arrays, which a snapshot or another model may share."""
        if new := [label for label in labels if label not in self.classes]:
            vars(self).update(vars(self.aligned(self.classes + new)))
        else:
            self.counts, self.means, self.covariances = self.counts.copy(), self.means.copy(), self.covariances.copy()

    def _add(self, label: Any, count: float, mean: np.ndarray, covariance: np.ndarray | None) -> None:
        """Chan's update, which combines deviations: raw squares would cancel far from 0. One row has no covariance."""
        code = self.classes.index(label)
        self.counts[code] += count
        share, step = count / self.counts[code], mean - self.means[code]
        self.means[code] += share * step
        ours, scaled = self.covariances[code], np.sqrt(share) * step
        ours += np.einsum("i,j->ij", scaled, scaled)
        ours *= 1 - share
        if covariance is not None:
            ours += share * covariance

    def aligned(self, classes: Sequence[Any]) -> "ClassMoments":
        """A copy that holds just `classes`, in that order; one never seen has a count of 0."""
        copy = ClassMoments(self.means.shape[1], classes)
        for theirs, label in enumerate(classes):
            if label in self.classes:
                mine = self.classes.index(label)
                copy.counts[theirs], copy.means[theirs] = self.counts[mine], self.means[mine]
                copy.covariances[theirs] = self.covariances[mine]
        return copy
