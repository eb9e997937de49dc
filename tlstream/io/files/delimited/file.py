"""CSV and TSV. Cells stay text, so that nothing is lost to a guessed type: the schema reads them."""

import csv
import io
from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tlstream.io.files.delimited.dialect import cells_of, find_dialect, fitted
from tlstream.io.files.delimited.footer import adds_up, worded_footer
from tlstream.io.files.delimited.numerals import MARKS, with_points
from tlstream.io.files.lines import BOM, FOOTER, Records, as_bytes, joined
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.io.files.text import Decoded, Scan, TextFile
from tlstream.tables import values
from tlstream.tables.output import unguarded

_COMPARED_ROWS = 50
"""A footer is told by how it differs from this many last rows."""

_USUAL_GAPS = ("NA", "N/A", "n/a", "NULL", "null", "None", "?")


class DelimitedFile(TextFile):
    typed = False

    def __init__(self, location: Location, options: ReadOptions, turn: int, head: bytes, whole: bool) -> None:
        self.dialect = dialect = find_dialect(head, whole, options, location)
        self.names = unguarded(pa.array(dialect.names, pa.string())).to_pylist()
        self.delimiter, self.first_line = ord(dialect.delimiter), dialect.first_line
        super().__init__(location, options, turn, self.names, len(self.names))

    def _with_footer(self, scan: Scan, limit: int | None) -> Scan:
        held: deque[tuple[Records, int]] = deque()
        count = 0
        for records, end in scan:
            held.append((records, end))
            count += len(records.lines)
            while count - len(held[0][0].lines) >= _COMPARED_ROWS:
                count -= len(held[0][0].lines)
                yield held.popleft()
        if count and (rows := self._footer_rows(joined([part.last(_COMPARED_ROWS) for part, _ in held]), limit)):
            records = joined([part for part, _ in held])
            records.cells[-rows:] = FOOTER
            yield records, held[-1][1]
        else:
            yield from held

    def _footer_rows(self, records: Records, limit: int | None) -> int:
        """How many of the file's last `records` are its footer."""
        # Lines are numbered afresh, since a sample's windows each count from 1.
        last = records.last(_COMPARED_ROWS)
        last = last._replace(lines=np.arange(len(last.lines)))
        rows = [[cell.strip() for cell in cells_of(text, self.dialect.delimiter)] for text in last.text.to_pylist()]
        worded = worded_footer(rows)
        rest = last.part(0, len(rows) - worded)
        return worded + adds_up(self._numbers(rest), lambda: (self._numbers(part) for part, _ in self._records(limit)))

    def _numbers(self, records: Records) -> np.ndarray:
        """The numeric columns, with a row for each record. It holds zeros if the record cannot be read."""
        block = self._block(records, (0, 0))
        numbers = np.zeros((len(records.lines), len(self.dialect.figures)))
        rows = np.isin(records.lines, block.positions)
        for column, place in zip(numbers.T, self.dialect.figures, strict=True):
            column[rows] = values.numbers(block.table.column(place))
        return numbers

    def _decode(self, records: Records) -> Decoded:
        text, rejects = self._with_equal_widths(records)
        origins = np.delete(np.arange(len(records.lines)), [row for row, _ in rejects])
        if not len(text):
            return Decoded(
                pa.Table.from_arrays([pa.array([], pa.string())] * len(self.names), self.names), origins, rejects
            )
        data = as_bytes(text).to_pybytes()
        numeric = set(self.numeric)
        typed = {place for place, name in enumerate(self.names) if name in numeric}
        try:
            table = self._parsed(data, typed)
        except pa.ArrowInvalid:  # Some number needs a closer look.
            table = self._parsed(data, typed := set())
        quoted, decimal = b'"' in data, self.dialect.decimal
        # A delimiter can be inside a number only between quotes.
        marks = [mark for mark in MARKS[decimal] if mark.encode()[-1:] in data]
        marks = marks if quoted else [mark for mark in marks if mark != self.dialect.delimiter]
        if not (quoted or marks):
            return Decoded(table.rename_columns(self.names), origins, rejects)
        columns = [values.plain(column) for column in table.columns]
        if "'" in marks:
            columns = [column if place in typed else unguarded(column) for place, column in enumerate(columns)]
        if quoted and " " in marks and b' "' in data:  # Arrow takes a quote after a space for text.
            for place in set(range(len(columns))) - typed:
                columns[place] = pc.replace_substring_regex(columns[place], r'^ +"(.*)"$', r"\1")
        for place in set(self.dialect.figures) - typed:
            columns[place] = with_points(columns[place], decimal)
        return Decoded(pa.Table.from_arrays(columns, self.names), origins, rejects)

    def _parsed(self, data: bytes, typed: set[int]) -> pa.Table:
        types = {str(place): pa.float64() if place in typed else pa.string() for place in range(len(self.names))}
        # Arrow takes one list for all columns, and in a column of text "NA" may be a class.
        gaps = _USUAL_GAPS if typed and not self.options.missing else ()
        return pyarrow.csv.read_csv(
            pa.py_buffer(BOM + data if data.startswith(BOM) else data),
            pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 4),
            pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                check_utf8=False,
                null_values=["", *gaps, *self.options.missing],
                strings_can_be_null=not gaps,
                decimal_point=self.dialect.decimal or ".",
            ),
        )

    def _with_equal_widths(self, records: Records) -> tuple[pa.Array, list[tuple[int, str]]]:
        """The records, each with one cell for each column, but for those that cannot be made so."""
        width, delimiter = len(self.names), self.dialect.delimiter
        if self.dialect.short_rows and (short := (records.cells > 1) & (records.cells < width)).any():
            missing = pc.binary_repeat(delimiter, np.where(short, width - records.cells, 0))
            padded = pc.binary_join_element_wise(
                pc.ascii_rtrim(records.text.cast(pa.string()), "\r\n"), missing, "\n", ""
            )
            records = Records(padded.cast(pa.binary()), records.lines, np.where(short, width, records.cells))
        odd = records.cells != width
        if delimiter == " ":  # An empty cell is no cell here, so a right count may be chance.
            odd |= values.mask(pc.match_substring_regex(records.text, r"^ |  | ([\r\n]|$)"))
        if not odd.any():
            return records.text, []
        mended: list[bytes | None] = []
        rejects = []
        for row, record in zip(np.flatnonzero(odd).tolist(), records.text.filter(odd).to_pylist(), strict=True):
            cells = cells_of(record, delimiter)
            if (even := fitted(cells, width, delimiter)) is None:
                few = f"too few cells for {width} columns (see --short-rows)"
                rejects.append((row, few if len(cells) < width else f"too many cells for {width} columns"))
                mended.append(None)
            else:
                csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(even)
                mended.append(line.getvalue().encode())
        return pc.replace_with_mask(records.text, pa.array(odd), pa.array(mended, pa.binary())).drop_null(), rejects
