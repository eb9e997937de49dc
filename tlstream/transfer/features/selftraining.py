"""Self-training: let the target's unlabelled rows tidy up what a source says about them."""

import numpy as np
from scipy.linalg import solve
from scipy.special import softmax

from tlstream.transfer.features.nearest import Graph
from tlstream.transfer.features.ridge import KernelFeatures

PENALTY = 3.0  # firm, since the labels are only guesses


def sharpen(F: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Confident soft labels from scores, in the given class shares, so that no class swallows the others."""
    Z = F - F.mean(axis=0)
    P = softmax(4.5 * Z / (Z.std() * np.sqrt(F.shape[1]) + 1e-9), axis=1) + 1e-12
    for _ in range(10):
        P *= shares / (P.mean(axis=0) + 1e-300)
        P /= P.sum(axis=1, keepdims=True)
    return P


class SelfTrainer:
    """Ridge regression on the target's rows. Each row's next label comes from a fit that left it out."""

    def __init__(self, basis: KernelFeatures) -> None:
        self.basis, self.centre = basis, basis.target.mean(axis=0)
        self.P = (basis.target - self.centre).astype(float)
        self.solver = solve(self.P.T @ self.P + PENALTY * np.eye(len(self.centre)), self.P.T, assume_a="pos")
        self.leverage = np.einsum("ij,ji->i", self.P, self.solver)[:, None]

    def held_out(self, labels: np.ndarray) -> np.ndarray:
        mean = labels.mean(axis=0)
        Y = labels - mean
        return (self.P @ (self.solver @ Y) - self.leverage * Y) / (1 - self.leverage) + mean

    def taught(self, start: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Coefficients, on the view's expanded columns, after a few rounds that begin at the scores `start`."""
        F = start
        for _ in range(5):
            F = 0.8 * self.held_out(sharpen(F, shares)) + 0.2 * start
        labels = sharpen(F, shares)
        coef = self.solver @ (labels - labels.mean(axis=0))
        return self.basis.lift(coef, labels.mean(axis=0) - self.centre @ coef)

    def spread(self, start: np.ndarray, shares: np.ndarray, graph: Graph) -> np.ndarray:
        """Scores for the graph's rows, after rounds that also smooth them along it."""
        F = start
        for _ in range(7):
            F = 0.85 * graph.smooth(self.held_out(sharpen(F, shares))) + 0.15 * start
        return graph.smooth(sharpen(F, shares))
