"""Find labelled rows that only repeat another. Left in, a copy vouches for whichever model memorises its original."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tlstream.kernels.scaling import bounded, divided, indicators, moments, units

DIRECTIONS = 8  # of a sketch
WILDEST = 1e6  # standard deviations; a larger value would round the other columns away
ROUNDING = 1e-7  # standard deviations; sketches that are nearer are equal
COLUMNS = 256  # enough to tell whether values are few
# n rows have about n² / 2c equal pairs among c combinations of values. Chance counts from n ** (2 - this) / 4 pairs.
CHANCE_POWER = 1.8


class Sketch:
    """A few random directions of the standardised columns, in which rows lie about as far apart as they really do."""

    def __init__(self, X: Any) -> None:
        mean, variance = moments(X)
        self.unit = units(variance, indicators(mean, variance, None))
        self.centre = mean / self.unit

    @cached_property
    def _directions(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((len(self.unit), DIRECTIONS))

    def __call__(self, X: Any) -> np.ndarray:
        if sparse.issparse(X):
            X = bounded(divided(X, self.unit), WILDEST + np.abs(self.centre).max())
            return X @ self._directions - self.centre @ self._directions
        return bounded(X / self.unit - self.centre, WILDEST) @ self._directions


def first_equal(Z: np.ndarray) -> np.ndarray:
    """For each sketched row, the position of the first that equals it."""
    keys = np.round(Z[:, :2] / ROUNDING) @ [1, 1j]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first[group]


def by_chance(distinct: Any) -> bool:
    """Whether these rows' columns take so few values that unrelated rows are often equal.

    >>> by_chance(np.indices((2, 3, 4)).reshape(3, -1).T), by_chance(np.arange(72.0).reshape(24, 3))
    (True, False)
    """
    filled = np.asarray((distinct != 0).sum(axis=0)).ravel()
    X = distinct[:, np.argsort(-np.minimum(filled, distinct.shape[0] - filled + 1), kind="stable")[:COLUMNS]]
    combinations, most = 1.0, 2 * X.shape[0] ** CHANCE_POWER
    for column in (X.toarray() if sparse.issparse(X) else X).T:
        combinations /= ((np.unique(column, return_counts=True)[1] / len(column)) ** 2).sum()
        if combinations > most:
            return False
    return True


def disputed(first: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether any row with the same `first` has another label. Labels that can differ are evidence, not copies.

    >>> disputed(np.array([0, 0, 2, 2, 2]), np.array(["a", "a", "a", "a", "b"])).tolist()
    [False, False, True, True, True]
    """
    return np.isin(first, first[(y != y[first]).reshape(len(y), -1).any(axis=1)])


def originals(X: Any, y: np.ndarray) -> np.ndarray:
    """For each row, the position of the row that it only repeats, or else its own.

    >>> originals(np.random.default_rng(0).normal(size=(9, 4))[[*range(9), 3, 3]], np.zeros(11)).tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 3, 3]
    """
    first, own = first_equal(Sketch(X)(X)), np.arange(len(y))
    if (first == own).all() or by_chance(X[first == own]):
        return own
    return np.where(disputed(first, y), own, first)


def folds(X: Any, y: np.ndarray, count: int) -> np.ndarray:
    """Deal the rows into folds in turn, each copy with its original."""
    return np.unique(originals(X, y), return_inverse=True)[1] % count if len(y) else np.empty(0, int)
