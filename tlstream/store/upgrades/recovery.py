"""Rows taken back out of an old SVM.

Formats 1 and 2 kept only a few thousand rows of a source, or of the labels, and left the rest to the SVM. Today's
experts learn from many more. An SVM holds its support vectors and a weighted sample of all other rows, scaled and in
float32, and these together stand for all that it has learned.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tlstream.kernels.rows import Rows, as_matrix
from tlstream.kernels.scaling import divided
from tlstream.methods.svm.examples import Examples
from tlstream.store.upgrades.estimators import converted
from tlstream.store.upgrades.plain import Old

ROUNDING = 4 * np.finfo(np.float32).eps
"""A bound on the error of a value, as a share of its distance from the SVM's origin."""
MOST_DECIMALS = 22
"""Higher powers of ten are not exact in a float."""


class Recovered(NamedTuple):
    """In the old columns, and in the order of arrival."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    """How many rows each stands for."""


def recover(summary: Old, besides: Any = None) -> Recovered:
    """The rows of a classifier's summary, `besides` those that are known already."""
    svm, unit = converted(summary["svm"]), summary["plan"]["unit"]
    learner, origin = svm.learner_, svm.origin_
    examples = Examples.stack([learner.machines.pool, learner.archive.contents(), learner.shunned.contents()])
    chosen = np.argsort(examples.positions, kind="stable")
    if besides is not None:
        known = Rows.of(as_matrix(divided(besides, unit)), origin)
        chosen = chosen[~np.isin(_hashes(examples.rows)[chosen], _hashes(known))]
    examples = examples.take(chosen)
    X = _unscaled(sparse.csr_matrix(examples.rows.matrix(origin)), origin, unit)
    by_class = np.array([summary["plan"]["class_weight"].get(label, 1.0) for label in svm.classes_.tolist()])
    return Recovered(
        X if svm.sparse_ else X.toarray(), svm.classes_[examples.labels], examples.weights / by_class[examples.labels]
    )


def _hashes(rows: Rows) -> np.ndarray:
    return rows.keys(np.zeros(len(rows), np.int64))


def _unscaled(X: sparse.csr_matrix, origin: np.ndarray, unit: np.ndarray) -> sparse.csr_matrix:
    """Round away what float32 added. A tree that has learned 2.9999999 may put 3 on the other side."""
    values, error = X.data * unit[X.indices], ROUNDING * np.abs(X.data - origin[X.indices]) * unit[X.indices]
    error = np.maximum(error, ROUNDING**2 * np.abs(values))
    with np.errstate(divide="ignore"):
        scale = 10.0 ** np.clip(np.floor(-np.log10(error)), 0, MOST_DECIMALS)
    X = sparse.csr_matrix((np.rint(values * scale) / scale, X.indices, X.indptr), X.shape)
    X.eliminate_zeros()
    return X


def uniform(rows: Recovered, most: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions that make a uniform sample of each class, of `most` rows at most, by systematic sampling."""
    chosen = []
    for label in np.unique(rows.y):
        members = rng.permutation(np.flatnonzero(rows.y == label))
        ends = np.cumsum(rows.weights[members])
        # With more than the effective number, the heavy rows would be drawn again and again.
        count = min(most, round(ends[-1] ** 2 / (rows.weights[members] ** 2).sum()))
        chosen.append(members[ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)])
    return np.sort(np.concatenate(chosen))
