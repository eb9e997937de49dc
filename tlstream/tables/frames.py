"""Take the tables that Python callers hold: pandas, Polars, Arrow, or a list of dicts."""

from typing import Any

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.tables.records import tabulate, typed_column


def is_table(x: Any) -> bool:
    """Whether `x` has named columns, unlike an array.

    >>> is_table([{"a": 1}]), is_table([[1.0]])
    (True, False)
    """
    if isinstance(x, list):
        return bool(x) and isinstance(x[0], dict)
    return isinstance(x, pa.Table | pa.RecordBatch) or (hasattr(x, "columns") and hasattr(x, "__arrow_c_stream__"))


def to_arrow(x: Any) -> pa.Table:
    """`x` as an Arrow table. A pandas index is not a column.

    >>> to_arrow([{"a": 1, "b": {"c": "x"}}, {"a": 2}]).to_pydict()
    {'a': [1, 2], 'b.c': ['x', None]}
    """
    if isinstance(x, pa.Table):
        return x
    if isinstance(x, list):
        table, _, rejects = tabulate(x)
        if rejects:
            raise InputError(f"row {rejects[0][0]} (counting from 0): {rejects[0][1]}")
        return table
    if not is_table(x):
        raise InputError(f"expected a table (pandas, Polars, Arrow or a list of dicts), not a {type(x).__name__}")
    if hasattr(x, "iloc"):
        return pa.Table.from_arrays(
            [_from_pandas(column) for _, column in x.items()], [str(name) for name in x.columns]
        )
    return pa.table(x)


def _from_pandas(series: Any) -> pa.Array:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects of several types.
        return typed_column(series.astype(object).where(series.notna(), None).tolist())


def flattened(table: pa.Table) -> pa.Table:
    """`table` with nested objects spread into columns with dotted names."""
    while pa.StructType in map(type, table.schema.types):
        table = table.flatten()
    return table
