"""Kernel ridge regression after each domain is centred and scaled by itself, which undoes an offset or a gain."""

from typing import Self

import numpy as np

from tlstream.state import stored
from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.experts.transfer import kernel_block
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.ridge import Expansion
from tlstream.transfer.training import ALIGNING, Source, Training


@stored("AlignedExpert")
class Aligned(Expert):
    name, prior, family = "aligned", 2.0, "kernels"

    def __init__(self, terms: list[tuple[Expansion, np.ndarray]], unexplained: float) -> None:
        self.terms, self.unexplained = terms, unexplained

    @classmethod
    def fit(cls, source: Source) -> Self | None:
        terms = []
        for view, share in source.aligning.items():
            kernel, ridge = source.training.kernel(view), source.ridge(view)
            terms.append((kernel.expansion, share * kernel.lift(ridge.coef, ridge.constant)))
        return cls(terms, source.ridge("own").unexplained)

    def scores(self, batch: Batch) -> np.ndarray:
        return np.add.reduce([batch[basis] @ coef for basis, coef in self.terms])

    def blocks(self, training: Training) -> dict[str, Block]:
        return {view: kernel_block(training, view) for view in ALIGNING}
