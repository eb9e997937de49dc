"""Parameter transfer with a squared loss: each expert's opinion is the prior mean, and labels add a correction.

For features ψ, residuals r and row weights W, the correction is β = A⁻¹ψᵀWr with A = ψᵀWψ + Λ. Leaving row i out
turns its residual e into e / (1 - wᵢ ψᵢᵀA⁻¹ψᵢ), so every label judges every expert without a second fit.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from tlstream.state import stored


def inverted(factor: np.ndarray) -> np.ndarray:
    """From the Cholesky factor of A, the triangular R with A⁻¹ = RRᵀ."""
    return dtrtri(factor, overwrite_c=True)[0]


@stored("Correction")
class Correction:
    """The corrections of the experts that share features and a prior. The last feature is the constant 1."""

    def __init__(self, features: str, experts: list[int], precision: np.ndarray, outputs: int) -> None:
        self.features, self.experts = features, np.array(experts)
        self.past = np.diag(precision)
        self.past_pull = np.zeros((len(precision), len(experts) * outputs))
        self.coef = np.zeros((len(precision), len(experts), outputs))

    def retire(self, P: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> None:
        """Keep of these rows only the sums that the fit needs."""
        self.past, self.past_pull = self._sums(P, residuals, weights)

    def fit(self, P: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit to the retired rows and these. Return A's Cholesky factor."""
        A, pull = self._sums(P, residuals, weights)
        factor = dpotrf(A)[0]
        self.coef = np.ascontiguousarray(dpotrs(factor, pull)[0]).reshape(self.coef.shape)
        return factor

    def held_out(self, P: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`fit`, and return what each row's residuals would be had it been left out."""
        spread = P @ inverted(self.fit(P, residuals, weights)).astype(np.float32)
        kept = 1 - weights * np.einsum("ij,ij->i", spread, spread)
        fitted = (P @ self.coef.reshape(len(self.coef), -1)).reshape(len(P), *self.coef.shape[1:])
        return (residuals[:, self.experts] - fitted) / np.maximum(kept, 1e-5)[:, None, None]

    def doubt(self, P: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Rows whose products are the covariance of the correction at the candidates, in units of the noise."""
        return candidates @ inverted(dpotrf(self.past + (P.T * weights) @ P)[0])

    def _sums(self, P: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        root = np.sqrt(weights)[:, None]
        P, own = P * root, residuals[:, self.experts].reshape(len(P), self.past_pull.shape[1])
        return self.past + P.T @ P, self.past_pull + P.T @ (own * root)
