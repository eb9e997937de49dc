"""Parameter transfer as it answers when asked alone: the source's weights, plus a difference of its own."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tlstream.transfer.correction.solver import Whitened
from tlstream.transfer.experts.learning import LearningExpert
from tlstream.transfer.experts.transfer import ParameterTransfer
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.training import coded

if TYPE_CHECKING:
    from tlstream.transfer.panel import Panel

LABELS = 1024  # the latest
LEVEL = 0.5  # the level's prior standard deviation; that of the kernel's difference is the noise's


class TransferAlone(LearningExpert):
    """It has no weight in the model, where the one correction learns this difference beside all the others."""

    name, uses_source = ParameterTransfer.name, True

    def __init__(self, sources: list[ParameterTransfer], weights: np.ndarray, level: np.ndarray) -> None:
        self.sources, self.weights, self.level, self.weight = sources, weights, level, 0.0

    @classmethod
    def fit(cls, panel: "Panel", rows: LabelBatch, batch: Batch, weights: np.ndarray, before: Any) -> Self | None:
        sources = [expert for expert in panel.experts.values() if isinstance(expert, ParameterTransfer)]
        if not (sources and len(rows)):
            return None
        taken = np.arange(len(rows))[-LABELS:]
        batch, root = batch.take(taken), np.sqrt(weights[taken])[:, None]
        left = coded(rows.y[taken], panel.classes) - np.mean([source.scores(batch) for source in sources], axis=0)
        system = Whitened(root * np.hstack([np.full_like(root, LEVEL), sources[0].difference.features(batch)]))
        solved = system.A.T @ system.residuals(root * left)
        return cls(sources, solved[1:], LEVEL * solved[0])

    def scores(self, batch: Batch) -> np.ndarray:
        said = np.mean([source.scores(batch) for source in self.sources], axis=0)
        return said + self.level + self.sources[0].difference.features(batch) @ self.weights
