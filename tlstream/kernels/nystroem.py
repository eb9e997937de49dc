"""A low-rank feature map φ with φ(x)ᵀφ(x′) ≈ k(x, x′), exact where either row is a landmark."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from tlstream.kernels.kernel import Kernel

CHUNK = 512  # rows whose kernel values are held at once
NOISE = 2e-7  # kernels are float32: an eigenvalue below this share of the largest is rounding error
WIDTH_SAMPLE = 256  # rows; their 32,640 distances settle the median well


def inverse_root(gram: np.ndarray, floor: float, rank: int | None = None) -> np.ndarray:
    """VΛ^-½ for the `rank` largest eigenvalues of `gram`, without those below `floor` times the largest."""
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
    kept = values > max(floor * values[0], 0.0)
    return vectors[:, kept] / np.sqrt(values[kept]) if kept.any() else np.zeros((len(vectors), 1))


class Nystroem:
    """φ(x) = Λ^-½ Vᵀ k(landmarks, x), where VΛVᵀ is the landmarks' Gram matrix, cut to `rank` directions at most.

    >>> rows = np.array([[0.0], [1.0]])
    >>> Z = Nystroem(Kernel("rbf", 1.0), rows).transform(rows)
    >>> (Z @ Z.T).round(3).tolist()
    [[1.0, 0.368], [0.368, 1.0]]
    """

    def __init__(self, kernel: Kernel, landmarks: Any, rank: int | None = None) -> None:
        self.kernel, self.landmarks = kernel, landmarks
        self.projection = inverse_root(kernel.gram(landmarks).astype(float), NOISE, rank)

    @property
    def width(self) -> int:
        return self.projection.shape[1]

    def transform(self, X: Any, out: np.ndarray | None = None) -> np.ndarray:
        Z = np.empty((X.shape[0], self.width)) if out is None else out
        for rows, K in self._tiles(X):
            np.matmul(K, self.projection, out=Z[rows])
        return Z

    def dot(self, X: Any, direction: np.ndarray) -> np.ndarray:
        """`transform(X) @ direction`, without holding the features."""
        coef = self.projection @ direction
        return np.concatenate([K @ coef for _, K in self._tiles(X)])

    def total(self, X: Any, weights: np.ndarray) -> np.ndarray:
        """`weights @ transform(X)`, without holding the features."""
        return sum(weights[..., rows] @ K for rows, K in self._tiles(X)) @ self.projection

    def _tiles(self, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, X.shape[0], CHUNK):
            rows = slice(start, start + CHUNK)
            yield rows, self.kernel.gram(self.landmarks, X[rows]).astype(float).T


def draw(rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted positions of `most` rows drawn without replacement, or of all if there are no more."""
    return np.arange(rows) if rows <= most else np.sort(rng.choice(rows, most, replace=False))


def dense(X: Any, columns: Any = None) -> np.ndarray:
    """`X`, or these of its columns, as a contiguous array of float64."""
    if columns is not None:
        X = X.take(columns, axis=1) if isinstance(X, np.ndarray) else X[:, columns]
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) or not sparse.issparse(X) else X.toarray(), float)


def row_bytes(X: Any) -> float:
    """The memory that one row takes, on average."""
    return (12 * X.nnz if sparse.issparse(X) else 8 * X.size) / max(X.shape[0], 1) + 8


def stack(parts: Sequence[Any]) -> Any:
    """Join blocks of rows; the result is CSR if any of them is sparse."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr")
    return np.vstack(parts)


def median_gamma(groups: Sequence[Any], rng: np.random.Generator) -> float:
    """1 / the median squared distance between distinct rows of one group.

    Distances across groups are left out: they would widen the kernel until any two domains looked alike.
    """
    distances = []
    for X in groups:
        if X.shape[0] > 1:
            rows = X[draw(X.shape[0], WIDTH_SAMPLE, rng)].astype(float)
            squared = euclidean_distances(rows if sparse.issparse(rows) else rows - rows[0], squared=True)
            distances.append(squared[squared > 1e-12 * squared.max()])
    if sum(map(len, distances)):
        return float(1 / np.median(np.concatenate(distances)))
    return median_gamma([stack([X[:1] for X in groups])], rng) if len(groups) > 1 else 1.0


def default_gamma(kernel: str, groups: Sequence[Any], rng: np.random.Generator) -> float:
    """`median_gamma`, in the units of the named kernel: the Laplacian's ‖·‖₁ is about √width times ‖·‖₂."""
    gamma = median_gamma(groups, rng)
    return float(np.sqrt(gamma / groups[0].shape[1])) if kernel == "laplacian" else gamma
