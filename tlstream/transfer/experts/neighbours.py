"""The nearest pool rows, mixed with kernel regression on the rows' directions."""

from typing import Self

import numpy as np

from tlstream.kernels.nystroem import draw
from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.experts.transfer import kernel_block
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.nearest import Neighbours
from tlstream.transfer.features.ridge import Expansion
from tlstream.transfer.training import FEWEST_UNLABELLED, Source, Training

COUNT, SHARPNESS = 6, 4.0  # a row's neighbours, and how fast their weights fall with distance
TRIED_ROWS = 512  # enough to tell two views apart, at a quarter of the cost of all


def closest(source: Source, usual: str, other: str) -> tuple[str, Neighbours, float]:
    """The view in which a source row's neighbours best tell its label, and the share of variance that they miss."""
    Y, found = source.Y[source.distinct], []
    tried = draw(len(Y), TRIED_ROWS, np.random.default_rng(source.training.seed))
    if source.training.classes is not None and len(tried) - Y[tried].sum(axis=0).max() < FEWEST_UNLABELLED:
        # So few rows of the other classes would make the figure a matter of luck.
        tried = np.arange(len(Y))
    for view in (usual, other):
        kernel = source.training.kernel(view)
        near = Neighbours(kernel.expansion.view, kernel.rows[source.place][source.distinct], COUNT, SHARPNESS, False)
        errors = near.weights(near.anchors[tried], skip_self=True) @ Y - Y[tried]
        found.append((view, near, float((errors**2).sum(axis=1).mean() / (Y.var(axis=0).sum() or 1.0))))
    return found[found[1][2] + 0.01 < 0.9 * found[0][2]]


class NearestRows(Expert):
    name, prior, family, aligns = "neighbours", 1.5, "kernels", False

    def __init__(self, near: Neighbours, labels: np.ndarray, basis: Expansion, coef: np.ndarray, missed: float) -> None:
        self.near, self.labels, self.basis, self.coef, self.unexplained = near, labels, basis, coef, missed

    @classmethod
    def fit(cls, source: Source) -> Self:
        _, near, missed = closest(source, "direction", "joint")
        kernel, ridge = source.training.kernel("direction"), source.ridge("direction")
        share = 0.5 if source.training.classes is not None else 1 / (1 + (missed / max(ridge.unexplained, 1e-9)) ** 2)
        coef = (1 - share) * kernel.lift(ridge.coef, ridge.constant)
        return cls(near, share * source.Y[source.distinct], kernel.expansion, coef, min(missed, ridge.unexplained))

    def scores(self, batch: Batch) -> np.ndarray:
        return batch[self.near] @ self.labels + batch[self.basis] @ self.coef

    def blocks(self, training: Training) -> dict[str, Block]:
        return {"direction": kernel_block(training, "direction")}
