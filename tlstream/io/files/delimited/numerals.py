"""Numbers as CSV files write them: with a decimal point or comma, and with marks between the thousands."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.io.files.lines import as_bytes
from tlstream.tables import values

FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?(?:\d[\d.,'’ \xa0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?[ \xa0]?[%$€£¥]?[-)]?")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPACERS = "'’ \xa0\u202f"
MARKS = {".": "," + _SPACERS, ",": ".," + _SPACERS, None: "," + _SPACERS}
"""For each decimal mark, the characters that call for a number to be rewritten."""


def mostly_figures(column: list[str]) -> bool | None:
    """None for a column that is empty so far."""
    filled = [cell for cell in column if cell.lower() not in values.MISSING]
    return sum(bool(FIGURE.fullmatch(cell)) for cell in filled) * 2 > len(filled) if filled else None


def decimal_mark(columns: dict[str, list[str]], delimiter: str, where: str) -> str | None:
    votes: Counter[str] = Counter()
    doubts: dict[str, tuple[str, str]] = {}
    for name, column in columns.items():
        marks = set()
        for cell in column:
            if FIGURE.fullmatch(cell) and (found := re.findall("[.,]", cell)):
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


def with_points(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Rewrite numbers with a decimal point and no thousands marks. Other cells stay as they are."""
    data = as_bytes(cells).to_pybytes()
    groups = {".": ",", ",": ".", None: ""}[decimal] + _SPACERS
    front, back = r"^\s*[-+−(]?\p{Sc}? ?[-+−]?", r"\pZ?[%\p{Sc}]?[-)]?\s*$"
    if marks := [mark for mark in groups if mark.encode()[-1:] in data]:
        group = f"[{''.join(marks)}]"
        grouped = rf"{front}[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}({re.escape(decimal or ',')}\d*)?{back}"
        cells = pc.if_else(
            pc.match_substring_regex(cells, grouped), pc.replace_substring_regex(cells, group, ""), cells
        )
    if decimal == "." or b"," not in data:
        return cells
    pointed = pc.replace_substring(cells, ",", ".")
    plain = pc.match_substring_regex(cells, rf"{front}\d*,\d*([eE][-+]?\d+)?{back}")
    if decimal is None:  # 1,234 stays as it is, and so is refused, since it can be read two ways.
        plain = pc.and_not(plain, pc.match_substring_regex(cells, rf"{front}[1-9]\d{{0,2}},\d{{3}}{back}"))
    return pc.if_else(plain, pointed, cells)
