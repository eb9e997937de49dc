"""A learner of the user's choice that answers in the blend's place."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from tlstream.kernels.nystroem import stack
from tlstream.state import stored
from tlstream.transfer.blend.labels import LabelTable
from tlstream.transfer.experts.building import coded
from tlstream.transfer.source import SourceSummary

GROWTH = 1.05


@stored("StandIn")
class StandIn:
    """Refitted on the pools and the table of labels when a source changes, or the labels have grown by a twentieth."""

    def __init__(self, learner: Any) -> None:
        self.learner, self.fitted, self.labels = learner, None, 0

    def __bool__(self) -> bool:
        """Whether it can answer. It cannot until there are two classes."""
        return self.fitted is not None

    def refit(self, sources: list[SourceSummary], table: LabelTable, changed: bool) -> None:
        if not changed and table.count - self.labels <= min(self.labels * (GROWTH - 1), 256):
            return
        parts = [(summary.sample.X, summary.sample.y) for summary in sources] + [(b.X, b.y) for b in table.blocks]
        X, y = stack([X for X, _ in parts]), np.concatenate([y for _, y in parts])
        if not table.by_class or len(np.unique(y)) > 1:
            self.fitted = clone(self.learner).fit(X, y[:, 0] if y.shape[1:] == (1,) else y)
            self.labels = table.count

    def answer(self, X: Any, classes: np.ndarray | None) -> np.ndarray:
        fitted: Any = self.fitted
        if classes is None:
            return fitted.predict(X).reshape(X.shape[0], -1)
        if hasattr(fitted, "predict_proba"):
            own = fitted.predict_proba(X)
        elif hasattr(fitted, "decision_function"):
            scores = fitted.decision_function(X)
            own = softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1)
        else:
            return coded(fitted.predict(X), classes)
        return own @ coded(fitted.classes_, classes)
