"""The columns whose effect on the label differs most between the sources and the target."""

import numpy as np
from scipy import sparse
from scipy.stats import chi2

from tlstream.transfer.features.batch import Batch
from tlstream.transfer.panel import Panel

FALSE_ALARMS = 0.05  # the chance of naming any column when none has changed
MOST_COLUMNS = 20  # that are named
WILDEST = 4.0  # standard deviations


def changed_columns(panel: Panel, batch: Batch, Y: np.ndarray, scale: np.ndarray) -> list[tuple[int, float]]:
    """Encoded columns that explain what the opinion without labels gets wrong, each with the share that it explains."""
    errors = (Y - panel.answer(batch)) / scale[:, None]
    errors = errors - errors.mean(axis=0)
    X, total = batch[panel.design], float((errors**2).sum())
    if not total:
        return []
    if sparse.issparse(X):
        squares = np.asarray(X.multiply(X).sum(axis=0)).ravel()
        noise = X.multiply(X).T @ (errors**2).sum(axis=1)
    else:
        X = X - X.mean(axis=0)
        X = np.where(panel.design.indicator, X, np.clip(X, -WILDEST * X.std(axis=0), WILDEST * X.std(axis=0)))
        squares, noise = (X * X).sum(axis=0), (X * X).T @ (errors**2).sum(axis=1)
    # A score test, with each row's own error as its noise.
    along, outputs = (np.asarray(X.T @ errors) ** 2).sum(axis=1), max(Y.shape[1] - (panel.classes is not None), 1)
    columns, which = np.unique(panel.design.columns, return_inverse=True)
    statistic, freedom = np.bincount(which, along / (noise + 1e-300)), np.bincount(which, squares > 0)
    sure = chi2.sf(outputs * statistic, outputs * np.maximum(freedom, 1)) < FALSE_ALARMS / len(columns)
    sizes = np.minimum(np.bincount(which, (along - noise) / (squares + 1e-300)) / total, 1.0) * sure
    return [(int(columns[at]), float(sizes[at])) for at in np.argsort(-sizes)[:MOST_COLUMNS] if sizes[at] > 0]
