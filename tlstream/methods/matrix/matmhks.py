"""Classifiers for matrices, such as images, with one weight for each row and one for each column."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tlstream.errors import InputError
from tlstream.methods.constraints import Interval, check_parameters
from tlstream.methods.inputs import check_classes, features, labelled, one_line_errors, undone_on_error
from tlstream.methods.matrix.ho_kashyap import contrasts, fit_pair
from tlstream.methods.matrix.votes import class_pairs, tally, winners

WIDEST = 128  # a round's cost grows with the square of a side, so a longer flat row with no shape is folded
CHUNK = 1024  # rows predicted at once


class MatMHKS(ClassifierMixin, BaseEstimator):
    """Classify by the sign of uᵀAv + v₀, fitted by least squares to margins that may grow. Many classes vote in pairs.

    This is the matrix form of the modified Ho-Kashyap method. X is (n, rows, columns) or flat, and is not rescaled.

    Parameters
    ----------
    ridge : float, default=0.1
        The paper's c, the penalty on u and v.
    shape : (int, int), default=None
        The matrices that flat rows fill, row by row. With None a flat row is a matrix of one row or, past 128 values,
        of the fewest rows that hold it.
    max_iter : int, default=500
    tol : float, default=1e-4
        Fitting stops when the margins move by no more than this.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    shape_ : (int, int)
    left_, right_ : ndarray of shape (pairs, rows) and (pairs, columns)
        u and v, for each pair of classes.
    intercept_, objective_, n_iter_ : ndarray of shape (pairs,)
        v₀, the last value of the objective, and the rounds taken.

    Examples
    --------
    >>> images = np.array([[[1, 1], [0, 0]], [[2, 1], [0, 1]], [[0, 0], [1, 1]], [[0, 1], [2, 2]]])
    >>> MatMHKS().fit(images, ["top", "top", "bottom", "bottom"]).predict([[[3, 2], [0, 0]]]).tolist()
    ['top']
    """

    _parameter_constraints: ClassVar[dict] = {
        "ridge": [Interval(Real, 0, None, closed="neither")],
        "between": [Interval(Real, 0, None, closed="left")],
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "shape": ["array-like", None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(self, ridge: float = 0.1, *, shape: Any = None, max_iter: int = 500, tol: float = 1e-4) -> None:
        self.ridge = ridge
        self.shape = shape
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with undone_on_error(self):
            return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        check_parameters(self)
        with one_line_errors():
            X, shape = _flat(X, self.shape)
        X, y, weights = labelled(self, X, y, sample_weight, reset=True)
        weights = np.ones(len(y)) if weights is None else weights
        classes = check_classes(np.unique(y[weights > 0]))
        height = -(-X.shape[1] // WIDEST)
        self.shape_ = shape or (height, -(-X.shape[1] // height))
        members = [np.flatnonzero((y == label) & (weights > 0)) for label in classes]
        matrices, shares = [self._matrices(X[rows]) for rows in members], [weights[rows] for rows in members]
        between, centres = self._between(matrices, shares)

        fitted = []
        for first, second in class_pairs(len(classes)):
            A, s = np.concatenate([matrices[first], matrices[second]]), np.append(shares[first], shares[second])
            phi = np.repeat([-1.0, 1.0], [len(members[first]), len(members[second])])
            D = contrasts(centres[second], centres[first]) if between else np.empty((0, A[0].size))
            fitted.append(fit_pair(A, phi, s, D, self.ridge, between, self.tol, self.max_iter))
            if not math.isfinite(fitted[-1].objective):
                raise InputError(
                    f"values as large as {np.abs(A).max():.3g} overflow the fit; rescale X, or lower between"
                )
        u, v, v0, _, objective, rounds = zip(*fitted, strict=True)
        self.left_, self.right_, self.intercept_ = np.array(u), np.array(v), np.array(v0)
        self.classes_, self.objective_, self.n_iter_ = classes, np.array(objective), np.array(rounds)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """uᵀAv + v₀ for two classes, positive for the second. For more, each class's one-vs-one votes."""
        check_is_fitted(self, "classes_")
        X, shape = _flat(X, None)
        if shape not in (None, self.shape_):
            raise InputError(f"X holds matrices of shape {shape}, but the model learned {self.shape_}; reshape them")
        X = features(self, X)
        coef = (self.left_[:, :, None] * self.right_[:, None, :]).reshape(len(self.left_), -1)[:, : X.shape[1]]
        margins = (X[start : start + CHUNK] @ coef.T + self.intercept_ for start in range(0, X.shape[0], CHUNK))
        return np.concatenate([tally(part, len(self.classes_)) for part in margins])

    def predict(self, X: Any) -> np.ndarray:
        codes = winners(self.decision_function(X))
        return self.classes_[codes]

    def _matrices(self, X: Any) -> np.ndarray:
        A = np.zeros((X.shape[0], math.prod(self.shape_)))
        A[:, : X.shape[1]] = X.toarray() if sparse.issparse(X) else X
        return A.reshape(len(A), *self.shape_)

    def _between(self, matrices: list[np.ndarray], shares: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """λ, and each class's flat cluster centres."""
        return 0.0, []

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags


class CBCMatMHKS(MatMHKS):
    """`MatMHKS` that also favours the directions in which the classes' k-means centres differ.

    Parameters
    ----------
    ridge : float, default=0.1
        The paper's c, the penalty on u and v.
    between : float, default=0.1
        The paper's λ, the weight of the between-class term.
    n_clusters : int, default=3
        The paper's k, the centres of each class.
    shape : (int, int), default=None
        The matrices that flat rows fill, row by row. With None a flat row is a matrix of one row or, past 128 values,
        of the fewest rows that hold it.
    max_iter : int, default=500
    tol : float, default=1e-4
        Fitting stops when the margins move by no more than this.
    random_state : int, RandomState or None, default=0
        For k-means.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    shape_ : (int, int)
    left_, right_ : ndarray of shape (pairs, rows) and (pairs, columns)
        u and v, for each pair of classes.
    intercept_, objective_, n_iter_ : ndarray of shape (pairs,)
        v₀, the last value of the objective, and the rounds taken.
    cluster_centers_ : list of ndarray
        Each class's centres, flat.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> CBCMatMHKS(shape=(2, 2)).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        ridge: float = 0.1,
        between: float = 0.1,
        n_clusters: int = 3,
        *,
        shape: Any = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        random_state: Any = 0,
    ) -> None:
        super().__init__(ridge, shape=shape, max_iter=max_iter, tol=tol)
        self.between = between
        self.n_clusters = n_clusters
        self.random_state = random_state

    def _between(self, matrices: list[np.ndarray], shares: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        self.cluster_centers_ = list(map(self._centres, matrices, shares))
        return float(self.between), self.cluster_centers_

    def _centres(self, A: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """k-means runs on the distinct rows, sorted: there may be fewer than k, and their order should not matter."""
        rows = A.reshape(len(A), -1) + 0.0  # -0.0 becomes 0.0, so that equal rows have equal bytes
        _, first, copies = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
        if len(first) <= self.n_clusters:
            return rows[first]
        kmeans = KMeans(self.n_clusters, n_init=1, random_state=self.random_state)
        return kmeans.fit(rows[first], sample_weight=np.bincount(copies, weights)).cluster_centers_


def _flat(X: Any, shape: Any) -> tuple[Any, tuple[int, int] | None]:
    """`X` as flat rows, and the shape of their matrices if `X` or `shape` says it."""
    found = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    if len(found) == 3:
        X = np.reshape(X, (found[0], found[1] * found[2]))
    if shape is None or len(found) not in (2, 3):
        return X, found[1:] if len(found) == 3 else None
    if len(shape) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in shape):
        raise InputError(f"shape is {shape!r}; give two positive whole numbers, (rows, columns)")
    shape = (int(shape[0]), int(shape[1]))
    if found[1:] not in (shape, (shape[0] * shape[1],)):
        held = " x ".join(map(str, found[1:]))
        raise InputError(f"each row of X holds {held} values, which do not fit shape={shape}; change or omit the shape")
    return X, shape
