"""Prediction intervals: quantiles of held-out errors, in units of each row's own standard deviation."""

import numpy as np
from scipy.special import ndtri

SOURCE_ROWS = 15.0  # how many target errors the source's count for
WIDER = 1.2  # before labels, and more as the rows have moved: the target is seldom as easy as the source


class Calibration:
    """`source` holds the source's errors at a mean square of 1, or is None; then they are taken to be normal."""

    def __init__(self, source: np.ndarray | None, moved: float) -> None:
        self.source, self.source_rows, self.widening = source, SOURCE_ROWS, WIDER + moved / 2

    def quantiles(self, errors: np.ndarray, weights: np.ndarray, coverage: float) -> np.ndarray:
        """The lower and upper quantile of each output's error, given the target's held-out `errors` so far."""
        levels, (rows, outputs) = np.array([1 - coverage, 1 + coverage]) / 2, errors.shape
        usual = (
            ndtri(levels)[:, None].repeat(outputs, 1) if self.source is None else np.quantile(self.source, levels, 0)
        )
        if not rows:
            return usual * self.widening
        rows = weights.sum() ** 2 / (weights @ weights)
        size = np.sqrt((rows * np.average(errors**2, axis=0, weights=weights) + 4 * self.widening**2) / (rows + 4))
        # As in conformal prediction, the ith of n errors stands at the level i / (n + 1).
        own = np.empty_like(usual)
        for output, column in enumerate(errors.T):
            order = np.argsort(column)
            reached = np.cumsum(weights[order]) / weights.sum() * rows / (rows + 1)
            own[:, output] = np.interp(levels, reached, column[order])
        # Too few errors reach no level that far out, and then the source's shape stands.
        told = rows * min((rows + 1) * levels[0], 1.0) ** 2
        return (told * own + self.source_rows * size * usual) / (told + self.source_rows)

    def coverage(self, errors: np.ndarray, coverage: float) -> float:
        """The share of held-out errors that lie within the quantiles of the other half of them."""
        held = []
        for ours, theirs in ((errors[::2], errors[1::2]), (errors[1::2], errors[::2])):
            low, high = self.quantiles(theirs, np.ones(len(theirs)), coverage)
            held.append((low <= ours) & (ours <= high))
        return float(np.vstack(held).mean())
