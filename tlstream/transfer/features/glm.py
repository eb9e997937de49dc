"""A penalised linear model of a source: logistic regression for classes, and ridge regression for numbers."""

import warnings
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge


def fit_glm(
    F: Any, y: np.ndarray, weights: np.ndarray, classify: bool, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts under a prior `variance`. For classes they give log odds, in one column for two."""
    if not classify:
        # A label's noise has the curvature of about four balanced classes' rows.
        fitted = Ridge(1 / (4 * variance), tol=1e-3).fit(F, y - y.mean(axis=0), weights)
        return fitted.coef_.reshape(y.shape[1], -1).T, np.ravel(fitted.intercept_) + y.mean(axis=0)
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    # Fitted with the classes evened out, which ranks a rare one better; the intercepts restore the shares.
    shares = np.bincount(codes, weights)
    even = np.maximum(counts.mean() / 2, counts) / shares
    # A rough fit serves, so it need not converge, and a class may have a single row.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # The variance goes in as a weight on every row, because scikit-learn's name for it depends on the version.
        fitted = LogisticRegression(max_iter=40).fit(F, codes, variance * even[codes] * weights)
    offsets = -np.log(even)
    return fitted.coef_.T.astype(float), fitted.intercept_ + (np.diff(offsets) if len(counts) == 2 else offsets)
