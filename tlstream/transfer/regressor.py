"""`TransferRegressor`: the blend, for one number or several."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from tlstream.errors import InputError
from tlstream.kernels.scaling import bounded
from tlstream.state import stored
from tlstream.transfer.estimator import TransferEstimator


@stored("TransferRegressor")
class TransferRegressor(RegressorMixin, TransferEstimator):
    """`TransferClassifier` for numbers. Predictions have the shape that `y` first had. See docs/transfer.md.

    >>> X = np.random.default_rng(0).normal(size=(600, 2))
    >>> model = TransferRegressor().fit(X[:400], np.sin(X[:400, 0]), sample_domain=0)
    >>> model = model.partial_fit(X[400:420], np.sin(X[400:420, 0]) + 2, sample_domain=-1)
    >>> model.score(X[420:], np.sin(X[420:, 0]) + 2) > 0.9
    True
    """

    _task = "regress"

    def partial_fit(
        self, X: Any, y: Any = None, sample_domain: Any = None, ids: Any = None, picked: Any = None
    ) -> Self:
        """Learn from more rows, as `TransferClassifier.partial_fit` does."""
        return self._take(X, y, sample_domain, ids, picked, None)

    def predict(self, X: Any) -> np.ndarray:
        return self._decoded(self._answer(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        if not hasattr(self, "output_shape_"):
            self.output_shape_ = y.shape[1:]
        Y = y.reshape(len(y), -1).astype(float, copy=False)
        if Y.shape[1] != (outputs := int(np.prod(self.output_shape_))):
            raise InputError(f"y has {Y.shape[1]} columns, but the model predicts {outputs}; give each row all of them")
        return bounded(Y)

    def _decoded(self, answers: np.ndarray) -> np.ndarray:
        return answers.reshape(len(answers), *self.output_shape_)
