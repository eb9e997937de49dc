"""Parameter transfer with a squared loss: each expert's opinion is the prior mean, and labels add a correction.

For features ψ, residuals r and row weights W, the correction is β = A⁻¹ψᵀWr with A = ψᵀWψ + Λ. Leaving row i out
turns its residual e into e / (1 - wᵢ ψᵢᵀA⁻¹ψᵢ), so every label judges every expert without a second fit.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from tlstream.state import stored


def inverse_root(A: np.ndarray) -> np.ndarray:
    """The triangular R with A⁻¹ = RRᵀ."""
    return dtrtri(dpotrf(A)[0], overwrite_c=True)[0]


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
        self.past, self.past_pull = self._sums(P.astype(float), self._own(residuals), weights)

    def fit(self, P: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit to the retired rows and these. Return these rows' held-out residuals."""
        P, own = P.astype(float), self._own(residuals)
        A, pull = self._sums(P, own, weights)
        root = inverse_root(A)
        coef, spread = root @ (root.T @ pull), P @ root
        self.coef = coef.reshape(self.coef.shape)
        kept = 1 - weights * np.einsum("ij,ij->i", spread, spread)
        return ((own - P @ coef) / np.maximum(kept, 1e-9)[:, None]).reshape(len(P), *self.coef.shape[1:])

    def doubt(self, P: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Rows whose products are the covariance of the correction at the candidates, in units of the noise."""
        return candidates @ inverse_root(self.past + (P.T * weights) @ P)

    def _own(self, residuals: np.ndarray) -> np.ndarray:
        return residuals[:, self.experts].reshape(len(residuals), self.past_pull.shape[1]).astype(float)

    def _sums(self, P: np.ndarray, own: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        root = np.sqrt(weights)[:, None]
        P = P * root
        return self.past + P.T @ P, self.past_pull + P.T @ (own * root)
