"""How a CSV file is laid out, from its first lines. CleverCSV finds the delimiter, and `header.py` the table's top."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tlstream.errors import InputError
from tlstream.io.files import lines
from tlstream.io.files.delimited import header
from tlstream.io.files.delimited.numerals import decimal_mark, mostly_figures
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.tables.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from tlstream.tables.names import listed, positional

_CELLS_SEEN, _LEAST_ROWS = 30_000, 20
"""The layout is told from this many cells, which Python looks at one by one, but from no fewer rows."""

_SNIFFED_LINES, _SNIFFED_BYTES = 100, 2**16
"""CleverCSV parses its sample once for each dialect, so the sample is kept small."""

_MIN_SHORT_ROWS, _MIN_SHORT_SHARE = 3, 0.01
"""This many short rows show a writer that omits empty last cells. Fewer are damage."""

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


@dataclass
class Dialect:
    delimiter: str
    names: list[str]
    first_line: int
    decimal: str | None
    """None if nothing showed it yet."""
    figures: list[int]
    """The columns that hold numbers, in which the decimal mark matters."""
    short_rows: bool
    """Whether a row may leave out its empty last cells."""


def cells_of(record: bytes, delimiter: str) -> list[str]:
    """One record's cells. Spaces align columns, so a run of them is one delimiter."""
    text = record.decode(errors="replace").rstrip("\r\n")
    try:
        return next(
            csv.reader([text.strip() if delimiter == " " else text], delimiter=delimiter, skipinitialspace=True)
        )
    except (csv.Error, StopIteration):
        return [text]


def fitted(cells: list[str], width: int, delimiter: str) -> list[str] | None:
    """`cells` without the empty ones that a doubled tab or a trailing delimiter adds, if that leaves `width`."""
    if len(cells) > width and delimiter == "\t" and sum(map(bool, cells)) == width:
        return [cell for cell in cells if cell]
    return cells[:width] if len(cells) >= width and not "".join(cells[width:]).strip() else None


def find_dialect(head: bytes, whole: bool, options: ReadOptions, location: Location) -> Dialect:
    """`head` is the start of the file, and `whole` if there is no more."""
    hint = re.match(rb'"?sep=([\t -~])"?\r?\n', head)  # Excel's way to name the delimiter.
    skipped = int(bool(hint)) if options.skip_lines is None else options.skip_lines
    delimiter = options.delimiter or (hint[1].decode() if hint else _delimiter(head, skipped, location.label))
    numbers, rows = _first_rows(head, whole, delimiter, skipped, location.label)
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width))
    top = header.title_rows(rows, numbers, width, options, location.label) if options.skip_lines is None else 0
    columns = _columns(rows[top + 1 :], width, delimiter)
    if header.is_header(rows[top], columns, location.label) if options.header is None else options.header:
        names = header.names(rows[top], columns)
        line = numbers[top] + 1 + sum(len(re.findall("\r\n|[\r\n]", cell)) for cell in rows[top])
        top += 1
    else:  # With no header below it, what looks like a title may be a row, and must not vanish uncounted.
        names = positional(width)
        line = next((number for number, row in zip(numbers, rows, strict=True) if row[0][:1] != "#"), numbers[0])
    body, short_rows = rows[top:], options.short_rows
    if short_rows is None:
        short = sum(1 < len(row) < len(names) for row in body)
        # Between spaces there is no empty cell, so the one that is missing may be any.
        short_rows = delimiter != " " and short >= max(_MIN_SHORT_ROWS, _MIN_SHORT_SHARE * len(body))
    body = [row + [""] * (len(names) - len(row)) for row in body] if short_rows else body
    columns = _columns(body, len(names), delimiter)
    figures = [place for place, column in enumerate(columns) if mostly_figures(column) is not False]
    cells = {names[place]: columns[place] for place in figures}
    decimal = options.decimal or decimal_mark(cells, delimiter, location.label)
    return Dialect(delimiter, names, line, decimal, figures, short_rows)


def _delimiter(head: bytes, skipped: int, where: str) -> str:
    """The candidates are the marks that most lines hold. Spaces count only without those, and only before numbers."""
    found = head[: 4 * _SNIFFED_BYTES].decode(errors="replace").splitlines()[skipped:]
    sample = [line for line in found if line.strip()][:_SNIFFED_LINES]
    marks = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in sample) >= len(sample)]
    if not marks and 2 * sum(bool(re.search(r"\S +[-+.]?\d|^\s*[-+.\d]+ +\S", line)) for line in sample) >= len(sample):
        return " "
    if len(marks) < 2:
        return marks[0] if marks else ","
    from clevercsv import Sniffer

    sniffed = Sniffer().sniff("\n".join(sample)[:_SNIFFED_BYTES], delimiters=marks)
    if sniffed is None or not sniffed.delimiter:
        raise InputError(f"{where}: either of {listed(marks)} may separate the cells; give --delimiter")
    return str(sniffed.delimiter)


def _first_rows(
    head: bytes, whole: bool, delimiter: str, skipped: int, where: str
) -> tuple[list[int], list[list[str]]]:
    """The line number and the cells of each of the first records."""
    numbers: list[int] = []
    rows: list[list[str]] = []
    seen = 0
    for records, _ in lines.split(iter([head]), ord(delimiter)):
        for row in np.flatnonzero((records.lines > skipped) & (records.cells > 0)):
            if seen > _CELLS_SEEN and len(rows) > _LEAST_ROWS:
                return numbers, rows
            if records.cells[row] > MAX_COLUMNS and delimiter != " ":
                raise InputError(f"{where} has {records.cells[row]:,} columns, and the limit is {MAX_COLUMNS:,}")
            numbers.append(int(records.lines[row]))
            rows.append(cells_of(records.text[row].as_py(), delimiter))
            seen += len(rows[-1])
    if not rows:
        raise InputError(f"{where} has no rows")
    return (numbers, rows) if whole or len(rows) < 3 else (numbers[:-1], rows[:-1])


def _columns(rows: list[list[str]], width: int, delimiter: str) -> list[list[str]]:
    even = [cells for row in rows if (cells := fitted(row, width, delimiter))]
    return [[cell.strip() for cell in column] for column in zip(*even, strict=True)] or [[]] * width
