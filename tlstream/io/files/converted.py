"""Formats that can only be read whole. A workbook's sheet is then read as CSV, and a JSON array as JSON Lines."""

import csv
import datetime
import io
import json
import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.files import lines, text
from tlstream.io.files.delimited.file import DelimitedFile
from tlstream.io.files.delimited.numerals import decimal_mark, mostly_figures, with_points
from tlstream.io.files.jsonl import JsonLinesFile
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.tables.encoders import durations
from tlstream.tables.limits import MAX_WHOLE_FILE_BYTES

log = logging.getLogger("tlstream")

_SNIFFED_ROWS = 200
"""Enough to meet a number whose decimal mark leaves no doubt."""


class Converted(text.TextFile):
    """A file whose text is made in memory, once for each process and each state of the file."""

    _made: tuple[list[int], bytes] | None = None

    @abstractmethod
    def _convert(self, content: bytes) -> bytes: ...

    def _text(self) -> bytes:
        stamp = self.location.stamp()
        if self._made is None or self._made[0] != stamp:
            with self.location.stream() as stream:
                content = b"".join(text.limited(stream, MAX_WHOLE_FILE_BYTES + 1))
            if len(content) > MAX_WHOLE_FILE_BYTES:
                raise InputError(
                    f"{self.location.label} must be read whole, and the limit for that is {MAX_WHOLE_FILE_BYTES >> 20} "
                    "MiB; save it as Parquet, CSV or JSON Lines"
                )
            self._made = stamp, self._convert(content)
        return self._made[1]

    def _chunks(self, limit: int | None = None) -> Iterator[bytes]:
        return text.limited(io.BytesIO(self._text()), limit)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": None}


class JsonArrayFile(Converted, JsonLinesFile):
    """A position is an element's number, from 1."""

    def __init__(self, location: Location, options: ReadOptions, turn: int) -> None:
        self.location, self.options = location, options
        super().__init__(location, options, turn, self._text().partition(b"\n")[0])

    def _convert(self, content: bytes) -> bytes:
        try:
            records = json.loads(content.decode(self.options.encoding).removeprefix("\ufeff"))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{self.location.label} is not one JSON array: {error}") from None
        return "".join(f"{json.dumps(record)}\n" for record in records).encode()


class WorkbookFile(Converted, DelimitedFile):
    """One sheet of an Excel or OpenDocument workbook. A position is a row's number in the sheet."""

    def __init__(self, location: Location, options: ReadOptions, turn: int) -> None:
        self.location, self.sheet, self.text_decimal = location, options.sheet, options.decimal
        made = self._text()
        options = options.model_copy(update={"delimiter": ",", "decimal": ".", "encoding": "utf-8"})
        super().__init__(location, options, turn, made[: lines.HEAD_BYTES], len(made) <= lines.HEAD_BYTES)

    def _convert(self, content: bytes) -> bytes:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
                rows = _loaded(workbook, self._sheet(workbook)).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise InputError(f"cannot read {self.location.label} as a workbook: {error}") from None
        # A margin of empty columns is none of the table's.
        margin = min((next(at for at, cell in enumerate(row) if cell != "") for row in rows if any(row)), default=0)
        for place in range(len(rows[0]) if rows else 0):
            _replace_decimal_commas(rows, place, self.text_decimal)
        csv.writer(made := io.StringIO()).writerows(map(_cell, row[margin:]) for row in rows)
        return made.getvalue().encode()

    def _sheet(self, workbook: Any) -> str:
        """The sheet asked for, or else the first that is shown and holds anything."""
        from python_calamine import SheetTypeEnum, SheetVisibleEnum

        label, names = self.location.label, workbook.sheet_names
        if self.sheet is None:
            usual = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            shown = [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == usual]
            used = [name for name in shown if len(shown) == 1 or _loaded(workbook, name).height]
            if len(used) > 1:
                log.warning("%s has %d sheets, of which %r is read; --sheet names another", label, len(used), used[0])
            self.sheet = (used or names)[0]
        if not (found := [name for name in names if name.casefold() == self.sheet.casefold()]):
            raise InputError(f"{label} has no sheet {self.sheet!r}; it has {', '.join(map(repr, names))} (--sheet)")
        return str(found[0])


def _loaded(workbook: Any, sheet: str) -> Any:
    return workbook.get_sheet_by_name(sheet, load_merged_cells=False)


def _replace_decimal_commas(rows: list[list[Any]], place: int, decimal: str | None) -> None:
    """Numbers that a column holds as text may have decimal commas, whereas those held as numbers are given points."""
    top = [cell for row in rows[:_SNIFFED_ROWS] if isinstance(cell := row[place], str)]
    if not mostly_figures(top):
        return
    with suppress(InputError):  # 1,234 alone stays thousands.
        decimal = decimal or decimal_mark({"": top}, ",", "")
    if decimal == ",":
        written = [row for row in rows if isinstance(row[place], str)]
        cells = with_points(pa.array([row[place] for row in written]), decimal)
        for row, cell in zip(written, cells.to_pylist(), strict=True):
            row[place] = cell


def _cell(value: Any) -> Any:
    """A workbook holds 7 as 7.0. A line break would put the rows below at other lines than their own."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, str):
        return " ".join(value.splitlines())
    if isinstance(value, datetime.timedelta):
        return durations.written(value.total_seconds())
    return str(value).upper() if isinstance(value, bool) else value
