"""The target-only expert that follows the latest labels closely: exact kernel regression on them."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from tlstream.state import stored
from tlstream.transfer.blend.corrections import inverted
from tlstream.transfer.experts.neighbours import squared_distances

NOISE = 0.1


@stored("LocalExpert")
class Local:
    """A Gaussian process with the kernel exp(-‖a - b‖) + `level`."""

    def __init__(self, level: float) -> None:
        self.level, self.rows, self.dual = level, np.empty((0, 0)), np.empty((0, 0))

    def fit(self, Z: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the Cholesky factor of the rows' covariance."""
        self.rows = np.ascontiguousarray(Z)
        K = self._kernel(Z.astype(float))
        K[np.diag_indices(len(K))] += NOISE / np.minimum(weights + 1e-9, 1.0)
        factor = dpotrf(K.T, overwrite_a=True)[0]
        self.dual = np.ascontiguousarray(dpotrs(factor, residuals)[0])
        return factor

    def held_out(self, Z: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`fit`, and return what each row's residuals would be had it been left out."""
        root = inverted(self.fit(Z, residuals, weights))
        return self.dual / np.einsum("ij,ij->i", root, root)[:, None]

    def predict(self, Z: np.ndarray) -> np.ndarray:
        return self._kernel(Z) @ self.dual

    def _kernel(self, Z: np.ndarray) -> np.ndarray:
        # Without the small constant, the root would magnify rounding errors near 0.
        K = squared_distances(Z, self.rows.astype(float))
        K += 1e-6
        np.exp(np.negative(np.sqrt(K, out=K), out=K), out=K)
        K += self.level
        return K
