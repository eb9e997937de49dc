"""Views: ways to turn a row into a short dense vector. No one scaling suits every table, so several are kept."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import qr
from sklearn.preprocessing import normalize

from tlstream.kernels.nystroem import stack
from tlstream.kernels.scaling import bounded, divided, indicators, moments, units
from tlstream.transfer.features.batch import Basis, Batch

# name: (what is done to a row, whether each domain is centred by itself, whether columns are scaled)
VIEWS = {
    "joint": (None, False, True),
    "own": (None, True, True),
    "root": ("root", True, False),
    "direction": ("length", False, False),
}
WIDTH = 128  # wider rows are projected on this many principal directions
SPARE = 32  # and on this many that tell the sources' labels apart
FARTHEST = 5.0  # times the typical distance from the centre
WILDEST = 100.0  # standard deviations
TRUSTED_ROWS = 10  # the weight of the sources' moments in the target's


def background(X: Any) -> np.ndarray:
    """The value that means "nothing" in each column: the one that fills most of it, or else zero."""
    if sparse.issparse(X):
        return np.zeros(X.shape[1])
    sample = np.sort(X[:: len(X) // 256 + 1], axis=0)
    median = sample[len(sample) // 2]
    return np.where((sample == median).mean(axis=0) > 0.4, median.astype(float), 0.0)


class View:
    """An affine map of the target's rows, scaled to a total variance of 1. `View.fit` builds one."""

    def __init__(self, basis: Basis, shape: str | None, origin: np.ndarray) -> None:
        self.basis, self.shape, self.origin, self.reach = basis, shape, origin, FARTHEST
        self.centre, self.matrix = np.empty(0), np.empty((0, 0))

    @classmethod
    def fit(
        cls,
        name: str,
        basis: Basis,
        domains: Sequence[Any],
        labels: Sequence[np.ndarray],
        indicator: np.ndarray | None,
        rng: np.random.Generator,
    ) -> tuple["View", list[np.ndarray]]:
        """The view and each domain's rows in it. `domains` are rows of `basis`; the target's come last, unlabelled."""
        shape, apart, scaled = VIEWS[name]
        view = cls(basis, shape, background(stack([X[:: X.shape[0] // 128 + 1] for X in domains])))
        shaped = [view._shaped(X) for X in domains]
        frames = _frames(shaped, apart, scaled, indicator)
        standard = [_standard(X, centre, unit) for X, (centre, unit) in zip(shaped, frames, strict=True)]
        width = domains[0].shape[1]
        axes = np.eye(width, dtype=np.float32) if width <= WIDTH + SPARE else _principal(standard, labels, rng)
        rows = [np.asarray(X @ axes - offset @ axes, float) for X, offset in standard]
        spread = np.sqrt(moments(np.vstack(rows))[1].sum()) or 1.0
        view.centre, view.matrix = frames[-1][0], np.ascontiguousarray(axes / (spread * frames[-1][1][:, None]))
        return view, [clip_norm(Z / spread, view.reach) for Z in rows[:-1]] + [view._project(shaped[-1])]

    def __call__(self, batch: Batch) -> np.ndarray:
        return self._project(self._shaped(batch[self.basis]))

    @cached_property
    def _offset(self) -> np.ndarray:
        return self.centre @ self.matrix

    def _project(self, X: Any) -> np.ndarray:
        if sparse.issparse(X):
            return clip_norm(X @ self.matrix - self._offset, self.reach)
        return clip_norm((X - self.centre) @ self.matrix, self.reach)

    def _shaped(self, X: Any) -> Any:
        if self.shape is None:
            return X
        if sparse.issparse(X) and not self.origin.any():
            X = X.astype(float)
            if self.shape == "root":
                X.data = np.copysign(np.sqrt(np.abs(X.data)), X.data)
            return normalize(X, copy=False)
        X = np.asarray(X - self.origin)
        if self.shape == "root":
            X = np.copysign(np.sqrt(np.abs(X)), X)
        return X / np.maximum(_lengths(X), 1e-300)[:, None]


def _lengths(Z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(Z, Z))


def clip_norm(Z: np.ndarray, reach: float) -> np.ndarray:
    """Pull outliers in, so that one wild row cannot steer a linear expert."""
    return Z / np.maximum(_lengths(Z) / reach, 1.0)[:, None]


def _frames(
    domains: Sequence[Any], apart: bool, scaled: bool, indicator: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each domain's centre and units."""
    means, variances = map(np.array, zip(*map(moments, domains), strict=True))
    sizes = np.array([X.shape[0] for X in domains])
    mean = np.average(means, axis=0, weights=sizes)
    pooled = np.average(variances + (means - mean) ** 2, axis=0, weights=sizes)
    pooled[pooled <= (1e-14 * mean) ** 2] = 0.0
    indicator = indicators(mean, pooled, indicator)
    if apart:
        trust = sizes[-1] / (sizes[-1] + TRUSTED_ROWS)
        means[-1] += (1 - trust) * (mean - means[-1])
        variances[-1] += (1 - trust) * (pooled - variances[-1])
        variances = 0.9 * variances + 0.1 * pooled
    else:
        means[:], variances[:] = mean, pooled
    return [(m, units(v, indicator) if scaled else np.ones(len(m))) for m, v in zip(means, variances, strict=True)]


def _standard(X: Any, centre: np.ndarray, unit: np.ndarray) -> tuple[Any, np.ndarray]:
    """(X - centre) / unit as a matrix and a row that is yet to be subtracted, since that would fill sparse rows."""
    if sparse.issparse(X):
        return divided(X, unit), centre / unit
    return bounded((X - centre) / unit, WILDEST).astype(np.float32), np.zeros(len(unit), np.float32)


def _principal(
    domains: Sequence[tuple[Any, np.ndarray]], labels: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """An orthonormal basis by subspace iteration, in which each domain counts alike whatever its size."""

    def back(X: Any, offset: np.ndarray, U: np.ndarray) -> np.ndarray:
        return (X.T @ U - np.outer(offset, U.sum(axis=0))).astype(np.float32) / len(U)

    V = sum(back(X, offset, rng.standard_normal((X.shape[0], WIDTH), np.float32)) for X, offset in domains)
    for _ in range(2):
        V = qr(V, mode="economic", check_finite=False)[0]
        V = sum(back(X, offset, X @ V - offset @ V) for X, offset in domains)
    telling = [
        back(*domain, (Y - Y.mean(axis=0)).astype(np.float32)) for domain, Y in zip(domains, labels, strict=False)
    ]
    return qr(np.hstack([V, *telling])[:, : WIDTH + SPARE], mode="economic", check_finite=False)[0]
