"""What an expert is. To add one, write a subclass in a file of its own and list it in `roster`."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from tlstream.transfer.features.batch import Basis, Batch, Gather
from tlstream.transfer.features.ridge import spectrum
from tlstream.transfer.training import Source, Training


class Block:
    """Features for the correction, `basis` times `matrix` less `centre`, whose weights share one prior variance.

    They are the `rank` principal directions of `basis` times `coef` on the `reference` rows. There they have a mean of
    0 and a mean squared length of 1, unless `keep_size`.
    """

    def __init__(self, basis: Basis, coef: Any, reference: Batch, rank: int, keep_size: bool = False) -> None:
        columns = reference[basis]
        F = (columns.tocsr() if isinstance(columns, Gather) else columns) @ coef
        F, coef = (A.toarray() if sparse.issparse(A) else A for A in (F, coef))
        centre = F.mean(axis=0)
        F = (F - centre).astype(np.float32)
        # The exact directions cost the cube of the width.
        wide = F.shape[1] > 4 * rank
        axes = randomized_svd(F, rank, n_iter=1, random_state=0)[2].T if wide else spectrum(F)[1][:, :rank]
        F, coef, centre = F @ axes, coef @ axes, centre @ axes
        size = float(np.sqrt((F * F).sum(axis=1).mean()))
        factor = 1.0 if keep_size else 1 / size if size > 1e-5 else 0.0
        self.basis, self.matrix, self.centre = basis, np.ascontiguousarray(factor * coef, float), factor * centre

    def features(self, batch: Batch) -> np.ndarray:
        return batch[self.basis] @ self.matrix - self.centre


class Expert:
    """An opinion of the target's rows that needs no target label.

    Attributes
    ----------
    name : what `status` and `experts_` call it.
    prior : its share of the opinion before labels, up to a factor, if it did as well as the others on the source.
    family : the experts of a family stand or fall together; see `weighing`.
    exact : whether its scores for classes are true probabilities.
    aligns : False for a kernel that takes the target's values as they are, and so fails where they lie far off.
    unexplained : the share of the labels' variance that it missed on the source's held-out rows.
    """

    name: ClassVar[str]
    prior: ClassVar[float]
    family: ClassVar[str]
    exact: ClassVar[bool] = False
    aligns: ClassVar[bool] = True
    unexplained: float

    @classmethod
    def fit(cls, source: Source) -> Self | None:
        """None if it has nothing to say about such rows."""
        raise NotImplementedError

    def scores(self, batch: Batch) -> np.ndarray:
        """A column for each output, or estimates of each class's probability, which may stray beyond 0 and 1."""
        raise NotImplementedError

    def blocks(self, training: Training) -> dict[str, Block]:
        """Features in which labels may correct it, by the name of their prior in `correction.priors`."""
        return {}
