"""Kernel ridge regression after each domain is centred and scaled by itself, which undoes an offset or a gain.

For classes it is then self-trained: refitted a few times to its own answers on the target's unlabelled rows.
"""

from typing import Self

import numpy as np

from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.experts.transfer import kernel_block
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.ridge import Expansion
from tlstream.transfer.training import ALIGNING, Source, Training


class Aligned(Expert):
    name, prior, family = "aligned", 3.0, "kernels"

    def __init__(self, terms: list[tuple[Expansion, np.ndarray]], unexplained: float) -> None:
        self.terms, self.unexplained = terms, unexplained

    @classmethod
    def fit(cls, source: Source) -> Self:
        training, terms = source.training, []
        for view, share in source.aligning.items():
            kernel, ridge = training.kernel(view), source.ridge(view)
            if training.classes is not None and training.enough_unlabelled:
                coef = training.self_trainer(view).taught(source.first_guess, source.mean)
            else:
                coef = kernel.lift(ridge.coef, ridge.constant)
            terms.append((kernel.expansion, share * coef))
        return cls(terms, sum(share * source.ridge(view).unexplained for view, share in source.aligning.items()))

    def scores(self, batch: Batch) -> np.ndarray:
        return np.add.reduce([batch[basis] @ coef for basis, coef in self.terms])

    def blocks(self, training: Training) -> dict[str, Block]:
        return {view: kernel_block(training, view) for view in ALIGNING}
