"""Experts that learn from target labels. The correction sees only what they say of rows that they had not learned."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from tlstream.transfer.features.batch import Batch
from tlstream.transfer.labels.log import LabelBatch

if TYPE_CHECKING:
    from tlstream.transfer.panel import Panel

Model = TypeVar("Model")
MANY_LABELS = 4096  # from here on, a model of half the labels is nearly as good as one of all


class HeldOut:
    """What an expert said of the labelled rows with these sorted `serials` while it did not know their labels."""

    def __init__(self, serials: np.ndarray, scores: np.ndarray) -> None:
        self.serials, self.scores = serials, scores.astype(np.float32)

    def over(self, serials: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """`scores`, with the held-out ones wherever there are any."""
        if not len(self.serials):
            return scores
        places = np.minimum(self.serials.searchsorted(serials), len(self.serials) - 1)
        return np.where((self.serials[places] == serials)[:, None], self.scores[places], scores)


def cross_fitted(
    rows: LabelBatch,
    fit: Callable[[np.ndarray], Model],
    predict: Callable[[Model, np.ndarray], np.ndarray],
    folds: int,
) -> tuple[Model, HeldOut]:
    """A model of all `rows`, and each fold's scores by a model of the others. Both functions take positions."""
    everyone = np.arange(len(rows))
    folds = min(2 if len(rows) >= MANY_LABELS else folds, len(rows))
    # Dealt in the order of the labels, so that each fold has its share of every class.
    order = np.argsort(rows.y.reshape(len(rows), -1)[:, 0], kind="stable")
    said = [predict(fit(np.delete(everyone, out)), out) for out in (order[fold::folds] for fold in range(folds))]
    places = np.argsort(np.concatenate([order[fold::folds] for fold in range(folds)]))
    return fit(everyone), HeldOut(rows.serial, np.vstack(said)[places])


class LearningExpert:
    """Refitted from the labels each time that they have grown.

    Attributes
    ----------
    name : what `status` and `experts_` call it.
    uses_source : whether a source's labels went into it.
    exact : as in `Expert`.
    weight : its share of the opinion that the correction starts from. At 0 it answers only when asked alone.
    """

    name: ClassVar[str]
    uses_source: ClassVar[bool]
    exact: ClassVar[bool] = False
    weight: float
    held_out: HeldOut

    @classmethod
    def fit(cls, panel: "Panel", rows: LabelBatch, batch: Batch, weights: np.ndarray, before: Any) -> Self | None:
        """`batch` has the features of `rows`, and `before` is its last fit or None. None if the labels are too few."""
        raise NotImplementedError

    def scores(self, batch: Batch) -> np.ndarray:
        """As `Expert.scores`."""
        raise NotImplementedError

    def updated(self, rows: LabelBatch, batch: Batch) -> Self:
        """This expert after a few more labels. Most wait for their next refit."""
        return self
