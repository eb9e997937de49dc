"""Work out how a CSV file is laid out, from its first lines: delimiter, title, header and decimal mark."""

import csv
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.sources.files import lines
from tlstream.sources.files.options import ReadOptions
from tlstream.tables import dates, values
from tlstream.tables.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from tlstream.tables.names import positional

_CELLS_SEEN = 30_000
_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?(?:\d[\d.,'’ \xa0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?[ \xa0]?[%$€£¥]?\)?")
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


def find_dialect(head: bytes, whole: bool, options: ReadOptions, where: str) -> Dialect:
    """`head` is the start of the file, and `whole` if there is no more."""
    hint = re.match(rb'"?sep=(.)"?\r?\n', head)  # Excel's way to name the delimiter.
    delimiter = options.delimiter or (hint[1].decode("latin-1") if hint else _delimiter(head, options.skip_lines or 0))
    skipped = options.skip_lines if options.skip_lines is not None else int(bool(hint))
    rows: list[tuple[int, list[str]]] = []
    seen = 0
    for records, _ in lines.split(iter([head]), ord(delimiter)):
        for row in np.flatnonzero((records.lines > skipped) & (records.cells > 0)):
            if seen > _CELLS_SEEN and len(rows) > 20:
                whole = False
                break
            if records.cells[row] > MAX_COLUMNS and delimiter != " ":
                raise InputError(f"{where} has {records.cells[row]:,} columns, and the limit is {MAX_COLUMNS:,}")
            rows.append((int(records.lines[row]), cells_of(records.text[row].as_py(), delimiter)))
            seen += len(rows[-1][1])
    rows = rows if whole or len(rows) < 3 else rows[:-1]
    if not rows:
        raise InputError(f"{where} has no rows")
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    top = 0 if options.skip_lines is not None else _title_rows([cells for _, cells in rows], width)
    (line, first), below = rows[top], [cells for _, cells in rows[top + 1 :]]
    first[0] = first[0].lstrip("# ") if first[0].startswith("# ") else first[0]
    body = [cells for row in below if (cells := fitted(row, width, delimiter))]
    columns = [[cell.strip() for cell in column] for column in zip(*body, strict=True)] or [[]] * width
    numeric = [_mostly_figures(column) for column in columns]
    header = options.header if options.header is not None else _is_header(first, columns, numeric, where)
    if header:
        names = _names(first, width, columns)
        line += 1 + sum(len(re.findall("\r\n|[\r\n]", cell)) for cell in first)
    else:
        names = positional(width)
        columns = [
            [cell, *column]
            for cell, column in zip(fitted(first, width, delimiter) or [""] * width, columns, strict=True)
        ]
        numeric = [_mostly_figures(column) for column in columns]
    figures = [place for place in range(min(width, len(names))) if numeric[place] is not False]
    decimal = options.decimal or _decimal({names[place]: columns[place] for place in figures}, delimiter, where)
    return Dialect(delimiter, names, line, decimal, figures)


def _delimiter(head: bytes, skipped: int) -> str:
    sample = [line for line in head[: 2**18].splitlines()[skipped : skipped + 200] if line.strip()]

    def usual(marks: str) -> list[str]:
        return [mark for mark in marks if sum(mark.encode() in line for line in sample) * 2 >= len(sample)]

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
    unquoted = (re.sub(rb'"[^"]*"|\[[^\]]*\]', b"", line) for line in sample)
    return sum(bool(re.search(rb"\d,[\d.]+,\d", line)) for line in unquoted) * 2 < len(sample)


def _title_rows(rows: list[list[str]], width: int) -> int:
    """How many rows at the top are comments, or hold a cell or two of text where the table has many."""
    for number, cells in enumerate(rows[:-1]):
        filled = [cell for cell in cells if cell.strip()]
        comment = cells[0].startswith("#") and len(cells) != width
        sparse = len(filled) <= 2 and len(filled) <= width / 2 and bool(cells[0].strip()) and width > 1
        prose = not all(_FIGURE.fullmatch(cell.strip()) for cell in filled)
        like_a_row = len(cells) == width and _FIGURE.fullmatch(cells[0].strip())
        short = len(cells) < width - 1 or (len(cells) < width and len(rows[number + 1]) != width)
        above_header = (
            len(cells) != width
            and len(rows[number + 1]) == width
            and not any(map(_FIGURE.fullmatch, rows[number + 1]))
            and len(rows) > number + 2
            and any(map(_FIGURE.fullmatch, rows[number + 2]))
        )
        if not (comment or above_header or (prose and not like_a_row and (sparse or short))):
            return number
    return len(rows) - 1 if len(rows[0]) != width else 0


def _mostly_figures(column: list[str]) -> bool | None:
    """None for a column that is empty so far."""
    filled = [cell for cell in column if cell.lower() not in values.MISSING]
    return sum(bool(_FIGURE.fullmatch(cell)) for cell in filled) * 2 > len(filled) if filled else None


def _is_header(first: list[str], columns: list[list[str]], numeric: list[bool | None], where: str) -> bool:
    """A header differs from the rows below: words above numbers or dates, or words that never come again."""
    first = [cell.strip() for cell in first]
    figures = [bool(_FIGURE.fullmatch(cell)) for cell in first]
    if not columns[0]:
        return not any(figures)
    cells = list(zip(first, figures, columns, numeric, strict=False))
    if any(numbers and not figure and cell.lower() not in values.MISSING for cell, figure, _, numbers in cells):
        return True
    counted = [cell for cell, figure in zip(first, figures, strict=True) if figure]
    if len(counted) > 2 and any(counted == [str(start + n) for n in range(len(counted))] for start in (0, 1)):
        return True  # What pandas writes for columns without names.
    if np.isfinite(dates.weekday_and_hour(pa.array([c for c in first if not _FIGURE.fullmatch(c)], pa.string()))).any():
        return False
    repeating = [
        cell in column for cell, _, column, numbers in cells if not numbers and len(set(column)) * 5 < len(column)
    ]
    if counted and repeating and not any(repeating) and len(set(first)) == len(first) and len(columns[0]) >= 50:
        raise InputError(
            f"{where}: cannot tell whether its first row ({', '.join(first[:4])[:80]}, ...) is a header; give --header or --no-header"
        )
    return not counted and sum(repeating) * 2 <= len(repeating)


def _names(header: list[str], width: int, columns: list[list[str]]) -> list[str]:
    names = [cell.strip() for cell in header]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and any(columns[-1]):  # R leaves out the name of its column of row names.
        names.insert(0, "")
    return [name or f"unnamed {number}" for number, name in enumerate(names, 1)]


def _decimal(columns: dict[str, list[str]], delimiter: str, where: str) -> str | None:
    votes: Counter[str] = Counter()
    doubts = {}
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
