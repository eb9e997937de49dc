"""Turn what a Python caller hands to a `Transfer*` estimator into encoded rows and labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from tlstream.errors import InputError
from tlstream.methods.inputs import check_class_labels, one_line_errors
from tlstream.tables.frames import flattened, is_table, to_arrow
from tlstream.tables.schema import Roles, Schema, infer_from_table

NO_LABEL = "Input y contains NaN or None in {}; only a target row (sample_domain=-1) may be without a label"


def settle_schema(X: Any, y: Any, domains: np.ndarray, roles: Roles) -> Schema:
    """Outputs that come as a table keep their names, under which a saved model reports them."""
    table = flattened(to_arrow(X))
    if (
        roles.task == "regress"
        and is_table(y)
        and not set((outputs := to_arrow(y)).column_names) & set(table.column_names)
    ):
        roles = replace(roles, label=tuple(outputs.column_names))
        table = pa.table([*table.columns, *outputs.columns], [*table.column_names, *roles.label])
    if y is None or roles.label:
        return infer_from_table(roles, table, domains >= 0)
    labels, labelled = checked_labels(y, domains, roles.task == "classify")
    return infer_from_table(roles, table, domains >= 0, labels[domains[labelled] >= 0])


def rows_of(X: Any) -> int:
    if sparse.issparse(X) or (type(X) is np.ndarray and X.ndim == 2 and X.size):
        return X.shape[0]
    if is_table(X):
        return len(X)
    with one_line_errors():
        return check_array(X, dtype=None, ensure_all_finite=False).shape[0]


def per_row(values: Any, dtype: Any, name: str, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    given = np.asarray(values)
    if given.dtype.kind not in "biu" or given.shape not in ((rows,), () if dtype is bool else (rows,)):
        wanted = "True or False, for all rows or for each" if dtype is bool else "one whole number for each row"
        raise InputError(f"{name} holds {given.dtype} values in the shape {given.shape} for {rows} rows; give {wanted}")
    return np.broadcast_to(given, rows).astype(dtype)


def checked_labels(y: Any, domains: np.ndarray, classify: bool) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are there, and a mask of their rows. None and NaN mark a target row that has no label."""
    y, labelled = _present(y)
    if len(labelled) != len(domains):
        raise InputError(f"X and y have inconsistent numbers of samples: {len(domains)} and {len(labelled)}")
    if len(lacking := np.flatnonzero(~labelled & (domains >= 0))):
        raise InputError(NO_LABEL.format(f"row {lacking[0]}"))
    if not len(y):
        return y, labelled
    with one_line_errors():
        if not classify:
            return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), labelled
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            check_array(y, ensure_2d=False, input_name="y")
    check_class_labels(y)
    return y, labelled


def _present(y: Any) -> tuple[np.ndarray, np.ndarray]:
    if is_table(y):
        y = np.column_stack([column.to_numpy() for column in to_arrow(y).columns])
    elif hasattr(y, "isna") or hasattr(y, "__arrow_c_stream__") or isinstance(y, pa.Array):
        # Going through NumPy would turn whole numbers with gaps into floats.
        with one_line_errors():
            column = (
                pa.array(y, from_pandas=True)
                if hasattr(y, "isna")
                else pa.chunked_array([y] if isinstance(y, pa.Array) else y)
            )
        labelled = ~np.asarray(column.is_null(nan_is_null=True))
        column = column.filter(labelled)
        return np.asarray(
            column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        ), labelled
    mixed = isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1
    y = np.asarray(y, object if mixed else None)
    if y.ndim not in (1, 2):
        raise InputError(f"y has shape {y.shape}; give one label, or one row of outputs, for each row of X")
    gaps = ((y != y) | np.equal(y, np.array(None))) if y.dtype.kind in "fO" else np.zeros(y.shape, bool)
    gaps = np.asarray(gaps.all(axis=1)) if y.ndim == 2 else gaps
    kept = y[~gaps]
    if y.dtype == object and gaps.any() and not any(isinstance(label, str) for label in kept.ravel()):
        kept = np.array(kept.tolist())
    return kept, ~gaps
