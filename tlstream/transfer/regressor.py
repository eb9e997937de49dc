"""`TransferRegressor`."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from tlstream.errors import InputError
from tlstream.kernels.scaling import bounded
from tlstream.transfer.background import one_blas_thread
from tlstream.transfer.estimator import TransferEstimator


class TransferRegressor(RegressorMixin, TransferEstimator):
    """Learn one number or several from labelled sources, the target's unlabelled rows and a few labels.

    Predictions have the shape that `y` first had. An amount that was never negative is never predicted to be.

    Parameters
    ----------
    site : a column, by name or position, that says which site a row is from. Each gets a correction of its own.
    incumbent : the model to start from: a fitted one, or the column of its predictions (a list, for several outputs).
    types : for a table's columns, "number", "category", "date" or "duration", where the guess is wrong.
    C, gamma : the SVRs' settings, searched for by default. `gamma` applies to standardised columns.
    budget : has no effect, since an SVR is fitted to a sample of fixed size.
    learner : an estimator that is refitted on the pools and the labels, and answers in this model's place.
    random_state : the seed. The same seed and the same calls give the same model.

    Attributes
    ----------
    experts_ : each expert by name, with its own `predict`.
    schema_ : how a table's columns are read; None after an array.
    n_features_in_, feature_names_in_ : the columns that were given first.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(600, 2))
    >>> model = TransferRegressor().fit(X[:400], np.sin(X[:400, 0]), sample_domain=0)
    >>> model = model.partial_fit(X[400:420], np.sin(X[400:420, 0]) + 2, sample_domain=-1)
    >>> model.score(X[420:], np.sin(X[420:, 0]) + 2) > 0.9
    True
    >>> model.predict_interval(X[420:], coverage=0.9).shape
    (180, 2)
    """

    _task = "regress"

    def __init__(
        self,
        *,
        site: str | int | None = None,
        incumbent: Any = None,
        types: dict[str, str] | None = None,
        C: float | None = None,
        gamma: float | None = None,
        budget: int | None = None,
        learner: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.site, self.incumbent, self.types = site, incumbent, types
        self.C, self.gamma, self.budget, self.learner, self.random_state = C, gamma, budget, learner, random_state

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_domain: Any = None,
        ids: Any = None,
        picked: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from more rows, as `TransferClassifier.partial_fit` does."""
        return self._take(X, y, sample_domain, ids, picked, None, sample_weight)

    def predict(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """The expected value of each row's label."""
        return self._decoded(self._answer(X, sample_domain))

    @one_blas_thread
    def predict_interval(self, X: Any, coverage: float = 0.9, sample_domain: Any = None) -> np.ndarray:
        """Lower and upper bounds that should hold this share of the true values, along a last axis of 2."""
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise InputError(f"coverage is {coverage!r}; give a share between 0 and 1, such as 0.9")
        rows, count = self._ready_rows(X, sample_domain)
        bounds = self.engine_.interval(rows, coverage)[:count]
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _declare_incumbent(self, scores: np.ndarray) -> None:
        self.engine_.outputs = scores.shape[1]

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        if not hasattr(self, "output_shape_"):
            self.output_shape_ = y.shape[1:]
        Y = y.reshape(len(y), -1).astype(float, copy=False)
        if Y.shape[1] != (outputs := int(np.prod(self.output_shape_))):
            raise InputError(f"y has {Y.shape[1]} columns, but the model predicts {outputs}; give each row all of them")
        self.engine_.outputs = outputs
        return bounded(Y)

    def _decoded(self, answers: np.ndarray) -> np.ndarray:
        usual = answers.shape[1:] if answers.shape[1] > 1 else ()
        return answers.reshape(len(answers), *getattr(self, "output_shape_", usual))
