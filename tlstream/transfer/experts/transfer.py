"""KMM-weighted parameter transfer, with a squared loss.

The source's weights come from kernel ridge regression on the pool, reweighted towards the target. The target's are
those plus a penalised difference in the same kernel's features, which is this expert's block of the correction.
"""

from typing import Self

import numpy as np

from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.ridge import Expansion
from tlstream.transfer.training import Source, Training

KERNEL_RANK = 96  # of each view's block; the correction costs the square of all blocks' ranks


def kernel_block(training: Training, view: str) -> Block:
    kernel = training.kernel(view)
    return Block(kernel.expansion, kernel.left_open(), training.reference, KERNEL_RANK)


class ParameterTransfer(Expert):
    name, prior, family, aligns = "transfer", 2.0, "kernels", False

    def __init__(self, basis: Expansion, coef: np.ndarray, unexplained: float, difference: Block) -> None:
        self.basis, self.coef, self.unexplained, self.difference = basis, coef, unexplained, difference

    @classmethod
    def fit(cls, source: Source) -> Self:
        kernel, ridge = source.training.kernel("joint"), source.ridge("joint")
        if "joint" not in (shared := source.training.shared):
            shared["joint"] = kernel_block(source.training, "joint")
        return cls(kernel.expansion, kernel.lift(ridge.coef, ridge.constant), ridge.unexplained, shared["joint"])

    def scores(self, batch: Batch) -> np.ndarray:
        return batch[self.basis] @ self.coef

    def blocks(self, training: Training) -> dict[str, Block]:
        return {"joint": self.difference}
