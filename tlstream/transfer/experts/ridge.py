"""Kernel ridge regression in low rank: what a source says in a view, and what it leaves open."""

import numpy as np
from scipy.linalg import eigh

from tlstream.transfer.experts.neighbours import squared_distances

PENALTIES = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03)
OPEN_RANK = 128
Array = np.ndarray


def expand(Z: Array, landmarks: Array) -> Array:
    """[k(z, landmarks), z, 1]. All that an expert does in a view is linear in these columns."""
    R = np.empty((len(Z), len(landmarks) + Z.shape[1] + 1))
    np.exp(squared_distances(Z, landmarks, -0.5), out=R[:, : len(landmarks)])
    R[:, len(landmarks) : -1], R[:, -1] = Z, 1.0
    return R


def spectrum(P: Array) -> tuple[Array, Array]:
    """The eigenvalues of PᵀP, largest first, and its eigenvectors."""
    values, vectors = eigh(P.T @ P, driver="evd", check_finite=False)
    return np.maximum(values[::-1], 0.0), np.ascontiguousarray(vectors[:, ::-1])


class Basis:
    """Nyström features of a Gaussian kernel plus a linear one, for every domain; the target's come last.

    The work is in float32. `lift` turns a linear function of the features into one of `expand`'s columns.
    """

    def __init__(self, domains: list[Array], landmarks: Array) -> None:
        count, width = landmarks.shape
        values, vectors = eigh(expand(landmarks, landmarks)[:, :count], driver="evd", check_finite=False)
        kept = values > 1e-3
        self.map = np.zeros((count + width + 1, kept.sum() + width))
        self.map[:count, :-width] = vectors[:, kept] / np.sqrt(values[kept])
        self.map[count:-1, -width:] = 0.5 * np.eye(width)
        self.features = [expand(Z, landmarks).astype(np.float32) @ self.map.astype(np.float32) for Z in domains]
        self.target = self.features[-1]

    def lift(self, coef: Array, constant: Array) -> Array:
        lifted = self.map @ coef
        lifted[-1] = constant
        return lifted

    def centred(self, coef: Array) -> Array:
        """`lift`, with a mean of 0 and a mean square of 1 over the target's rows."""
        mean = self.target.mean(axis=0) @ coef
        size = np.sqrt(((self.target @ coef - mean) ** 2).sum(axis=1).mean())
        return self.lift(coef, -mean) / (size if size > 1e-5 else 1.0)

    def left_open(self, values: Array, vectors: Array) -> Array:
        """Features for the covariance that remains after source rows with this spectrum, cut to what the target uses.

        Corrections made in them go where the source has said least.
        """
        whitening = vectors / np.sqrt(values / 3 + 1)
        T = self.target @ whitening
        if T.shape[1] > OPEN_RANK:
            whitening = whitening @ spectrum(T)[1][:, :OPEN_RANK]
        size = np.sqrt(((self.target @ whitening) ** 2).sum(axis=1).mean())
        return self.lift(whitening / (size + 1e-9), np.zeros(whitening.shape[1]))


class Ridge:
    """Weighted ridge regression whose penalty is chosen by leaving one row out, with its equals: `copies` rows in all.

    `unexplained` is the held-out share of the labels' variance that it misses.
    """

    def __init__(self, P: Array, Y: Array, weights: Array, copies: Array | float = 1.0) -> None:
        centre, mean = np.average(P, axis=0, weights=weights), np.average(Y, axis=0, weights=weights)
        root = np.sqrt(weights)[:, None]
        P, Y = ((P - centre) * root).astype(np.float32), (Y - mean) * root
        self.values, self.vectors = spectrum(P)
        U, size = P @ self.vectors, np.sqrt(((Y**2).sum(axis=1) / copies).sum()) or 1.0
        Y = (Y / size).astype(np.float32)
        along, squares = U.T @ Y, U * U
        self.unexplained, best = np.inf, np.zeros_like(along)
        for penalty in PENALTIES:
            shrink = 1 / (self.values + np.float32(penalty))
            kept = np.maximum(1 - copies * (squares @ shrink + weights / weights.sum()), 1e-3)
            loss = float((((Y - U @ (along * shrink[:, None])) ** 2).sum(axis=1) / (copies * kept**2)).sum())
            if loss < 0.99 * self.unexplained:
                self.unexplained, best = loss, along * shrink[:, None]
        self.coef = size * (self.vectors @ best).astype(float)
        self.constant = mean - centre @ self.coef

    def predict(self, P: Array) -> Array:
        return P @ self.coef + self.constant
