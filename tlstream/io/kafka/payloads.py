"""Write rows as messages: one JSON record each, or Arrow batches under a size limit."""

import math
import re
from collections.abc import Iterator
from typing import Literal

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError

Format = Literal["arrow", "json"]

# Whole numbers that a float holds exactly. Longer ones, and ones with leading zeros, are names and not amounts.
_WHOLE = r"(0|-?[1-9]\d{0,14})"
_NUMBER = r"-?((0|[1-9]\d{0,14})|(0|[1-9]\d{0,14})?\.\d+|(0|[1-9]\d{0,14})\.)([eE][-+]?\d{1,2})?"
_ID_NAME = re.compile(r"(?i:^id|[\W_]id)$|[a-z]I[dD]$")


def typed(table: pa.Table, id_name: str | None = None) -> pa.Table:
    """Turn columns of text that are all numbers into numbers, and empty text into nulls. Ids keep their spelling.

    >>> typed(pa.table({"id": ["1.10", "1.1"], "zip": ["007", "12"], "pH": ["3.20", ""]})).to_pydict()
    {'id': ['1.10', '1.1'], 'zip': ['007', '12'], 'pH': [3.2, None]}
    """
    columns = table.columns
    for index, name in enumerate(table.column_names):
        if columns[index].type in (pa.string(), pa.large_string()):
            column = columns[index] = pc.if_else(pc.equal(columns[index], ""), None, columns[index])
            if _all_match(column, _WHOLE):
                columns[index] = column.cast(pa.int64())
            elif name != id_name and not _ID_NAME.search(name) and _all_match(column, _NUMBER):
                columns[index] = column.cast(pa.float64())
    return pa.table(columns, table.column_names)


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(column, f"^{pattern}$")).as_py())


def json_messages(table: pa.Table, limit: int) -> Iterator[tuple[bytes, int]]:
    """Each message with the number of rows in it, which is one."""
    for batch in table.to_batches(2000):
        for record in (
            dict(zip(table.column_names, row, strict=True)) for row in zip(*map(_values, batch.columns), strict=True)
        ):
            message = orjson.dumps(record, default=str)
            if len(message) > limit:
                raise _too_wide(len(message), limit)
            yield message, 1


def _values(column: pa.Array) -> list[object]:
    if pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type):
        column = column.cast(pa.string())
    values: list[object] = column.to_pylist()
    if pa.types.is_floating(column.type) and pc.any(pc.is_inf(column.cast(pa.float64()))).as_py():
        # JSON has no infinity. As null it would pass for a missing value, where the file's row would be rejected.
        return [str(value) if isinstance(value, float) and math.isinf(value) else value for value in values]
    return values


def arrow_messages(table: pa.Table, limit: int) -> Iterator[tuple[bytes, int]]:
    """Each message with the number of rows in it."""
    # A dictionary would travel whole with every slice.
    plain = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns]
    table = pa.table(plain, table.column_names).combine_chunks()
    start, rows = 0, max(len(table) * limit * 9 // (10 * max(table.nbytes, len(table) * len(plain) * 8, 1)), 1)
    while start < len(table):
        part, sink = table.slice(start, rows), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(part)
        message = sink.getvalue()
        if message.size <= limit:
            yield message.to_pybytes(), len(part)
            start += len(part)
        elif len(part) == 1:
            raise _too_wide(message.size, limit)
        else:
            rows = max(len(part) * limit * 9 // (10 * message.size), 1)


WRITERS = {"arrow": arrow_messages, "json": json_messages}


def _too_wide(size: int, limit: int) -> InputError:
    return InputError(
        f"one row makes a message of {size:,} bytes, and the topic takes {limit:,}. "
        "Try the other --format, or raise the topic's max.message.bytes."
    )
