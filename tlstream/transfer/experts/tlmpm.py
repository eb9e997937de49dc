"""TL-MPM: the labels' running class moments, shrunk towards those of the KMM-weighted pools. Every label moves it."""

import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tlstream.methods.moments import ClassMoments
from tlstream.methods.mpm import Planes
from tlstream.transfer.experts.learning import HeldOut, LearningExpert, cross_fitted
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.odds import from_log_odds
from tlstream.transfer.features.ridge import spectrum
from tlstream.transfer.labels.log import WINDOW, LabelBatch
from tlstream.transfer.training import Training

if TYPE_CHECKING:
    from tlstream.transfer.panel import Panel

TRANSFER = 0.3  # λ
SOURCE_ROWS = 100  # how many target rows the sources' moments count for
MOST_CLASSES = 100  # there is a plane for every pair
RANK = 40  # each pair of classes solves a system of this size at every label
RIDGE = 0.5  # of the mean variance within a class
WEIGHT = 0.05  # to start from; the correction moves it by the labels' evidence


class MinimaxSpace:
    """The leading kernel features of the own view, and the sources' class moments in them."""

    def __init__(self, training: Training) -> None:
        kernel = training.kernel("own")
        everyone = np.vstack(kernel.features)
        axes = spectrum(everyone - everyone.mean(axis=0))[1][:, :RANK]
        self.basis, self.coef = kernel.expansion, kernel.lift(axes, np.zeros(axes.shape[1]))
        self.source: ClassMoments | None = None
        if sources := training.sources:
            Z = (np.vstack(kernel.features[:-1]) @ axes).astype(float)
            codes = np.concatenate([source.Y.argmax(axis=1) for source in sources])
            weights = np.concatenate([source.small_weights for source in sources])
            self.source = ClassMoments(Z.shape[1]).update(Z, codes, weights)

    def __call__(self, batch: Batch) -> np.ndarray:
        return batch[self.basis] @ self.coef


class Minimax(LearningExpert):
    name, uses_source, exact = "tlmpm", True, True

    def __init__(self, space: MinimaxSpace, classes: np.ndarray, moments: ClassMoments) -> None:
        self.space, self.classes, self.moments, self.weight = space, classes, moments, 0.0
        self.held_out = HeldOut(np.empty(0, int), np.empty((0, len(classes))))
        told, self.source_counts = space.source or moments, np.full(len(classes), 1e-3)
        if space.source:
            self.source_counts[space.source.classes] += SOURCE_ROWS * space.source.counts / space.source.counts.sum()
        within = np.einsum("k,kii->", told.counts, told.covariances) / max(told.counts.sum(), 1) / space.coef.shape[1]
        settings = {"transfer": TRANSFER, "shrinkage": SOURCE_ROWS / len(classes), "ridge": RIDGE * within + 1e-4}
        self.planes = Planes(range(len(classes)), moments, space.source, tol=0.05, **settings)

    @classmethod
    def fit(cls, panel: "Panel", rows: LabelBatch, batch: Batch, weights: np.ndarray, before: Any) -> Self | None:
        space, classes = panel.minimax, panel.classes
        if space is None or classes is None or not (len(rows) or space.source):
            return None
        if not len(rows):
            expert = cls(space, classes, ClassMoments(space.coef.shape[1], range(len(classes))))
        else:
            taken = rows.window(WINDOW, by_class=True)
            rows, weights = rows[taken], rows.stands_for(taken, weights, by_class=True)
            Z, codes = batch.take(taken)[space], np.searchsorted(classes, rows.y)

            def fit(at: np.ndarray) -> Any:
                blank = ClassMoments(Z.shape[1], range(len(classes)))
                return cls(space, classes, blank.update(Z[at], codes[at], weights[at]) if len(at) else blank)

            expert, expert.held_out = cross_fitted(rows, fit, lambda model, at: model._probabilities(Z[at]), folds=2)
        expert.weight = WEIGHT * panel.kernel_share * bool(len(rows))
        return expert

    def updated(self, rows: LabelBatch, batch: Batch) -> Self:
        expert, codes, held = copy.copy(self), np.searchsorted(self.classes, rows.y), self.held_out
        if self.weight:
            said = np.vstack([held.scores, self.scores(batch)])
            expert.held_out = HeldOut(np.r_[held.serials, rows.serial], said)
        expert.moments, expert.planes = copy.copy(self.moments), copy.copy(self.planes)
        expert.moments.update(batch[self.space], codes, rows.weight)
        expert.planes.refit(expert.moments, self.space.source, np.unique(codes).tolist())
        return expert

    def scores(self, batch: Batch) -> np.ndarray:
        return self._probabilities(batch[self.space])

    def _probabilities(self, Z: np.ndarray) -> np.ndarray:
        scores = np.maximum(self.planes.logits(Z), -1e6) / 2 + np.log(self.moments.counts + self.source_counts)
        return from_log_odds(scores) if len(self.classes) > 1 else np.ones((len(Z), 1))
