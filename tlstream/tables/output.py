"""Write tables as CSV, TSV, JSON Lines, Parquet, Arrow or Excel. A file appears whole or not at all."""

import io
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.limits import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS

_FORMULA = r"'*(?:\s*[-+=@]|[\t\r])"
_HARMLESS = rf"^(?:{values.NUMBER}|[-+])$"
_TEXT = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_BINARY = (".parquet", ".arrow", ".feather", ".xlsx")
_BATCH_ROWS = 65_536
"""Rows that are held as text at once."""


def write_tables(tables: Iterable[pa.Table], out: str | None) -> None:
    """Write tables with the same columns as one: to the file `out`, or as CSV to standard output.

    >>> write_tables([pa.table({"id": ["007", "=1+1"], "prediction": [-1, 1]})], None)
    id,prediction
    007,-1
    '=1+1,1
    """
    if out is None or out == "-":
        for piece in _delimited(tables, ","):
            sys.stdout.write(piece.decode())
        sys.stdout.flush()
        return
    path = Path(out).expanduser()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    zipped = path.suffix.lower() == ".gz"
    if suffix not in _TEXT and (zipped or suffix not in _BINARY):
        raise InputError(f"cannot tell a format from the name {out}; end it in {', '.join([*_TEXT, *_BINARY])}")
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with ExitStack() as stack:
        try:
            if path.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            sink: Any = stack.enter_context(draft.open("xb"))
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None
        stack.callback(draft.unlink, missing_ok=True)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        with pa.output_stream(sink, compression="gzip" if zipped else None) as stream:
            _write(iter(tables), stream, suffix)
        draft.replace(path)


def _write(tables: Iterator[pa.Table], stream: pa.NativeFile, suffix: str) -> None:
    if suffix in _TEXT:
        delimiter = _TEXT[suffix]
        for piece in _delimited(tables, delimiter) if delimiter else map(_json_lines, tables):
            stream.write(piece)
        return
    if suffix == ".xlsx":
        stream.write(_workbook(tables))
        return
    import pyarrow.parquet as pq

    first = next(tables, pa.table({}))
    with (pq.ParquetWriter if suffix == ".parquet" else pa.ipc.new_file)(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _workbook(tables: Iterator[pa.Table]) -> bytes:
    """Text stays text in a workbook, so Excel neither runs it nor takes the zeros off an id such as 007."""
    from xlsxwriter import Workbook

    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True, "in_memory": True}
    with Workbook(made := io.BytesIO(), options) as workbook:
        sheet, count = workbook.add_worksheet(), 0
        # Else `{=...}` would still be taken for a formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        for table in tables:
            if count + len(table) >= MAX_SHEET_ROWS or table.num_columns > MAX_SHEET_COLUMNS:
                raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows of {MAX_SHEET_COLUMNS:,} cells; write .csv")
            sheet.write_row(0, 0, table.column_names)
            for place, column in enumerate(table.columns):
                bare = values.is_number(column.type) or pa.types.is_boolean(column.type)
                sheet.write_column(count + 1, place, (column if bare else values.text(column)).to_pylist())
            count += len(table)
    return made.getvalue()


def _json_lines(table: pa.Table) -> bytes:
    return b"".join(orjson.dumps(row, default=str, option=orjson.OPT_APPEND_NEWLINE) for row in table.to_pylist())


def _delimited(tables: Iterable[pa.Table], delimiter: str) -> Iterator[bytes]:
    """Arrow's own writer quotes every string and writes the label 1.0 as 1."""
    for number, table in enumerate(tables):
        if number == 0:
            names = _cells(pa.array(table.column_names, pa.string()))
            yield (delimiter.join(names.to_pylist()) + "\n").encode()
        for batch in table.to_batches(_BATCH_ROWS):
            if batch.num_rows:
                cells = [_cells(values.plain(column)) for column in batch.columns]
                lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
                yield b"\n".join(lines.cast(pa.binary()).to_pylist()) + b"\n"


def _cells(array: pa.Array) -> pa.Array:
    cells = values.text(array)
    if pa.types.is_floating(array.type):
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))
        return pc.if_else(whole, pc.binary_join_element_wise(cells, ".0", ""), cells)
    if pa.types.is_integer(array.type):
        return cells
    guarded = pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1", max_replacements=1)
    cells = pc.if_else(pc.match_substring_regex(cells, _HARMLESS), cells, guarded)
    # A spreadsheet may split on any of these, whichever the file uses.
    needs_quotes = pc.match_substring_regex(cells, '[",;\t\r\n]')
    return pc.if_else(
        needs_quotes, pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', ""), cells
    )


def unguarded(cells: pa.Array) -> pa.Array:
    """Take off the apostrophe that kept text from being a formula, so that a file of ours reads back as it was."""
    return pc.if_else(pc.match_substring_regex(cells, f"^'{_FORMULA}"), pc.utf8_slice_codeunits(cells, 1), cells)
