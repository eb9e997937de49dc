"""Check what a caller hands to any estimator, and settle what depends on the data."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import validate_data

from tlstream.errors import InputError
from tlstream.kernels.rows import as_matrix

# Squares of larger values, summed over a row, overflow float32.
LARGEST = 1e15
# gamma="scale" looks at no more values than this.
SCALE_VALUES = 4_000_000
# Fewer rows say too little about the columns' spread to warn or refuse by.
ENOUGH_ROWS = 100
# Ratios of variances: of the other columns to one that drowns them, of the columns' means to their values, and of the
# squared mean to the values, beyond which float32 leaves a polynomial kernel under four digits of them.
DROWNED, MEANS_APART, OFF_CENTRE = 1e-4, 100, 1000
_FLOATS = (np.float64, np.float32)
_FORMAT = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn scikit-learn's `ValueError`s into `InputError`s of one line."""
    try:
        yield
    except NotFittedError:
        raise
    except ValueError as error:
        lines = str(error).splitlines()
        # scikit-learn prints the offending array between its first line and its advice.
        raise InputError(" ".join(dict.fromkeys((lines[0], lines[-1])))) from None


@contextmanager
def undone_on_error(*objects: Any) -> Iterator[None]:
    """Put the objects' attributes back if the block fails. It must replace their values, and not change them."""
    saved = [vars(each).copy() for each in objects]
    try:
        yield
    except BaseException:
        for each, attributes in zip(objects, saved, strict=True):
            each.__dict__ = attributes
        raise


def features(estimator: Any, X: Any) -> Any:
    """Finite rows with the columns that `estimator` was fitted on."""
    if _is_plain(estimator, X):
        return finite(X)
    with one_line_errors():
        return finite(validate_data(estimator, X, reset=False, **_FORMAT))


def labelled(estimator: Any, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Any, np.ndarray, Any]:
    """Checked rows, class labels and weights (or None). With `reset`, `estimator` takes note of the columns."""
    plain_labels = type(y) is np.ndarray and y.dtype.kind in "biuU"
    if reset or not (plain_labels and _is_plain(estimator, X) and y.shape == X.shape[:1]):
        with one_line_errors():
            X, y = validate_data(estimator, X, y, reset=reset, **_FORMAT)
    check_class_labels(y)
    weights = None if sample_weight is None else checked_weights(sample_weight, len(y))
    return finite(X), y, weights


def _is_plain(estimator: Any, X: Any) -> bool:
    """Whether scikit-learn's checks, which take longer than predicting a row, could find nothing wrong with `X`."""
    plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.size and not hasattr(estimator, "feature_names_in_")
    return bool(plain) and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)


def check_class_labels(y: np.ndarray) -> None:
    """Refuse labels that cannot be classes, such as fractions. scikit-learn's slow check sees only doubtful ones."""
    if y.dtype.kind in "biuUS" or (y.dtype.kind == "f" and (y == np.rint(y)).all()):
        return
    if len({isinstance(label, str) for label in y}) > 1:
        raise InputError("the labels are both text and numbers; use one type")
    with one_line_errors():
        check_classification_targets(y)


@one_line_errors()
def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """One finite weight of 0 or more for each row. A single number holds for all."""
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows; give one for each")
    if not (fine := (weights >= 0) & (weights < LARGEST)).all():
        raise InputError(f"sample_weight holds {weights[~fine][0]}; give finite weights that are not negative")
    return np.full(rows, weights)


def finite(X: Any) -> Any:
    """`X` as CSR or a contiguous float array, unless it holds NaN, infinity or a value beyond `LARGEST`."""
    X = as_matrix(X)
    values = X.data if sparse.issparse(X) else X
    if values.size and not -LARGEST < values.min() <= values.max() < LARGEST:
        entries = sparse.coo_array(X)
        at = np.flatnonzero(~(np.abs(entries.data) < LARGEST))[0]
        raise InputError(
            f"X holds {entries.data[at]} in row {entries.row[at]}, column {entries.col[at]}; fill in NaN and inf, "
            f"and scale values beyond {LARGEST:g}"
        )
    return X


def all_classes(*groups: Any) -> np.ndarray:
    """The sorted union of the labels in the groups that are not None."""
    given = [np.unique(group) for group in groups if group is not None and len(group)]
    if len({isinstance(group[0], str) for group in given}) > 1:
        raise InputError(f"labels are both text and numbers, such as {given[0][0]} and {given[-1][0]}; use one type")
    return given[0] if len(given) == 1 else np.unique(np.concatenate(given))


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
