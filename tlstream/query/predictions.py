"""A model's answers for a table, as the columns that `predict` writes and `serve` returns."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.cells import Cells, cells_of

Ids: TypeAlias = pa.Array | np.ndarray
Columns = dict[str, Any]
"""Arrow or NumPy arrays, by name. For one row, making a table of them would cost as much as the model does."""


def predictions(model: Any, table: pa.Table | Cells, interval: float | None = None, *, apart: bool = False) -> Columns:
    """The id, `prediction` and `probability_<class>` of each row.

    A row without an id gets its number, which is 0 for rows that were asked `apart`. With an `interval` such as 0.9,
    `lower` and `upper` should hold that share of the true values between them.
    """
    cells = cells_of(table)
    numbers = np.array(["0"] * cells.rows if apart else list(map(str, range(cells.rows))), object)
    X, ids, bad = encode_queries(model, cells, numbers)
    if bad:
        raise InputError(f"row {min(bad)} (counting from 0): {bad[min(bad)]}")
    return answers(model, X, ids, interval)


def encode_queries(model: Any, cells: Cells, default_ids: Ids) -> tuple[Any, Ids, dict[int, str]]:
    """Features and ids for every row, and the reason for each row that cannot be answered."""
    if schema := getattr(model, "schema_", None):
        encoded = schema.encode(cells, labels=False)
        X, own, bad = encoded.X, encoded.ids, encoded.bad
        if 0 < cells.rows == np.count_nonzero(encoded.featureless) and not bad:
            # Absent keys are gaps, but records that hold nothing but gaps were meant for another model.
            schema.require(cells.names, "the input")
    else:
        X, bad = _by_position(model, cells)
        own = cells.identifiers(cells.names.index("id")) if "id" in cells.names else None
    if own is None:
        return X, default_ids, bad
    return X, pc.coalesce(own, pa.array(default_ids, pa.string())) if own.null_count else own, bad


def check_interval(model: Any, interval: float | None) -> None:
    """Refuse an interval that this model cannot give."""
    if interval is None:
        return
    if not 0 < interval < 1:
        raise InputError(f"the interval is {interval}; give the share that it should cover, between 0 and 1, as in 0.9")
    if not hasattr(model, "predict_interval"):
        why = "a classifier gives probabilities" if hasattr(model, "classes_") else f"a {type(model).__name__} has none"
        raise InputError(f"intervals are for the amounts that a TransferRegressor predicts; {why}")


def answers(model: Any, X: Any, ids: Ids, interval: float | None = None) -> Columns:
    check_interval(model, interval)
    schema = getattr(model, "schema_", None)
    columns = {schema.id_name if schema else "id": ids}
    if not len(ids):
        example = answers(model, np.zeros((1, X.shape[1])), pa.array([""]), interval)
        return without_rows(example)
    if not getattr(model, "ready", True):
        raise InputError("this version cannot predict yet: it has no source, and too few labels")
    if not schema and hasattr(model, "feature_names_in_"):
        # The columns were taken by name. Without their names, scikit-learn would warn that it cannot tell.
        X = pa.table(list(X.T), names=list(model.feature_names_in_))
    if not hasattr(model, "classes_"):
        return columns | _amounts(model, X, schema.labels if schema else (), interval)
    probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    if probabilities is None:
        predicted = model.predict(X)
    elif hasattr(model, "decide"):
        predicted = model.decide(probabilities)
    else:
        predicted = model.classes_[probabilities.argmax(axis=1)]
    columns["prediction"] = schema.label_values(predicted) if schema else predicted
    if probabilities is not None:
        spell = schema.label_text if schema else str
        for place, name in enumerate(model.classes_.tolist()):
            columns[f"probability_{spell(name)}"] = probabilities[:, place]
    return columns


def without_rows(columns: Columns) -> Columns:
    return dict(zip(columns, pa.table(columns).slice(0, 0).columns, strict=True))


def _amounts(model: Any, X: Any, labels: Sequence[str], interval: float | None) -> Columns:
    """With several outputs, each column's name ends in that of its output."""
    found = {"prediction": model.predict(X).reshape(X.shape[0], -1)}
    if interval is not None:
        bounds = model.predict_interval(X, interval).reshape(X.shape[0], -1, 2)
        found |= {"lower": bounds[:, :, 0], "upper": bounds[:, :, 1]}
    count = found["prediction"].shape[1]
    endings = [""] if count == 1 else [f"_{name}" for name in labels or range(count)]
    return {what + ending: found[what][:, place] for what in found for place, ending in enumerate(endings)}


def _by_position(model: Any, cells: Cells) -> tuple[np.ndarray, dict[int, str]]:
    """For a model without a schema: its columns by name if it knows them, else all but the id, in order."""
    names = list(getattr(model, "feature_names_in_", [name for name in cells.names if name != "id"]))
    found = {name: place for place, name in enumerate(cells.names)}
    if missing := [name for name in names if name not in found]:
        raise InputError(f"the rows have no column {missing[0]!r}")
    if len(names) != model.n_features_in_:
        raise InputError(
            f"the model was fitted on an array and takes {model.n_features_in_} columns in order; "
            f"the rows have {len(names)}"
        )
    if len(found) < len(cells.names) and (twice := [name for name in names if cells.names.count(name) > 1]):
        raise InputError(f"the rows have several columns named {twice[0]!r}; keep one")
    if not cells.rows:
        return np.empty((0, len(names))), {}
    taken = [found[name] for name in names]
    parsed = {at: values.numbers(cells.column(place)) for at, place in enumerate(taken) if place not in cells.numeric}
    X = cells.matrix(taken, parsed).astype(float)
    rows, places = np.nonzero(~np.isfinite(X))
    X[rows, places] = 0
    return X, {int(row): f"{names[place]!r} is not a finite number" for row, place in zip(rows, places, strict=True)}
