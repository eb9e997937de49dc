"""Check what a caller hands to any estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from tlstream.errors import InputError
from tlstream.kernels.rows import as_matrix

# Squares of larger values, summed over a row, overflow float32.
LARGEST = 1e15
# Pairs of classes grow with the square of this.
MOST_CLASSES = 500
TARGET = -1  # in `sample_domain`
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


def is_float_matrix(X: Any) -> bool:
    """Whether `X` is an array that scikit-learn's checks would leave as it is."""
    return bool(type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS)


def _is_plain(estimator: Any, X: Any) -> bool:
    """Whether scikit-learn's checks, which take longer than predicting a row, could find nothing wrong with `X`."""
    plain = is_float_matrix(X) and not hasattr(estimator, "feature_names_in_")
    return plain and X.shape[1] == getattr(estimator, "n_features_in_", None)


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


def check_classes(classes: np.ndarray, more_may_come: bool = False) -> np.ndarray:
    """Refuse too many classes, or too few among the rows that have a weight."""
    if not len(classes):
        raise InputError("every sample_weight is zero; give some row a weight")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"the labels hold {len(classes)} classes, and the limit is {MOST_CLASSES}; group them")
    if len(classes) < 2 and not more_may_come:
        raise InputError(f"y holds one class, {classes.tolist()[0]!r}; give rows of at least two")
    return classes


def check_domains(sample_domain: ArrayLike | None, rows: int) -> np.ndarray:
    """One integer per row. As in skada, 0 and up name sources, and any negative number is the target.

    `None` makes every row a target row, and a scalar holds for all.

    >>> check_domains(None, 2), check_domains(3, 2), check_domains([0, -2], 2)
    (array([-1, -1]), array([3, 3]), array([ 0, -2]))
    """
    domains = np.asarray(TARGET if sample_domain is None else sample_domain)
    if domains.shape not in ((), (rows,)):
        raise InputError(f"sample_domain has shape {domains.shape} for {rows} rows; give one number, or one per row")
    numeric = domains.dtype.kind in "iuf"
    wrong = domains[~(np.abs(domains) < 2**63) | (domains != np.round(domains))] if numeric else domains.ravel()
    if wrong.size:
        raise InputError(
            f"sample_domain holds {wrong.tolist()[0]!r}; use whole numbers: 0 and up for sources, -1 for the target"
        )
    return np.broadcast_to(domains, rows).astype(np.int64)
