"""The source's Markov-resampled SVM, the one expert that has seen every source row."""

from typing import Self

import numpy as np

from tlstream.transfer.experts.expert import Expert
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.sources.summary import SourceSummary
from tlstream.transfer.training import Source


class SourceSVM(Expert):
    name, prior, family, exact, aligns = "source", 0.3, "svm", True, False

    def __init__(self, summary: SourceSummary, classes: np.ndarray | None) -> None:
        self.summary, self.classes, self.unexplained = summary, classes, summary.plan.unexplained

    @classmethod
    def fit(cls, source: Source) -> Self:
        return cls(source.summary, source.training.classes)

    def scores(self, batch: Batch) -> np.ndarray:
        return self.summary.answer(batch.X, self.classes)
