"""From held-out residuals to the blend's weights, and from blended scores to probabilities."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import softmax

from tlstream.state import stored

PULL = 12.0  # times √(rows / outputs): how many labels' worth of loss it costs to leave the prior altogether
DOUBT = 0.25  # the odds, before any label, that no source is of use
HOPELESS = 1000.0  # times the least loss
NEGLIGIBLE = 0.015
POWER_ROWS = 4.0


@stored("Evidence")
class Evidence:
    """How the experts did on held-out rows: the sums of products of their residuals, over `rows` rows of `outputs`.

    A loss per row below `floor` counts as that much, and `caution` divides the whole of the evidence.

    >>> evidence = Evidence(np.diag([10.0, 1000.0]), 100, 2)
    >>> evidence.weigh(np.ones(2), np.ones(2, bool), np.array([False, True])).round(1).tolist()
    [1.0, 0.0]
    """

    def __init__(
        self, products: np.ndarray, rows: float, outputs: int, floor: float = 0.0, caution: float = 1.0
    ) -> None:
        losses = np.diag(products)
        # In units of the best expert's loss on one row, a loss is about twice a negative log likelihood.
        unit = max(losses.min() / rows, 1e-12 * losses.max() / rows, floor) if losses.any() else 1.0
        self.products, self.pull = products / (unit * caution), PULL * np.sqrt(max(rows, 8) / max(outputs, 2))
        self.doubt = DOUBT / caution
        self.firm = 1e3 * (self.pull + rows)

    def weigh(self, prior: np.ndarray, seated: np.ndarray, wary: np.ndarray) -> np.ndarray:
        """Weights of 0 or more that sum to 1 over the `seated` experts. The `wary` do not take a source at its word.

        They are averaged over two beliefs: that all experts are as good as `prior` says, and that only the wary are.
        """
        beliefs = [self.nearest(prior, seated), self.nearest(prior * wary, seated)]
        odds = softmax([-beliefs[0][1], np.log(self.doubt) - beliefs[1][1] if (prior * wary).any() else -np.inf])
        weights = odds[0] * beliefs[0][0] + odds[1] * beliefs[1][0]
        weights[weights < NEGLIGIBLE * weights.max()] = 0.0
        return weights / weights.sum()

    def nearest(self, prior: np.ndarray, seated: np.ndarray) -> tuple[np.ndarray, float]:
        """The weights that minimise the held-out squared error plus a pull to `prior`, and that minimum."""
        losses = np.diag(self.products)
        seated = seated & (losses <= HOPELESS * (losses[seated].min() + 1))
        products, prior = self.products[seated][:, seated], prior[seated] + 1e-12
        prior /= prior.sum()
        # The constant holds the sum at 1.
        root = np.linalg.cholesky(products + self.pull * np.eye(len(prior)) + self.firm)
        wanted = solve_triangular(root, self.pull * prior + self.firm, lower=True, check_finite=False)
        weights = nnls(root.T, wanted, maxiter=50 * len(prior))[0]
        weights /= weights.sum()
        everyone = np.zeros(len(seated))
        everyone[seated] = weights
        return everyone, weights @ products @ weights + self.pull * ((weights - prior) ** 2).sum()


def log_odds(F: np.ndarray, softness: float) -> np.ndarray:
    """Scores are least-squares estimates of probabilities, and may dip below 0: bend them back, keeping their order."""
    return np.log(np.logaddexp(0.0, np.maximum(F / softness, -30.0)))


def normalised(L: np.ndarray) -> np.ndarray:
    """Each row's softmax. SciPy's takes a fifth of the time in which one row is predicted."""
    P = np.exp(L - L.max(axis=1, keepdims=True))
    return P / P.sum(axis=1, keepdims=True)


def usual_power(rarity: float) -> float:
    """An average of experts is less sure than it might be, but overstates a rare class only a little."""
    return 1.4 - 0.33 * rarity


def fit_power(L: np.ndarray, Y: np.ndarray, weights: np.ndarray, rarity: float) -> float:
    """The `a` for which softmax(a·L) best explains held-out labels, by Newton's method from a usual value."""
    usual, firmness = usual_power(rarity), POWER_ROWS * (1 + 100 * rarity)
    power, observed = usual, (L * Y).sum(axis=1)
    for _ in range(3):
        P = normalised(power * L)
        expected = (P * L).sum(axis=1)
        slope = weights @ (observed - expected) - firmness * (power - usual)
        curvature = weights @ ((P * L * L).sum(axis=1) - expected**2) + firmness
        power = float(np.clip(power + slope / curvature, power / 2, power * 2))
    return power
