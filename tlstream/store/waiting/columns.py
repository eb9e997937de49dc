"""The columns of waiting rows and of labels. docs/snapshots.md lists them."""

import os
import time
import zlib
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

FEATURES = ["indices", "values"]
CELL = "cell "
"""Goes before the name of a column that is kept as the user wrote it, since its features cannot give it back."""
NO_ROW = np.uint64(0)
"""In the place of a row's fingerprint: a label that has not met its row."""


class Rank(IntEnum):
    """Where a label came from. It replaces one of the same or a lower rank."""

    WITHDRAWN = 0
    ASSUMED = 1
    CARRIED = 2
    LATE = 3


def now_ms() -> int:
    return int(time.time() * 1000)


def split_code(split: str) -> int:
    return zlib.crc32(os.fsencode(split))


def feature_columns(X: Any) -> dict[str, pa.Array]:
    """A feature matrix as table columns; `features` is the way back."""
    if sparse.issparse(X):
        offsets = X.indptr.astype(np.int32)
        parts = {"indices": X.indices.astype(np.int32), "values": X.data}
        return {name: pa.ListArray.from_arrays(offsets, values) for name, values in parts.items()}
    return {"values": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])}


def features(rows: pa.Table, width: int) -> Any:
    values = rows["values"].combine_chunks()
    flat = values.flatten().to_numpy().copy()
    if "indices" not in rows.column_names:
        return flat.reshape(len(rows), width)
    indices = rows["indices"].combine_chunks().flatten().to_numpy().copy()
    offsets = values.offsets.to_numpy()
    return sparse.csr_matrix((flat, indices, offsets - offsets[0]), shape=(len(rows), width))


def times(count: int, sent: np.ndarray | None) -> np.ndarray:
    """When records were sent, or else read. None was sent after it was read, whatever its sender's clock says."""
    return np.full(count, now_ms()) if sent is None else np.where(sent > 0, np.minimum(sent, now_ms()), now_ms())


def row_table(
    ids: pa.Array,
    keys: np.ndarray,
    fingerprints: np.ndarray,
    X: Any,
    *,
    labelled: np.ndarray,
    sent: np.ndarray | None = None,
    cells: dict[str, pa.Array] | None = None,
) -> pa.Table:
    """Rows as they wait. Each counts as the first under its id until the join has looked."""
    count = len(keys)
    columns = {"key": keys, "row": fingerprints, "fingerprint": fingerprints, "id": ids, "labelled": labelled}
    columns |= {"reused": np.zeros(count, bool), "at": times(count, sent)}
    columns["timed"] = np.zeros(count, bool) if sent is None else sent > 0
    return pa.table(columns | feature_columns(X) | {CELL + name: cell for name, cell in (cells or {}).items()})


def label_table(
    keys: np.ndarray, y: np.ndarray, split: int = 0, sent: np.ndarray | None = None, rank: Rank = Rank.LATE
) -> pa.Table:
    """Labels that name no row yet, only an id."""
    count = len(keys)
    return pa.table(
        {
            "key": keys,
            "row": np.full(count, NO_ROW),
            "label": pa.FixedSizeListArray.from_arrays(y.ravel(), y.shape[1]) if y.ndim > 1 else y,
            "rank": np.full(count, rank, np.int8),
            "split": np.full(count, split, np.uint32),
            "sent": np.zeros(count, np.int64) if sent is None else sent,
            "at": times(count, sent),
        }
    )


def label_values(labels: pa.Table) -> np.ndarray:
    column = labels["label"].combine_chunks()
    if pa.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy().reshape(-1, column.type.list_size)
    return column.to_numpy(zero_copy_only=False)


def differ(y: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each row, whether its two labels differ in any output."""
    return np.asarray((y != other).any(axis=tuple(range(1, y.ndim))))


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """`table` with these columns added or replaced. One value stands for a column of it."""
    whole = {name: np.full(len(table), value) if np.isscalar(value) else value for name, value in columns.items()}
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | whole)


def stacked(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
