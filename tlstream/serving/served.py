"""One version of the model, ready to answer."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.errors import InputError
from tlstream.query.predictions import Columns, predictions, without_rows
from tlstream.tables.cells import cells_of

WARM_UP_ROWS = 64
"""A model may take another path for a batch than for one row, and both must be warm."""


class Served:
    """Making one predicts made-up rows, so that no request waits for compiled code or a cache to be built."""

    def __init__(self, version: int, model: Any) -> None:
        if not getattr(model, "ready", True):
            raise InputError("the model cannot predict yet: it has no source, and too few labels")
        self.version, self.model = version, model
        schema = self._schema = getattr(model, "schema_", None)
        if schema:
            example = schema.describe(np.zeros((1, len(schema.feature_names))))
        else:
            names = getattr(model, "feature_names_in_", [f"x{n}" for n in range(model.n_features_in_)])
            example = pa.table({name: [0.0] for name in names})
        self._example = example
        self.inputs: pa.Schema = example.schema
        self.optional: list[str] = schema.optional if schema else []
        """The inputs that a request may leave out."""
        self._required = set(example.column_names).difference(self.optional)
        self.outputs: pa.Schema = pa.table(predictions(model, example)).schema
        predictions(model, example.take([0] * WARM_UP_ROWS))
        if hasattr(model, "predict_interval"):
            predictions(model, example, 0.9)
        encoded = schema.transform(example) if schema else example
        self.width = len(self.outputs) + (len(self.inputs) if sparse.issparse(encoded) else encoded.shape[1])
        """How many numbers one row becomes, as features and as answers."""

    @cached_property
    def sites(self) -> list[dict[str, Any]]:
        return list(self.model.site_status())

    def answer(self, rows: pa.Table | list[Any], interval: float | None = None, *, apart: bool = False) -> Columns:
        """The `predictions` for `rows`, which must have every feature's column."""
        cells = cells_of(rows)
        if not cells.rows:
            return without_rows(predictions(self.model, self._example, interval))
        # The schema would take an absent column for missing values, and a misspelt key would go unnoticed.
        if self._schema and not self._required.issubset(cells.names):
            self._schema.require(cells.names, "the request")
        return predictions(self.model, cells, interval, apart=apart)


def as_records(columns: Columns) -> list[dict[str, Any]]:
    (first, ids), *others = columns.items()
    records = [{first: value} for value in _listed(ids)]
    for name, column in others:
        for record, value in zip(records, _listed(column), strict=True):
            record[name] = value
    return records


def _listed(column: np.ndarray | pa.Array) -> list[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
