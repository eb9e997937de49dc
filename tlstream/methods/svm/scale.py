"""What `MarkovSVC` reads from the columns' means and variances: gamma, and whether the rows suit the kernel."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from tlstream.errors import InputError

# gamma="scale" looks at no more values than this.
SCALE_VALUES = 4_000_000
# Fewer rows say too little about the columns' spread to warn or refuse by.
ENOUGH_ROWS = 100
# Ratios of variances: of the other columns to one that drowns them, of the columns' means to their values, and of the
# squared mean to the values, beyond which float32 leaves a polynomial kernel under four digits of them.
DROWNED, MEANS_APART, OFF_CENTRE = 1e-4, 100, 1000


def settle_gamma(gamma: float | str, X: Any) -> float:
    """`gamma` as a number. "scale" is 1 / (columns · X.var()), as in scikit-learn, from evenly spaced rows."""
    if not isinstance(gamma, str):
        return gamma
    if gamma == "auto":
        return 1 / X.shape[1]
    means, variances = _moments(X)
    within, between = variances.mean(), means.var()
    widest = variances.argmax()
    if X.shape[0] >= ENOUGH_ROWS and 0 < variances.sum() - variances[widest] < DROWNED * variances[widest]:
        warnings.warn(
            f"column {widest} varies so much that the kernel sees little else; scale the features", stacklevel=4
        )
    # A kernel on distances cannot see the columns' means, so means far apart must not flatten it.
    variance = within if between > MEANS_APART * within else within + between
    return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0


def check_centred(X: Any) -> None:
    """Refuse rows whose differences a polynomial kernel, which cannot be shifted, would round away."""
    means, variances = _moments(X)
    if X.shape[0] >= ENOUGH_ROWS and means @ means > OFF_CENTRE * variances.sum() > 0:
        column = np.abs(means).argmax()
        raise InputError(f"column {column} lies around {means[column]:g}, too far from 0 for kernel='poly'; centre it")


def _moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
    sample = X[:: X.size // SCALE_VALUES + 1].astype(np.float64)
    return mean_variance_axis(sample, 0) if sparse.issparse(X) else (sample.mean(0), sample.var(0))
