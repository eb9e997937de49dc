"""A table's cells as the encoders read them, from Arrow or straight from a few Python records.

Each call into Arrow costs microseconds, whatever the number of rows, and a request to predict one row would make
hundreds. The two classes here only fetch values; what a value means is decided once, by the encoders.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from tlstream.tables import values
from tlstream.tables.frames import flattened, to_arrow
from tlstream.tables.limits import MAX_COLUMNS
from tlstream.tables.records import typed_column

FEW_RECORDS = 64
"""With more, Arrow's speed for each row repays its cost for each call."""

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_ARROW_NUMBERS = {pa.type_for_alias(name).id for name in ("float32", "float64", *_INTEGERS)}
_ARROW_WORDS = {pa.type_for_alias(name).id for name in ("string", "large_string", *_INTEGERS)}
_NUMBERS = {float, int, type(None)}
_WORDS = {str, int, type(None)}

Places = Sequence[int | None]
Parsed = Mapping[int, np.ndarray]


class ArrowCells:
    """An Arrow table, with nested objects spread into dotted names.

    `numeric` has the places of the columns that `matrix` can take as they are.
    """

    def __init__(self, table: pa.Table) -> None:
        if pa.StructType in map(type, types := table.schema.types):
            types = (table := flattened(table)).schema.types
        self._table, self.rows, self.names = table, len(table), tuple(table.schema.names)
        self.numeric = {place for place, kind in enumerate(types) if kind.id in _ARROW_NUMBERS}

    def column(self, place: int) -> values.Column:
        return self._table.column(place)

    def matrix(self, places: Places, parsed: Parsed) -> np.ndarray:
        """The columns at `places`, side by side, with NaN for null. Those at the keys of `parsed` are its values."""
        if parsed:
            columns = [parsed[at] if at in parsed else self._table.column(place) for at, place in enumerate(places)]
            table = pa.Table.from_arrays(columns, [""] * len(columns))
        else:
            table = self._table.select(places)
        (batch,) = table.combine_chunks().to_batches()
        return batch.to_tensor(null_to_nan=True, row_major=True).to_numpy()

    def by_word(self, place: int, read: Callable[[str], float]) -> Sequence[float] | np.ndarray:
        column = self.column(place)
        if self.rows <= FEW_RECORDS and column.type.id in _ARROW_WORDS:
            return list(map(read, _as_words(column.to_pylist())))
        return values.by_word(column, read)

    def identifiers(self, place: int) -> pa.Array:
        return values.identifiers(self.column(place))


class RecordCells:
    """Records with the same keys and plain values, with the methods of `ArrowCells`."""

    def __init__(self, names: tuple[str, ...], cells: list[Any], numeric: set[int]) -> None:
        """`cells` are the values, row after row."""
        self.names, self._cells, self.numeric, self.rows = names, cells, numeric, len(cells) // len(names)

    @classmethod
    def of(cls, records: list[Any]) -> Self | None:
        """None for records that must go through Arrow."""
        if not 0 < len(records) <= FEW_RECORDS or type(first := records[0]) is not dict:
            return None
        names, width, cells = tuple(first), len(first), list(first.values())
        if width > MAX_COLUMNS or set(map(type, names)) != {str}:
            return None
        for record in records[1:]:
            if type(record) is not dict or record.keys() != first.keys():
                return None
            cells += map(record.get, names)
        numeric = set(range(width))
        if not (kinds := set(map(type, cells))) <= _NUMBERS:
            if not kinds - _NUMBERS <= {str, bool}:
                return None
            numeric -= {at % width for at, cell in enumerate(cells) if type(cell) not in _NUMBERS}
        return cls(names, cells, numeric)

    def column(self, place: int) -> values.Column:
        return typed_column(self._cells[place :: len(self.names)])

    def matrix(self, places: Sequence[Any], parsed: Parsed) -> np.ndarray:
        cells, starts = self._cells, range(0, len(self._cells), len(self.names))
        if parsed:
            cells = [
                parsed[at][row] if at in parsed else cells[start + place]
                for row, start in enumerate(starts)
                for at, place in enumerate(places)
            ]
        else:
            cells = [cells[start + place] for start in starts for place in places]
        try:
            return np.array(cells, float).reshape(self.rows, -1)
        except OverflowError:  # Python's integers have no limit.
            return values.numbers(typed_column(cells)).reshape(self.rows, -1).copy()

    def by_word(self, place: int, read: Callable[[str], float]) -> Sequence[float] | np.ndarray:
        words = self._words(place)
        return values.by_word(self.column(place), read) if words is None else list(map(read, words))

    def identifiers(self, place: int) -> pa.Array:
        if (words := self._words(place)) is None:
            return values.identifiers(self.column(place))
        return pa.array([values.identifier(word) or None for word in words], pa.string())

    def _words(self, place: int) -> list[str] | None:
        """None where Python would spell a value otherwise than Arrow does."""
        cells = self._cells[place :: len(self.names)]
        return _as_words(cells) if _WORDS.issuperset(map(type, cells)) else None


def _as_words(cells: list[str | int | None]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


Cells: TypeAlias = ArrowCells | RecordCells


def cells_of(table: Any) -> Cells:
    """The cells of anything that `to_arrow` takes.

    >>> cells = cells_of([{"size": 1, "colour": "red"}, {"size": None, "colour": "blue"}])
    >>> cells.names, cells.matrix([0], {}).tolist()
    (('size', 'colour'), [[1.0], [nan]])
    """
    if isinstance(table, (ArrowCells, RecordCells)):
        return table
    return (type(table) is list and RecordCells.of(table)) or ArrowCells(to_arrow(table))
