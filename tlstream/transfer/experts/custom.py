"""A learner of the user's choice that answers in the model's place."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from tlstream.kernels.nystroem import stack
from tlstream.methods.svm.markov_svc import MarkovSVC
from tlstream.transfer.experts.learning import HeldOut, cross_fitted
from tlstream.transfer.features.design import Design
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.sources.summary import SVR_ROWS, SourceSummary
from tlstream.transfer.training import KERNEL_ROWS, coded

FOLDS = 3  # each costs a fit of the user's learner, which may be slow


class CustomLearner:
    """`learner`, fitted to the sources' pools and the labels. `fitted` is None until those hold two classes."""

    def __init__(
        self,
        learner: Any,
        sources: list[SourceSummary],
        rows: LabelBatch,
        classes: np.ndarray | None,
        design: Design,
        before: "CustomLearner | None",
    ) -> None:
        """With the one from `before`, the rows that are new to it are scored by it and not by folds."""
        pools = [summary.sample.smaller(SVR_ROWS if classes is None else KERNEL_ROWS) for summary in sources]
        parts: list[Any] = [*pools, *([rows] if len(rows) else [])]
        X, y = stack([part.X for part in parts]), np.concatenate([part.y for part in parts])
        self.design, self.classes, first = design, classes, len(y) - len(rows)
        X, y = self.design.transform(X), y[:, 0] if y.shape[1:] == (1,) else y

        def fit(labelled: np.ndarray) -> Any:
            at = np.r_[np.arange(first), first + labelled]
            if len(np.unique(y[at])) <= (classes is not None):
                return None
            fitted = clone(learner).fit(X[at], y[at])
            if isinstance(fitted, MarkovSVC):
                fitted.calibrate()  # or it would do so when it first answers
            return fitted

        def predict(fitted: Any, at: np.ndarray) -> np.ndarray:
            width = rows.y.shape[1] if classes is None else len(classes)
            return np.full((len(at), width), 1 / width) if fitted is None else self._answer(fitted, X[first + at])

        if not len(rows):
            self.fitted, self.held_out = fit(np.empty(0, int)), HeldOut(np.empty(0, int), np.empty((0, 0)))
        elif before:
            self.fitted = fit(np.arange(len(rows)))
            self.held_out = HeldOut(rows.serial, before.held_out.over(rows.serial, before.answer(rows.X)))
        else:
            self.fitted, self.held_out = cross_fitted(rows, fit, predict, FOLDS)

    def __bool__(self) -> bool:
        return self.fitted is not None

    def answer(self, X: Any) -> np.ndarray:
        return self._answer(self.fitted, self.design.transform(X))

    def _answer(self, fitted: Any, X: Any) -> np.ndarray:
        if self.classes is None:
            return fitted.predict(X).reshape(X.shape[0], -1)
        if hasattr(fitted, "predict_proba"):
            own = fitted.predict_proba(X)
        elif hasattr(fitted, "decision_function"):
            scores = fitted.decision_function(X)
            own = softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1)
        else:
            return coded(fitted.predict(X), self.classes)
        return own @ coded(fitted.classes_, self.classes)
