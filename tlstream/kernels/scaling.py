"""Column statistics that treat dense and sparse rows alike."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

QUARTILE_ROWS = 256  # the quartiles only set a wide clip, so rough ones serve
HUGE = 1e30  # larger values would overflow float32
KERNEL_LIMIT = 1e14  # and so would the squares of these


def bounded(X: Any, limit: float = HUGE) -> Any:
    """`X` with its values clipped to ±`limit`; itself if they are within it. A gap stays a gap."""
    values = X.data if sparse.issparse(X) else X
    if not values.size or not (np.fmin.reduce(values, None) < -limit or np.fmax.reduce(values, None) > limit):
        return X
    clipped = np.clip(values, -limit, limit)
    return sparse.csr_matrix((clipped, X.indices, X.indptr), X.shape) if sparse.issparse(X) else clipped


def moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance. A few wild values do not set the variance of a column that has a clear bulk.

    >>> column = np.r_[np.arange(100.0), 1e9][:, None]
    >>> [int(value[0]) for value in moments(column)]
    [54, 3532]
    """
    if sparse.issparse(X):
        return mean_variance_axis(X.astype(float), axis=0)
    sample = np.sort(X[:: len(X) // QUARTILE_ROWS + 1], axis=0).astype(float)
    low, high = sample[len(sample) // 4], sample[3 * len(sample) // 4]
    reach = np.where((high > low) & (len(sample) >= 16), 10 * (high - low), np.inf)
    clipped = np.clip(X, low - reach, high + reach)
    mean, variance = clipped.mean(axis=0), clipped.var(axis=0)
    return mean, np.where(variance > (1e-14 * mean) ** 2, variance, 0.0)


def indicators(mean: np.ndarray, variance: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """The `known` 0/1 columns, and those whose moments show them to be such."""
    found = (variance > 0) & np.isclose(variance, mean * (1 - mean), rtol=1e-6, atol=0)
    return found if known is None else found | known


def units(variance: np.ndarray, indicator: np.ndarray | None = None) -> np.ndarray:
    """What to divide each column by. A category's 0/1 column stays as it is, or a rare value would dwarf the rest."""
    return np.where((variance > 0) if indicator is None else (variance > 0) & ~indicator, np.sqrt(variance), 1.0)


def divided(X: Any, unit: np.ndarray) -> Any:
    if sparse.issparse(X):
        return bounded(sparse.csr_matrix((X.data / unit[X.indices], X.indices, X.indptr), X.shape), KERNEL_LIMIT)
    return bounded(X / unit, KERNEL_LIMIT)
