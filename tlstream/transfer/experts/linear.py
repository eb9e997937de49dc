"""Logistic or ridge regression after each domain is centred and scaled by itself."""

from typing import Self

import numpy as np

from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.features.batch import Basis, Batch
from tlstream.transfer.features.glm import fit_glm
from tlstream.transfer.features.odds import from_log_odds
from tlstream.transfer.features.ridge import Ridge
from tlstream.transfer.training import Source, Training, coded

VARIANCE, MOST_COLUMNS = 0.3, 30  # a coefficient's prior variance is this for each column, up to so many
LINEAR_RANK = 128  # as many as a view has principal directions


def linear_block(training: Training) -> Block:
    own = training.kernel("own")
    return Block(own.expansion.view, np.eye(own.rows[-1].shape[1]), training.reference, LINEAR_RANK)


class Linear(Expert):
    name, prior, family = "linear", 1.5, "kernels"

    def __init__(
        self, view: Basis, coef: np.ndarray, start: np.ndarray, spread: np.ndarray | None, unexplained: float
    ) -> None:
        self.view, self.coef, self.start, self.spread, self.unexplained = view, coef, start, spread, unexplained

    @classmethod
    def fit(cls, source: Source) -> Self:
        kernel, classes, (_, y, weights) = source.training.kernel("own"), source.training.classes, source.small
        rows = kernel.rows[source.place]
        ridge = Ridge(rows, source.Y, weights, source.copies)
        if classes is None or len(own := np.unique(y)) < 2:
            return cls(kernel.expansion.view, ridge.coef, ridge.constant, None, ridge.unexplained)
        coef, start = fit_glm(rows, y, weights, True, VARIANCE * min(rows.shape[1], MOST_COLUMNS))
        return cls(kernel.expansion.view, coef, start, coded(own, classes), ridge.unexplained)

    def scores(self, batch: Batch) -> np.ndarray:
        F = self.start + batch[self.view] @ self.coef
        return F if self.spread is None else from_log_odds(F) @ self.spread

    def blocks(self, training: Training) -> dict[str, Block]:
        return {"linear": linear_block(training)}
