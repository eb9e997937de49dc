"""CSV and TSV. Cells stay text, so that nothing is lost to a guessed type: the schema reads them."""

import csv
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tlstream.sources.files.dialect import cells_of, find_dialect, fitted
from tlstream.sources.files.lines import BOM, Records, as_bytes
from tlstream.sources.files.location import Location
from tlstream.sources.files.options import ReadOptions
from tlstream.sources.files.text import Decoded, TextFile
from tlstream.tables import values
from tlstream.tables.output import unguarded

_SPACERS = "'’ \xa0\u202f"


class DelimitedFile(TextFile):
    def __init__(self, location: Location, options: ReadOptions, turn: int, head: bytes, whole: bool) -> None:
        self.dialect = dialect = find_dialect(head, whole, options, location.label)
        self.names = unguarded(pa.array(dialect.names, pa.string())).to_pylist()
        self.delimiter, self.first_line = ord(dialect.delimiter), dialect.first_line
        super().__init__(location, options, turn, self.names, len(self.names))

    def _decode(self, records: Records) -> Decoded:
        text, rejects = self._evened(records)
        origins = np.delete(np.arange(len(records.lines)), [row for row, _ in rejects])
        if not len(text):
            return Decoded(
                pa.Table.from_arrays([pa.array([], pa.string())] * len(self.names), self.names), origins, rejects
            )
        data = as_bytes(text).to_pybytes()
        places = [str(place) for place in range(len(self.names))]
        table = pyarrow.csv.read_csv(
            pa.py_buffer(BOM + data if data.startswith(BOM) else data),
            pyarrow.csv.ReadOptions(column_names=places, use_threads=False, block_size=len(data) + 4),
            pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                check_utf8=False,
                null_values=["", *self.options.missing],
                strings_can_be_null=True,
            ),
        )
        columns = [values.plain(column) for column in table.columns]
        if b"'" in data:
            columns = [unguarded(column) for column in columns]
        if b' "' in data:  # Arrow takes a quote after a space for text.
            columns = [pc.replace_substring_regex(column, r'^ +"(.*)"$', r"\1") for column in columns]
        for place in self.dialect.figures:
            columns[place] = _with_points(columns[place], self.dialect.decimal)
        return Decoded(pa.Table.from_arrays(columns, self.names), origins, rejects)

    def _evened(self, records: Records) -> tuple[pa.Array, list[tuple[int, str]]]:
        """The records, each with one cell for each column, but for those that cannot be made so."""
        width, delimiter = len(self.names), self.dialect.delimiter
        odd = records.cells != width
        if delimiter == " ":  # An empty cell is no cell here, so a right count may be chance.
            odd |= values.mask(pc.match_substring_regex(records.text, r"^ |  | [\r\n]"))
        if not odd.any():
            return records.text, []
        mended: list[bytes | None] = []
        rejects = []
        for row, record in zip(np.flatnonzero(odd).tolist(), records.text.filter(odd).to_pylist(), strict=True):
            cells = cells_of(record, delimiter)
            if (even := fitted(cells, width, delimiter)) is None:
                rejects.append((row, f"too {'few' if len(cells) < width else 'many'} cells for {width} columns"))
                mended.append(None)
            else:
                csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(even)
                mended.append(line.getvalue().encode())
        return pc.replace_with_mask(records.text, pa.array(odd), pa.array(mended, pa.binary())).drop_null(), rejects


def _with_points(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Rewrite numbers with a decimal point and no thousands marks. Other cells stay as they are."""
    data = as_bytes(cells).to_pybytes()
    groups = {".": ",", ",": ".", None: ""}[decimal] + _SPACERS
    front, back = r"^\s*[-+−(]?\p{Sc}? ?[-+−]?", r"\pZ?[%\p{Sc}]?\)?\s*$"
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
