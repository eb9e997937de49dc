"""How labels scatter around the latent scores F that the correction is linear in.

| Labels       | F                         | Likelihood                                             |
| ------------ | ------------------------- | ------------------------------------------------------ |
| numbers      | the standardised outputs  | Gaussian, wider for larger amounts                     |
| two classes  | the log odds              | Bernoulli                                              |
| more classes | each class's probability  | Gaussian on 0/1 columns, so all share one factorisation |
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from tlstream.transfer.features.odds import from_log_odds, normalised_exp

SOFTNESS = 0.06  # least-squares scores are bent into (0, 1) within this distance of either end
KNEE = 0.03  # the same for many classes, towards 0
SHARPNESS_FIRMNESS = 8.0  # the prior precision of many classes' power, which few labels must not move
LEAST_CURVATURE, LEAST_PROBABILITY = 1e-4, 1e-7  # keep Newton steps and log odds finite
MOST_SHIFT = 0.9  # in log odds
RARELY_NEGATIVE = 0.05  # an amount may have this share of negative values, as sales have refunds
USUAL_POWER, POWER_FIRMNESS = 0.7, 20.0  # between counts (0.5) and prices (1); and the prior precision of that
SMALLEST_AMOUNT = 0.1  # of the typical one; the spread shrinks no further below it


class Likelihood:
    """`outputs` is the number of free columns of F. With `noise` None, the curvature alone sets the noise."""

    outputs: int
    noise: float | None

    def latent(self, scores: np.ndarray, exact: bool) -> np.ndarray:
        """F from an expert's scores, which are `exact` probabilities or may stray beyond 0 and 1."""
        return scores

    def answer(self, F: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Probabilities or outputs. `start` is F before the correction."""
        raise NotImplementedError

    def averaged(self, F: np.ndarray, variance: float) -> np.ndarray:
        """The F whose answer is the mean answer, if F has this variance."""
        return F

    def scale(self, start: np.ndarray) -> np.ndarray:
        """How large each row's noise and correction are, against a typical row's."""
        return np.ones(len(start))

    def step(self, F: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step for F from each row's label alone, and its curvature at unit noise."""
        return self.latent(Y, True) - F, np.ones(len(F))


class Numbers(Likelihood):
    """F = (y - `centre`) / `unit`. Noise grows as the amount to the `power`, and no answer is below `floor`."""

    noise: float

    def __init__(self, centre: np.ndarray, unit: np.ndarray, noise: float) -> None:
        self.centre, self.unit, self.noise, self.outputs = centre, unit, noise, len(centre)
        self.floor, self.power, self.typical, self.smallest = np.full(len(centre), -np.inf), 0.0, 1.0, SMALLEST_AMOUNT

    @classmethod
    def like(cls, Y: np.ndarray, noise: float) -> "Numbers":
        """For labels in the units of `Y`, which are never negative if `Y` is not."""
        unit, size = Y.std(axis=0), np.abs(Y).max(axis=0)
        likelihood = cls(Y.mean(axis=0), np.where(unit > 1e-12 * size, unit, size + (size == 0)), noise)
        likelihood.floor = np.where((Y >= 0).all(axis=0), 0.0, -np.inf)
        return likelihood

    def latent(self, scores: np.ndarray, exact: bool) -> np.ndarray:
        return (scores - self.centre) / self.unit

    def answer(self, F: np.ndarray, start: np.ndarray) -> np.ndarray:
        return np.maximum(self.centre + self.unit * F, self.floor)

    def expect_amounts(self, Y: np.ndarray) -> None:
        """If `Y` is one amount that is hardly ever negative, its noise may grow with it: more so if it varies much."""
        if Y.shape[1] == 1 and np.mean(Y < 0) < RARELY_NEGATIVE and Y.mean() > 0:
            self.typical, self.power = float(Y.mean()), float(np.clip(Y.std() / Y.mean(), 0.01, USUAL_POWER))

    def learn_power(self, F: np.ndarray, errors: np.ndarray) -> None:
        """Move `power` to the slope of the log of the errors' size on the log of the amount."""
        if self.power and (sizes := np.abs(errors[:, 0] - np.median(errors))).any():
            x, y = np.log(self.amounts(F)), np.log(sizes + 0.1 * sizes.mean())
            slope = ((x - x.mean()) @ y + POWER_FIRMNESS * self.power) / (len(x) * x.var() + POWER_FIRMNESS)
            self.power = float(np.clip(slope, 0.01, 1.0))

    def amounts(self, start: np.ndarray) -> np.ndarray:
        return np.maximum((self.centre[0] + self.unit[0] * start[:, 0]) / self.typical, self.smallest)

    def scale(self, start: np.ndarray) -> np.ndarray:
        return self.amounts(start) ** self.power if self.power else np.ones(len(start))


class TwoClasses(Likelihood):
    def __init__(self, rarer_share: float) -> None:
        self.outputs, self.noise, self.softness = 1, None, float(np.clip(0.4 * rarer_share, 0.001, SOFTNESS))
        self.most_shift, self.least = MOST_SHIFT, LEAST_PROBABILITY

    def latent(self, scores: np.ndarray, exact: bool) -> np.ndarray:
        # NaN is an incumbent's missing score, and stays.
        P = np.maximum(scores, self.least) if exact else np.logaddexp(0.0, np.maximum(scores / self.softness, -3.0))
        return np.log(P[:, 1:] / P[:, :1])

    def answer(self, F: np.ndarray, start: np.ndarray) -> np.ndarray:
        return from_log_odds(F)

    def offset_for(self, scores: np.ndarray) -> float:
        """What to add to the `latent` of inexact scores for their probabilities to have the scores' own mean."""
        F, mean = self.latent(scores, False), np.clip(scores[:, 1].mean(), self.softness, 1 - self.softness)
        return float(brentq(lambda offset: expit(F + offset).mean() - mean, -100, 100, xtol=1e-4))

    def averaged(self, F: np.ndarray, variance: float) -> np.ndarray:
        """MacKay's approximation. It overstates a rare class, and so the shift is bounded."""
        shift = np.minimum(np.abs(F) * (1 - (1 + np.pi * variance / 8) ** -0.5), min(variance / 2, self.most_shift))
        return F - np.copysign(shift, F)

    def step(self, F: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = expit(F)
        curvature = np.maximum(p * (1 - p), LEAST_CURVATURE)
        return (Y[:, 1:] - p) / curvature, curvature[:, 0]


class ManyClasses(Likelihood):
    """Scores below `knee` are bent back above 0, and all are raised to `power`, since an average is too unsure."""

    def __init__(self, classes: int, noise: float, power: float) -> None:
        self.outputs, self.noise, self.power, self.knee = max(classes - 1, 1), noise, power, KNEE

    def answer(self, F: np.ndarray, start: np.ndarray) -> np.ndarray:
        return normalised_exp(self.power * self.logs(F, start))

    def learn_power(self, F: np.ndarray, start: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> None:
        """Move `power` to the one that best explains held-out labels, by Newton's method."""
        L, usual = self.logs(F, start), self.power
        for _ in range(3):
            P = normalised_exp(self.power * L)
            expected = (P * L).sum(axis=1)
            slope = weights @ ((L * Y).sum(axis=1) - expected) - SHARPNESS_FIRMNESS * (self.power - usual)
            curvature = weights @ ((P * L * L).sum(axis=1) - expected**2) + SHARPNESS_FIRMNESS
            self.power = float(np.clip(self.power + slope / curvature, self.power / 2, self.power * 2))

    def logs(self, F: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Where `start` holds true probabilities that nothing has corrected, these are just their logs."""
        untouched = (start == F) & (F >= 0) & (self.power == 1)
        knee = np.where(untouched, np.clip(F, 1e-12, self.knee), self.knee)
        return np.log(np.maximum(F, knee)) - np.log1p(np.maximum(knee - F, 0.0) / knee) * 2
