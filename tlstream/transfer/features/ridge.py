"""Kernel ridge regression in low rank: what a source says in a view, and what it leaves open."""

import numpy as np
from scipy.linalg import eigh

from tlstream.kernels.nystroem import inverse_root
from tlstream.transfer.features.batch import Basis, Batch
from tlstream.transfer.features.nearest import squared_distances

PENALTIES = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03)  # strongest first, so that it wins a near tie
FAINTEST = 1e-5  # of the landmarks' largest eigenvalue; the features are float32
LINEAR_SCALE = 0.5  # of the linear kernel beside the Gaussian one, so that experts can extrapolate
SOURCE_NOISE = 3.0  # how many source rows along a direction halve the variance along it
Array = np.ndarray


def unexplained(said: Array, Y: Array, weights: Array) -> float:
    """The squared error as a share of the labels' variance: 1 - R².

    >>> unexplained(np.array([[0.5], [1.5]]), np.array([[0.0], [2.0]]), np.ones(2))
    0.25
    """
    variance = weights @ ((Y - np.average(Y, axis=0, weights=weights)) ** 2).sum(axis=1)
    return float(weights @ ((Y - said) ** 2).sum(axis=1) / variance) if variance > 0 else 1.0


def spectrum(P: Array) -> tuple[Array, Array]:
    """The eigenvalues of PᵀP, largest first, and its eigenvectors."""
    values, vectors = eigh(P.T @ P, driver="evd", check_finite=False)
    return np.maximum(values[::-1], 0.0), np.ascontiguousarray(vectors[:, ::-1])


class Expansion:
    """The basis [k(z, landmarks), z, 1] of a view. All that a kernel expert does is linear in these columns."""

    def __init__(self, view: Basis, landmarks: Array) -> None:
        self.view, self.landmarks = view, landmarks

    def __call__(self, batch: Batch) -> Array:
        return self.expand(batch[self.view])

    def expand(self, Z: Array) -> Array:
        count = len(self.landmarks)
        R = np.empty((len(Z), count + Z.shape[1] + 1))
        np.exp(squared_distances(Z, self.landmarks, -0.5), out=R[:, :count])
        R[:, count:-1], R[:, -1] = Z, 1.0
        return R


class KernelFeatures:
    """Nyström features of a Gaussian kernel plus a linear one, for each domain's `rows`; the target's come last.

    The work is in float32. `lift` turns a linear function of the features into one of the expansion's columns.
    """

    def __init__(self, expansion: Expansion, rows: list[Array]) -> None:
        self.expansion, self.rows = expansion, rows
        count, width = expansion.landmarks.shape
        root = inverse_root(expansion.expand(expansion.landmarks)[:, :count], FAINTEST)
        self.map = np.zeros((count + width + 1, root.shape[1] + width))
        self.map[:count, :-width], self.map[count:-1, -width:] = root, LINEAR_SCALE * np.eye(width)
        self.features = [expansion.expand(Z).astype(np.float32) @ self.map.astype(np.float32) for Z in rows]
        self.target = self.features[-1]

    def lift(self, coef: Array, constant: Array) -> Array:
        lifted = self.map @ coef
        lifted[-1] = constant
        return lifted

    def left_open(self) -> Array:
        """Coefficients of features for the covariance that the sources' rows leave: most where they say least."""
        if len(self.features) == 1:
            return self.map
        values, vectors = spectrum(np.vstack(self.features[:-1]))
        return self.map @ (vectors / np.sqrt(values / SOURCE_NOISE + 1))


class Ridge:
    """Weighted ridge regression whose penalty is chosen by leaving one row out, with its equals: `copies` rows in all.

    `unexplained` is the held-out share of the labels' variance that it misses.
    """

    def __init__(self, P: Array, Y: Array, weights: Array, copies: Array | float = 1.0) -> None:
        centre, mean = np.average(P, axis=0, weights=weights), np.average(Y, axis=0, weights=weights)
        root = np.sqrt(weights)[:, None]
        P, Y = ((P - centre) * root).astype(np.float32), (Y - mean) * root
        values, vectors = spectrum(P)
        U, size = P @ vectors, np.sqrt(((Y**2).sum(axis=1) / copies).sum()) or 1.0
        Y = (Y / size).astype(np.float32)
        along, squares = U.T @ Y, U * U
        self.unexplained, best = np.inf, np.zeros_like(along)
        for penalty in PENALTIES:
            shrink = 1 / (values + np.float32(penalty))
            kept = np.maximum(1 - copies * (squares @ shrink + weights / weights.sum()), 1e-3)
            loss = float((((Y - U @ (along * shrink[:, None])) ** 2).sum(axis=1) / (copies * kept**2)).sum())
            if loss < 0.99 * self.unexplained:
                self.unexplained, best = loss, along * shrink[:, None]
        self.coef = size * (vectors @ best).astype(float)
        self.constant = mean - centre @ self.coef

    def predict(self, P: Array) -> Array:
        return P @ self.coef + self.constant
