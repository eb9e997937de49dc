"""The classifier and the regressor of parameter transfer, whose problem `multitask` states."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array

from tlstream.methods.inputs import check_class_labels, check_classes
from tlstream.methods.matrix.votes import class_pairs, tally, winners
from tlstream.methods.multitask import MultiTaskSVM, Problem

SHARPNESS = 4  # of the smoothed error: a row on its margin counts as 2% wrong


class TransferSVC(ClassifierMixin, MultiTaskSVM):
    """A support vector classifier for the target that borrows from one source or several. Many classes vote in pairs.

    Parameters
    ----------
    C : float, default=None
        The cost of a loss. None cross-validates it on the target's rows.
    mu : float, default=None
        μ: small pools the domains, and large parts them. None cross-validates it.
    kernel : {"rbf", "linear", "laplacian", "poly"}, default="rbf"
    gamma : float, default=None
        The kernel's coefficient. None takes it from the median distance between rows.
    degree : int, default=3
    coef0 : float, default=1
        The polynomial kernel's degree and constant.
    reweight : bool, default=None
        Whether KMM weighs each source's rows. None cross-validates it.
    tol : float, default=1e-3
        The solver's stopping gap.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    C_, mu_ : float
    reweight_ : bool
        The values in use.
    weights_ : ndarray of shape (rows,)
        Each row's weight in the fit.
    overlap_ : dict
        Whether each source overlaps the target. One that does not keeps even weights.
    support_, support_vectors_ : ndarray
        The support vectors' positions in X, and their rows.
    dual_coef_ : sparse array of shape (pairs, vectors)
    intercept_ : ndarray of shape (pairs,)

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [3.0], [4.0], [0.5], [3.5]], ["a", "a", "b", "b", "a", "b"]
    >>> TransferSVC().fit(X, y, sample_domain=[0, 0, 0, 0, -1, -1]).predict([[0.8], [3.2]]).tolist()
    ['a', 'b']
    """

    def decision_function(self, X: Any) -> np.ndarray:
        return tally(self._outputs(X), len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        codes = winners(self.decision_function(X))
        return self.classes_[codes]

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        check_class_labels(y)
        classes, codes = np.unique(y, return_inverse=True)
        self.classes_ = check_classes(classes)
        return codes

    def _problems(self, y: np.ndarray) -> Iterator[Problem]:
        for first, second in class_pairs(len(self.classes_)):
            members = np.flatnonzero((y == first) | (y == second))
            signs = np.where(y[members] == second, 1.0, -1.0)
            yield members, signs, np.minimum(signs, 0), np.maximum(signs, 0)

    def _losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A smoothed error: how nearly each row's class loses to its strongest rival."""
        first, second = class_pairs(len(self.classes_)).T
        signs = (y[:, None] == second).astype(float) - (y[:, None] == first)
        return expit(-SHARPNESS * np.where(signs == 0, np.inf, signs * outputs).min(axis=1))


class TransferSVR(RegressorMixin, MultiTaskSVM):
    """Support vector regression for the target that borrows from one source or several, for one output or many.

    Each output is standardised and is its own regression. They share the KMM weights.

    Parameters
    ----------
    C : float, default=None
        The cost of a loss. None cross-validates it on the target's rows.
    mu : float, default=None
        μ: small pools the domains, and large parts them. None cross-validates it.
    epsilon : float, default=0.1
        The error that costs nothing, as a share of each output's standard deviation.
    kernel : {"rbf", "linear", "laplacian", "poly"}, default="rbf"
    gamma : float, default=None
        The kernel's coefficient. None takes it from the median distance between rows.
    degree : int, default=3
    coef0 : float, default=1
        The polynomial kernel's degree and constant.
    reweight : bool, default=None
        Whether KMM weighs each source's rows. None cross-validates it.
    tol : float, default=1e-3
        The solver's stopping gap.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    C_, mu_ : float
    reweight_ : bool
        The values in use.
    weights_ : ndarray of shape (rows,)
        Each row's weight in the fit.
    overlap_ : dict
        Whether each source overlaps the target. One that does not keeps even weights.
    support_, support_vectors_ : ndarray
        The support vectors' positions in X, and their rows.
    dual_coef_ : sparse array of shape (outputs, vectors)
    intercept_ : ndarray of shape (outputs,)

    Examples
    --------
    >>> x = np.linspace(0, 1, 30)[:, None]
    >>> domains = np.where(np.arange(30) % 5, 0, -1)
    >>> model = TransferSVR(epsilon=0.01).fit(x, np.hstack([x, 10 * x]), sample_domain=domains)
    >>> model.predict([[0.5]]).round(1).tolist()
    [[0.5, 5.0]]
    """

    def __init__(
        self,
        C: float | None = None,
        *,
        mu: float | None = None,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        reweight: bool | None = None,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        shape: dict[str, Any] = {"kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0}
        super().__init__(C, mu=mu, reweight=reweight, tol=tol, random_state=random_state, **shape)
        self.epsilon = epsilon

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        return outputs.reshape(len(outputs), *np.shape(self.y_mean_)) * self.y_scale_ + self.y_mean_

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self.y_mean_ = np.average(y, axis=0, weights=weights)
        spread = np.sqrt(np.average((y - self.y_mean_) ** 2, axis=0, weights=weights))
        self.y_scale_ = np.where(spread > 0, spread, 1.0)
        return ((y - self.y_mean_) / self.y_scale_).reshape(len(y), -1)

    def _problems(self, y: np.ndarray) -> Iterator[Problem]:
        return ((np.arange(len(y)), output, -1.0, 1.0) for output in y.T)

    def _losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.linalg.norm(outputs - y, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
