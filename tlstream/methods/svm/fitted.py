"""What a fitted `MarkovSVC` answers: predictions, and the attributes of scikit-learn's `SVC`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from tlstream.kernels.lanes import LANES
from tlstream.kernels.rows import Rows
from tlstream.kernels.threads import in_parallel
from tlstream.methods.inputs import features
from tlstream.methods.svm.calibration import probabilities
from tlstream.methods.svm.learner import Learner

# Rows are answered in slices of about this many values, so that the temporaries stay in the CPU's cache.
SLICE_VALUES = 250_000
# But a slice has at least this many panels, since each lays the support vectors out again.
FEWEST_PANELS = 8


class FittedSVC(ClassifierMixin, BaseEstimator):
    """The half of `MarkovSVC` that only reads the model."""

    n_jobs: int | None
    decision_function_shape: str
    classes_: np.ndarray
    learner_: Learner
    origin_: np.ndarray
    slopes_: np.ndarray | None
    sparse_: bool

    def predict(self, X: Any) -> np.ndarray:
        """The class that does best against its strongest rival."""
        decisions = self._answer(self._features(X), self._decide)
        return self.classes_[(decisions > 0).view(np.int8) if decisions.ndim == 1 else decisions.argmax(axis=1)]

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, f(x) in favour of `classes_[1]`. For more, each class's f(x) against its strongest rival."""
        X = self._features(X)
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            return self._answer(X, lambda rows: self.learner_.machines.pairwise(rows).T)
        return self._answer(X, self._decide)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, calibrated on held-out scores. The largest is that of the predicted class."""
        X = self._features(X)
        slopes = self.learner_.slopes if self.slopes_ is None else self.slopes_
        return self._answer(X, lambda rows: probabilities(self.learner_.machines.scores(rows), slopes))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def gamma_(self) -> float:
        return self.learner_.machines.kernel.gamma

    @property
    def support_(self) -> np.ndarray:
        """Each support vector's position in the stream, by class; −1 if it came by `prime` or stands for several."""
        return self.learner_.machines.pool.positions[self._support()]

    @property
    def support_vectors_(self) -> Any:
        vectors = self.learner_.machines.pool.rows.take(self._support()).matrix(self.origin_)
        return vectors if self.sparse_ else vectors.toarray()

    @property
    def n_support_(self) -> np.ndarray:
        return np.bincount(self.learner_.machines.pool.labels[self._support()], minlength=len(self.classes_))

    @property
    def dual_coef_(self) -> np.ndarray:
        """y·α, in the layout of scikit-learn's `SVC`: (classes − 1) × support vectors."""
        machines, support = self.learner_.machines, self._support()
        own, lines = machines.pool.labels[support], np.arange(len(self.classes_) - 1)[:, None]
        later = lines >= own
        return machines.alpha[lines + later, support] * np.where(later, self._sign(), -self._sign())

    @property
    def intercept_(self) -> np.ndarray:
        machines = self.learner_.machines
        intercept = self._sign() * machines.bias.T[np.triu_indices(len(self.classes_), 1)]
        return intercept - self.coef_ @ self.origin_ if machines.kernel.name == "linear" else intercept

    @property
    def coef_(self) -> np.ndarray:
        """The weights of each pair's hyperplane, for the linear kernel."""
        if self.learner_.machines.kernel.name != "linear":
            raise AttributeError("coef_ exists only for the linear kernel")
        return self._sign() * self.learner_.machines.hyperplanes()

    def _sign(self) -> int:
        """scikit-learn signs a pair in favour of its first class, unless it is the only pair."""
        return -1 if len(self.classes_) == 2 else 1

    def _support(self) -> np.ndarray:
        machines = self.learner_.machines
        support = np.flatnonzero(machines.support)
        return support[np.lexsort((machines.pool.positions[support], machines.pool.labels[support]))]

    def _decide(self, rows: Rows) -> np.ndarray:
        machines = self.learner_.machines
        return -machines.pairwise(rows)[0] if len(self.classes_) == 2 else machines.scores(rows).T

    def _features(self, X: Any) -> Any:
        if not hasattr(self, "learner_"):
            raise NotFittedError("this MarkovSVC is not fitted yet; call fit or partial_fit first")
        return features(self, X)

    def _answer(self, X: Any, answer: Callable[[Rows], np.ndarray]) -> np.ndarray:
        if X.shape[0] <= LANES:
            return answer(Rows.of(X, self.origin_))
        answers = {}
        per_row = X.size // X.shape[0] + len(self.classes_) ** 2
        step = max(FEWEST_PANELS, SLICE_VALUES // per_row // LANES) * LANES

        def work(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                answers[first] = answer(Rows.of(X, self.origin_, np.arange(first, min(first + step, stop))))

        in_parallel(work, X.shape[0], effective_n_jobs(self.n_jobs), LANES)
        return np.concatenate([answers[first] for first in sorted(answers)])
