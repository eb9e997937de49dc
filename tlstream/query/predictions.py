"""A model's answers for a table, as the table that `predict` writes and `serve` returns."""

from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError


def predictions(model: Any, table: pa.Table, ids: pa.Array | None = None) -> pa.Table:
    """The id, `prediction` and `probability_<class>` of each row. Rows with no id of their own take `ids`."""
    schema = getattr(model, "schema_", None)
    X = _by_position(model, table) if schema is None else schema.transform(table)
    return answers(model, X, pa.array(np.arange(len(table))) if ids is None else ids)


def answers(model: Any, X: Any, ids: pa.Array) -> pa.Table:
    schema = getattr(model, "schema_", None)
    columns = {schema.id_name if schema else "id": ids}
    if not hasattr(model, "classes_"):
        values = model.predict(X).reshape(len(ids), -1)
        names = schema.labels if schema and schema.labels else range(values.shape[1])
        headers = ["prediction"] if values.shape[1] == 1 else [f"prediction_{name}" for name in names]
        return pa.table(columns | dict(zip(headers, values.T, strict=True)))
    probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    predicted = model.predict(X) if probabilities is None else model.classes_[probabilities.argmax(axis=1)]
    columns["prediction"] = schema.label_array(predicted) if schema else pa.array(predicted)
    if probabilities is not None:
        spell = schema.label_text if schema else str
        columns |= {f"probability_{spell(name)}": p for name, p in zip(model.classes_, probabilities.T, strict=True)}
    return pa.table(columns)


def _by_position(model: Any, table: pa.Table) -> np.ndarray:
    """For a model that was fitted on arrays, and so has no schema."""
    names = list(getattr(model, "feature_names_in_", [name for name in table.column_names if name != "id"]))
    if len(names) != model.n_features_in_:
        raise InputError(f"the model takes {model.n_features_in_} columns, in order, and the rows have {len(names)}")
    return np.column_stack([table[name].cast(pa.float64()).to_numpy() for name in names])
