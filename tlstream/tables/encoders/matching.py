"""Match a table's columns to the names that a schema wants. The work is done once for each list of names."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values
from tlstream.tables.cells import Cells
from tlstream.tables.names import Finder, key, positional

_LONGEST_OWNER = 200
"""Each dot in a name costs a look-up of all before it, so a huge name is searched only this far."""


def restored_names(names: Sequence[str], layout: list[str] | None, labels: Sequence[str]) -> list[str]:
    """A file without a header may leave out the label, which moves the columns after it up."""
    if layout and len(names) == len(layout) - len(labels) and list(names) == positional(len(names)):
        return [name for name in layout if name not in labels]
    return list(names)


def restored(table: pa.Table, layout: list[str] | None, labels: Sequence[str]) -> pa.Table:
    names = restored_names(table.column_names, layout, labels)
    return table if names == table.column_names else table.rename_columns(names)


class Match:
    """Where each wanted column is in tables with the same column names."""

    def __init__(self, names: list[str], wanted: list[str], features: int, unused: set[str]) -> None:
        """`names` are the table's. The `wanted` begin with `features` features. `unused` are known columns too."""
        finder = Finder(names, taken=wanted)
        self.places = [finder.spellings(name) for name in wanted]
        self.sole = [places[0] if len(places) == 1 else None for places in self.places]
        """Each wanted column's place, or None if it is absent or spelled in several ways."""
        self.simple = None not in self.sole[:features]
        # An object where a value belongs has been spread into dotted names, and must not pass for a gap.
        owners = {key(name): name for name in wanted}
        spare = {place for place, name in enumerate(names) if key(name) not in unused}.difference(*self.places)
        self.intruders = [
            (place, owners[key(names[place][:dot])])
            for place in sorted(spare)
            for dot, letter in enumerate(names[place][:_LONGEST_OWNER])
            if letter == "." and key(names[place][:dot]) in owners and not names[place][dot + 1 :].isdigit()
        ]

    def column(self, cells: Cells, number: int) -> values.Column | None:
        """Wanted column `number`. JSON records may spell one key in several ways, each of which is a column."""
        places = self.places[number]
        if len(places) > 1:
            return pc.coalesce(*(values.text(cells.column(place)) for place in places))
        return cells.column(places[0]) if places else None

    def column_or_nulls(self, cells: Cells, number: int) -> values.Column:
        column = self.column(cells, number)
        return pa.nulls(cells.rows) if column is None else column

    def by_word(self, cells: Cells, number: int, read: Callable[[str], float]) -> Sequence[float] | np.ndarray:
        if (place := self.sole[number]) is not None:
            return cells.by_word(place, read)
        return values.by_word(self.column(cells, number), read) if self.places[number] else [read("")] * cells.rows

    def identifiers(self, cells: Cells, number: int) -> pa.Array | None:
        if (place := self.sole[number]) is not None:
            return cells.identifiers(place)
        return values.identifiers(self.column(cells, number)) if self.places[number] else None
