"""From held-out residuals to the blend's weights, and from blended scores to probabilities."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import softmax

PULL = 20.0  # how many labels' worth of loss it costs to move all the weight away from the prior
NEGLIGIBLE = 0.015
USUAL_POWER, POWER_ROWS = 1.2, 6.0


def weigh(products: np.ndarray, rows: float, prior: np.ndarray) -> np.ndarray:
    """The weights, 0 or more and summing to 1, that minimise the held-out squared error plus a pull to the prior.

    `products` holds the sums of products of the experts' residuals over `rows` rows.

    >>> weigh(np.diag([10.0, 1000.0]), 100, np.array([1.0, 1.0])).round(1).tolist()
    [1.0, 0.0]
    """
    weights = prior / prior.sum() if prior.any() else np.full(len(prior), 1 / len(prior))
    if rows and products.any():
        losses = np.diag(products)
        unit = max(losses.min(), 1e-4 * np.median(losses), 1e-9 * losses.max()) / rows
        firm = 1e3 * (PULL + rows)  # holds the sum at 1
        root = np.linalg.cholesky(products / unit + PULL * np.eye(len(prior)) + firm)
        wanted = solve_triangular(root, PULL * weights + firm, lower=True, check_finite=False)
        weights = nnls(root.T, wanted, maxiter=50 * len(prior))[0]
    weights[weights < NEGLIGIBLE * weights.max()] = 0.0
    return weights / weights.sum()


def log_odds(F: np.ndarray, softness: float) -> np.ndarray:
    """Scores are least-squares estimates of probabilities, and may dip below 0: bend them back, keeping their order."""
    return np.log(np.logaddexp(0.0, np.maximum(F / softness, -30.0)))


def fit_power(L: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> float:
    """The `a` for which softmax(a·L) best explains held-out labels, by Newton's method from a usual value."""
    power, observed = USUAL_POWER, (L * Y).sum(axis=1)
    for _ in range(3):
        P = softmax(power * L, axis=1)
        expected = (P * L).sum(axis=1)
        slope = weights @ (observed - expected) - POWER_ROWS * (power - USUAL_POWER)
        curvature = weights @ ((P * L * L).sum(axis=1) - expected**2) + POWER_ROWS
        power = float(np.clip(power + slope / curvature, power / 2, power * 2))
    return power
