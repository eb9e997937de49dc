"""The top of a CSV file: the title above its table, and whether the first row names the columns."""

from itertools import takewhile

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.files.delimited.numerals import FIGURE, mostly_figures
from tlstream.io.files.options import ReadOptions
from tlstream.tables import values
from tlstream.tables.encoders import dates

_TITLE_ROWS = 100
"""A longer preamble needs --skip-lines."""

_TITLE_CELLS = 2
"""A title fills no more cells than a caption and its value do."""


def title_rows(rows: list[list[str]], lines: list[int], width: int, options: ReadOptions, where: str) -> int:
    """How many rows at the top are much emptier than the table's, or stand above a header that fits it better."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = np.median(filled)
    wordy = [not any(map(FIGURE.fullmatch, cells)) for cells in rows]
    for top, cells in enumerate(rows[:_TITLE_ROWS]):
        below = takewhile(wordy.__getitem__, range(top + 1, len(rows))) if not wordy[-1] else ()
        bettered = len(cells) != width and any(len(rows[row]) == width and 2 * filled[row] > usual for row in below)
        if 2 * filled[top] > usual and not bettered and not (cells[0][:1] == "#" and len(cells) != width):
            break
    else:
        return 0
    if not (top and lines[top] == lines[top - 1] + 1 and wordy[top] and _heads_columns(rows[top - 1], cells, width)):
        return top
    if options.header:
        return top - 1
    raise InputError(
        f"{where}: lines {lines[top - 1]} and {lines[top]} both seem to name columns; give --skip-lines "
        f"{lines[top - 1]} to take the names from the second, or --header for the first, or keep one row of names"
    )


def _heads_columns(upper: list[str], lower: list[str], width: int) -> bool:
    """Whether a row with gaps is the upper half of a header: it holds more than a title, or names an unnamed column."""
    used = [place for place, cell in enumerate(upper) if cell.strip()]
    unnamed = {place for place, cell in enumerate(lower) if not cell.strip()}
    spread = len(used) > _TITLE_CELLS and used[-1] >= len(used)
    return len(upper) >= width and (spread or bool(unnamed.intersection(used) - {0}) or (0 in unnamed and used[-1] > 1))


def is_header(first: list[str], columns: list[list[str]], where: str) -> bool:
    """A header differs from the rows below: words above numbers, or words that never come again."""
    first = [cell.strip() for cell in first]
    figures = [cell for cell in first if FIGURE.fullmatch(cell)]
    if not columns[0]:
        return not figures
    words = [
        (cell, column, mostly_figures(column))
        for cell, column in zip(first, columns, strict=False)
        if not FIGURE.fullmatch(cell) and cell.lower() not in values.MISSING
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
    with_digits = [cell for cell, _, _ in words if any(map(str.isdigit, cell))]
    if with_digits and np.isfinite(dates.seconds(pa.array(with_digits))).any():
        return False
    recurs = [cell in column for cell, column, _ in words if len(set(column)) * 5 < len(column)]
    if figures and (above_numbers or (recurs and not any(recurs))) and len(set(first)) == len(first):
        raise InputError(f"{where}: cannot tell whether the first row is a header; give --header or --no-header")
    return not figures and sum(recurs) * 2 <= len(recurs)


def names(header: list[str], columns: list[list[str]]) -> list[str]:
    """The columns' names. One that has none is `unnamed N`."""
    found = [cell.strip() for cell in (header[0].removeprefix("# "), *header[1:])]  # NumPy writes it as a comment.
    while len(found) > len(columns) and not found[-1]:
        found.pop()
    if len(found) == len(columns) - 1 and any(columns[-1]):  # R leaves out the name of its column of row names.
        found.insert(0, "")
    return [name or f"unnamed {number}" for number, name in enumerate(found, 1)]
