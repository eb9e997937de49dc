"""One version of the model, ready to answer."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.errors import InputError
from tlstream.query.predictions import Columns, answers, encode_queries, predictions
from tlstream.tables.frames import flattened

WARM_UP_ROWS = 64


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

    def answer(self, rows: pa.Table, interval: float | None = None) -> Columns:
        if not len(rows):
            return {name: column[:0] for name, column in predictions(self.model, self._example, interval).items()}
        self._require(rows)
        return predictions(self.model, rows, interval)

    def answer_apart(self, rows: pa.Table, interval: float | None) -> Columns:
        """For rows that each came as a request of their own, and so are each number 0."""
        self._require(rows)
        X, ids, bad = encode_queries(self.model, rows, pa.repeat("0", len(rows)))
        if bad:
            raise InputError(bad[min(bad)])
        return answers(self.model, X, ids, interval)

    def _require(self, rows: pa.Table) -> None:
        """The schema would take an absent column for missing values, and a misspelt key would go unnoticed."""
        if self._schema and not self._required.issubset(rows.schema.names):
            self._schema.require(flattened(rows).column_names, "the request")


def as_records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*[column.tolist() for column in columns.values()], strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
