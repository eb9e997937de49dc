"""Work out how a CSV file is laid out, from its first lines: delimiter, title, header and decimal mark."""

import csv
import itertools
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.files import lines
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.tables import dates, values
from tlstream.tables.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from tlstream.tables.names import positional

_CELLS_SEEN = 30_000
_TITLE_ROWS = 100
_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?(?:\d[\d.,'’ \xa0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?[ \xa0]?[%$€£¥]?[-)]?")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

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
    delimiter = options.delimiter or (hint[1].decode() if hint else _delimiter(head, skipped, location.suffix))
    numbers, rows = _first_rows(head, whole, delimiter, skipped, location.label)
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width))
    top = _title_rows(rows, width) if options.skip_lines is None else 0
    columns = _columns(rows[top + 1 :], width, delimiter)
    header = _is_header(rows[top], columns, location.label) if options.header is None else options.header
    if header:
        names = _names(rows[top], width, columns)
        line = numbers[top] + 1 + sum(len(re.findall("\r\n|[\r\n]", cell)) for cell in rows[top])
    else:  # With no header below it, what looks like a title may be a row, and must not vanish uncounted.
        names, columns = positional(width), _columns(rows[top:], width, delimiter)
        line = next((number for number, row in zip(numbers, rows, strict=True) if row[0][:1] != "#"), numbers[0])
    figures = [place for place in range(min(width, len(names))) if _mostly_figures(columns[place]) is not False]
    cells = {names[place]: columns[place] for place in figures}
    return Dialect(delimiter, names, line, options.decimal or _decimal(cells, delimiter, location.label), figures)


def _first_rows(
    head: bytes, whole: bool, delimiter: str, skipped: int, where: str
) -> tuple[list[int], list[list[str]]]:
    """The line number and the cells of each of the first records."""
    numbers: list[int] = []
    rows: list[list[str]] = []
    seen = 0
    for records, _ in lines.split(iter([head]), ord(delimiter)):
        for row in np.flatnonzero((records.lines > skipped) & (records.cells > 0)):
            if seen > _CELLS_SEEN and len(rows) > 20:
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


def _delimiter(head: bytes, skipped: int, suffix: str) -> str:
    sample = [line for line in head[: 2**18].splitlines()[skipped : skipped + 200] if line.strip()]

    def usual(marks: str) -> list[str]:
        return [mark for mark in marks if sum(mark.encode() in line for line in sample) * 2 >= len(sample)]

    if suffix == ".tsv" and usual("\t"):
        return "\t"
    if usual(";\t|"):  # Decimal commas would outnumber the true delimiter.
        masked = [re.sub(rb"(?<=\d),(?=\d)", b".", line) if re.search(rb"[;\t|]", line) else line for line in sample]
        sample = masked if len(usual(",;\t|")) > 1 and _comma_is_decimal(sample) else sample
    marks = usual(",;\t|")
    if len(marks) < 2:
        spaced = sum(len(line.split()) > 1 and bool(re.search(rb"(^|\s)[-+.]?\d", line)) for line in sample)
        return marks[0] if marks else " " if spaced * 2 >= len(sample) else ","
    import duckdb

    settings: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=settings) as database:
        (path := Path(folder, "head.csv")).write_text(b"\n".join(sample).decode(errors="replace"), "utf-8")
        query = "select Delimiter from sniff_csv(?, all_varchar=true, null_padding=true, strict_mode=false)"
        try:
            return database.execute(query, [str(path)]).fetchall()[0][0]
        except duckdb.Error:
            return marks[0]


def _comma_is_decimal(sample: list[bytes]) -> bool:
    """No number has two decimal commas, and no word has one."""
    unquoted = (re.sub(rb'"[^"]*"|\[[^][]*\]', b"", line) for line in sample)
    return sum(bool(re.search(rb"\d,[\d.]+,\d", line)) for line in unquoted) * 2 < len(sample)


def _title_rows(rows: list[list[str]], width: int) -> int:
    """How many rows at the top are much emptier than the table's, or stand above a header that fits it better."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = np.median(filled)
    wordy = [not any(map(_FIGURE.fullmatch, cells)) for cells in rows]
    for top, cells in enumerate(rows[:_TITLE_ROWS]):
        below = itertools.takewhile(wordy.__getitem__, range(top + 1, len(rows))) if not wordy[-1] else ()
        bettered = len(cells) != width and any(len(rows[row]) == width and 2 * filled[row] > usual for row in below)
        if 2 * filled[top] > usual and not bettered and not (cells[0][:1] == "#" and len(cells) != width):
            return top
    return 0


def _mostly_figures(column: list[str]) -> bool | None:
    """None for a column that is empty so far."""
    filled = [cell for cell in column if cell.lower() not in values.MISSING]
    return sum(bool(_FIGURE.fullmatch(cell)) for cell in filled) * 2 > len(filled) if filled else None


def _is_header(first: list[str], columns: list[list[str]], where: str) -> bool:
    """A header differs from the rows below: words above numbers, or words that never come again."""
    first = [cell.strip() for cell in first]
    figures = [cell for cell in first if _FIGURE.fullmatch(cell)]
    if not columns[0]:
        return not figures
    words = [
        (cell, column, _mostly_figures(column))
        for cell, column in zip(first, columns, strict=False)
        if not _FIGURE.fullmatch(cell) and cell.lower() not in values.MISSING
    ]
    above_numbers = sum(bool(numeric) for _, _, numeric in words)
    if above_numbers > len(figures):
        return True
    # Columns may be named by number: 0, 1, 2 as pandas does, years, or wavelengths.
    steps = np.diff(values.numbers(pa.array(figures, pa.string())).clip(-1e300, 1e300))
    unlike_rows = len(steps) > 4 or not any(cell in column for cell, column in zip(first, columns, strict=False))
    if len(steps) > 1 and np.all(steps == 1) and figures[0] in ("0", "1") and unlike_rows and len(columns[0]) > 9:
        return True
    if above_numbers and np.all(steps > 0):
        return True
    if np.isfinite(dates.seconds(pa.array([cell for cell, _, _ in words], pa.string()))).any():
        return False
    recurs = [cell in column for cell, column, _ in words if len(set(column)) * 5 < len(column)]
    if figures and (above_numbers or (recurs and not any(recurs))) and len(set(first)) == len(first):
        raise InputError(f"{where}: cannot tell whether the first row is a header; give --header or --no-header")
    return not figures and sum(recurs) * 2 <= len(recurs)


def _names(header: list[str], width: int, columns: list[list[str]]) -> list[str]:
    names = [cell.strip() for cell in (header[0].removeprefix("# "), *header[1:])]  # NumPy writes it as a comment.
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and any(columns[-1]):  # R leaves out the name of its column of row names.
        names.insert(0, "")
    return [name or f"unnamed {number}" for number, name in enumerate(names, 1)]


def _decimal(columns: dict[str, list[str]], delimiter: str, where: str) -> str | None:
    votes: Counter[str] = Counter()
    doubts: dict[str, tuple[str, str]] = {}
    for name, column in columns.items():
        marks = set()
        for cell in column:
            if _FIGURE.fullmatch(cell) and (found := re.findall("[.,]", cell)):
                if len(found) == 1 and _EITHER.fullmatch(re.sub(r"[^\d.,'’ \xa0\u202fe]", "", cell).strip()):
                    doubts.setdefault(found[0], (name, cell))
                elif found.count(found[-1]) == 1:
                    marks.add(found[-1])
                elif re.search(r"\d([.,]\d{3}){2,}\b", cell):
                    marks.add("," if found[-1] == "." else ".")
        votes.update(marks)
    if votes:
        return "," if votes[","] > votes["."] else "."
    if doubt := doubts.get(",") or (doubts.get(".") if delimiter == ";" else None):
        raise InputError(
            f"{where}: in the column {doubt[0]!r}, {doubt[1]} may have a decimal or a thousands mark; "
            "give --decimal , or --decimal ."
        )
    return None if delimiter != "," and not doubts else "."
