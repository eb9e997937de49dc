"""Support vector regression on a pool, for any number of outputs."""

from typing import Any

import numpy as np

from tlstream.kernels.kernel import Kernel
from tlstream.methods.svm.solver import solve_dual

EPSILON = 0.05  # of an output's standard deviation


class PoolSVR:
    def __init__(self, X: Any, Y: np.ndarray, C: float, gamma: float, weights: np.ndarray) -> None:
        self.kernel, mean, unit = Kernel("rbf", gamma), Y.mean(axis=0), Y.std(axis=0)
        targets = (Y - mean) / np.where(unit > 0, unit, 1.0)
        box = C * weights
        thetas, biases = zip(
            *(solve_dual(self.kernel, X, target, -box, box, epsilon=EPSILON, tol=0.05) for target in targets.T),
            strict=True,
        )
        coef = np.column_stack(thetas) * unit
        support = np.union1d(0, np.flatnonzero(coef.any(axis=1)))
        self.support, self.coef, self.bias = X[support], coef[support], mean + np.array(biases) * unit

    def predict(self, X: Any) -> np.ndarray:
        return self.kernel.expand(X, self.support, self.coef) + self.bias
