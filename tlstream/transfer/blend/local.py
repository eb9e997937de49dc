"""The target-only expert that follows the latest labels closely: exact kernel regression on them."""

import numpy as np

from tlstream.state import stored
from tlstream.transfer.blend.corrections import inverse_root
from tlstream.transfer.experts.neighbours import squared_distances

NOISE = 0.1


@stored("LocalExpert")
class Local:
    """A Gaussian process with the kernel exp(-‖a - b‖) + `level`."""

    def __init__(self, level: float) -> None:
        self.level, self.rows, self.dual = level, np.empty((0, 0)), np.empty((0, 0))

    def fit(self, Z: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the rows' held-out residuals."""
        self.rows = Z
        K = self._kernel(Z.astype(float))
        K[np.diag_indices(len(K))] += NOISE / np.minimum(weights + 1e-9, 1.0)
        root = inverse_root(K)
        self.dual = root @ (root.T @ residuals)
        return self.dual / np.einsum("ij,ij->i", root, root)[:, None]

    def predict(self, Z: np.ndarray) -> np.ndarray:
        return self._kernel(Z) @ self.dual

    def _kernel(self, Z: np.ndarray) -> np.ndarray:
        # Without the small constant, the root would magnify rounding errors near 0.
        return np.exp(-np.sqrt(squared_distances(Z, self.rows.astype(float)) + 1e-6)) + self.level
