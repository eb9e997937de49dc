"""`TransferClassifier`: the blend, for classes."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from tlstream.state import stored
from tlstream.transfer.estimator import TransferEstimator


@stored("TransferClassifier")
class TransferClassifier(ClassifierMixin, TransferEstimator):
    """Learn a target from labelled sources, its own unlabelled rows and a few labels. See docs/transfer.md.

    `C`, `gamma` and `budget` set the SVMs; C and gamma are searched for unless given. A `learner` is refitted on the
    pools and the labels, and answers in the blend's place.

    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(size=(500, 2)), rng.normal(size=(500, 2)) + 3
    >>> model = TransferClassifier().fit(source, source[:, 0] > 0, sample_domain=0)
    >>> model = model.partial_fit(target, sample_domain=-1)
    >>> rows = model.ask(target, 16)
    >>> model = model.partial_fit(target[rows], target[rows, 0] > 3, sample_domain=-1, picked=True)
    >>> model.score(target, target[:, 0] > 3) > 0.9
    True
    """

    _task = "classify"

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_domain: Any = None,
        ids: Any = None,
        picked: Any = None,
    ) -> Self:
        """Learn from more rows. Without `y` they are unlabelled; `classes` only reserves columns.

        With whole-number `ids`, a repeated label counts once and a changed one corrects the first. Rows that are
        marked as `picked` by `ask` are learned from, but left out of the score in `status`.
        """
        return self._take(X, y, sample_domain, ids, picked, classes)

    @property
    def classes_(self) -> np.ndarray:
        assert self.engine_.classes is not None
        return self.engine_.classes

    def predict(self, X: Any) -> np.ndarray:
        return self._decoded(self._answer(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        return self._answer(X)

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        return y

    def _decoded(self, answers: np.ndarray) -> np.ndarray:
        return self.classes_[answers.argmax(axis=1)]
