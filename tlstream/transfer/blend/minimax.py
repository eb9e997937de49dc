"""TL-MPM as an expert: the labels' running class moments, shrunk towards the KMM-weighted pools'."""

import numpy as np
from scipy.special import softmax

from tlstream.methods.moments import ClassMoments
from tlstream.methods.mpm import Planes
from tlstream.state import stored

TRANSFER = 0.3  # λ
SOURCE_ROWS = 100  # how many target rows the sources' moments count for
MOST_CLASSES = 100  # there is a plane for every pair


@stored("MinimaxExpert")
class Minimax:
    def __init__(
        self, classes: int, source: ClassMoments | None, Z: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> None:
        self.source = source
        self.moments = ClassMoments(Z.shape[1], range(classes)).update(Z.astype(float), codes, weights)
        told = source or self.moments
        ridge = 0.5 * np.einsum("k,kii->", told.counts, told.covariances) / max(told.counts.sum(), 1) / Z.shape[1]
        self.planes = Planes(
            range(classes),
            self.moments,
            source,
            transfer=TRANSFER,
            shrinkage=SOURCE_ROWS / classes,
            ridge=float(ridge) + 1e-4,
            tol=0.05,
        )

    def learn(self, Z: np.ndarray, codes: np.ndarray) -> None:
        self.moments.update(Z.astype(float), codes)
        self.planes.refit(self.moments, self.source, np.unique(codes).tolist())

    def predict(self, Z: np.ndarray) -> np.ndarray:
        counts = self.moments.counts + 1e-3
        if self.source:
            counts[self.source.classes] += SOURCE_ROWS * self.source.counts / self.source.counts.sum()
        return softmax(np.maximum(self.planes.logits(Z), -1e6) / 2 + np.log(counts), axis=1)
