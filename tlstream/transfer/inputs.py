"""Turn what a Python caller hands to a `Transfer*` estimator into encoded rows and labels."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from tlstream.errors import InputError
from tlstream.kernels.nystroem import draw
from tlstream.kernels.scaling import bounded
from tlstream.methods.svm.inputs import one_line_errors
from tlstream.tables.frames import flattened, is_table, to_arrow
from tlstream.tables.schema import Roles, Schema, infer_schema
from tlstream.tables.values import plain

SCHEMA_ROWS = 20_000
NO_LABEL = "Input y contains NaN or None in {}; only a target row (sample_domain=-1) may be without a label"


def settle_schema(X: Any, y: Any, domains: np.ndarray, task: str) -> Schema:
    """Outputs that come as a table keep their names, under which a saved model reports them."""
    table, rng, names = flattened(to_arrow(X)), np.random.default_rng(0), ()
    if task == "regress" and is_table(y) and not set((outputs := to_arrow(y)).column_names) & set(table.column_names):
        names = tuple(outputs.column_names)
        table = pa.table([*table.columns, *outputs.columns], [*table.column_names, *names])
    table = pa.table(list(map(plain, table.columns)), table.column_names)
    sides = (np.flatnonzero(mask) for mask in (domains >= 0, domains < 0))
    source, target = ([table.take(rows[draw(len(rows), SCHEMA_ROWS, rng)])] if len(rows) else [] for rows in sides)
    return infer_schema(Roles(label=names, task=task), source, target)


def rows_of(X: Any) -> int:
    if sparse.issparse(X):
        return X.shape[0]
    if is_table(X):
        return len(X)
    with one_line_errors():
        return check_array(X, ensure_all_finite=False).shape[0]


def checked_features(X: Any, schema: Schema | None, width: int | None, owner: str) -> Any:
    """Finite float rows, dense or CSR. `width` is None until the first rows have been seen."""
    if is_table(X):
        X = schema.transform(X) if schema else _numbers(to_arrow(X))
    elif not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (np.float32, np.float64)):
        with one_line_errors():
            X = check_array(X, accept_sparse="csr", dtype=(np.float64, np.float32), ensure_all_finite=False)
    if width is not None and X.shape[1] != width:
        advice = "; pass a table with the columns that it was fitted on" if schema else ""
        raise InputError(f"X has {X.shape[1]} features, but {owner} is expecting {width} features as input{advice}")
    X = sparse.csr_matrix(X) if sparse.issparse(X) else X
    if not np.isfinite(X.data if sparse.issparse(X) else X).all():
        entries = sparse.coo_array(X)
        at = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise InputError(
            f"X holds {entries.data[at]} in row {entries.row[at]}, column {entries.col[at]}; fill in NaN and inf, or "
            "pass a table, whose gaps are filled for you"
        )
    return bounded(X)


def _numbers(table: pa.Table) -> np.ndarray:
    """A model that was fitted on an array knows its columns by position."""
    with one_line_errors():
        return check_array(np.column_stack([column.to_numpy() for column in table.columns]), ensure_all_finite=False)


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
        if y.dtype.kind not in "biuUS" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
            if len({isinstance(label, str) for label in y}) > 1:
                raise InputError("the labels are both text and numbers; use one type")
            check_classification_targets(y)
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
