"""Match a table's columns to the names that a schema wants. The work is done once for each list of names."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values
from tlstream.tables.names import Finder, key, positional

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_PLAIN_NUMBERS = {pa.type_for_alias(name).id for name in ("float32", "float64", *_INTEGERS)}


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
        self.features = features
        self.places = [finder.spellings(name) for name in wanted]
        self.simple = all(len(places) == 1 for places in self.places[:features])
        self.selection = [places[0] for places in self.places[:features] if places]
        # An object where a value belongs has been spread into dotted names, and must not pass for a gap.
        owners = {key(name): name for name in wanted}
        spare = {place for place, name in enumerate(names) if key(name) not in unused}.difference(*self.places)
        self.intruders = [
            (place, owners[key(names[place][:dot])])
            for place in sorted(spare)
            for dot, letter in enumerate(names[place][:200])
            if letter == "." and key(names[place][:dot]) in owners and not names[place][dot + 1 :].isdigit()
        ]

    def unparsed(self, schema: pa.Schema, numbers: int) -> list[int]:
        """Which of the first `numbers` wanted columns are not of a plain numeric type."""
        plain = [kind.id in _PLAIN_NUMBERS for kind in schema.types]
        return [number for number, at in enumerate(self.places[:numbers]) if len(at) != 1 or not plain[at[0]]]

    def column(self, table: pa.Table, number: int) -> values.Column | None:
        """Wanted column `number`. JSON records may spell one key in several ways, each of which is a column."""
        places = self.places[number]
        if len(places) > 1:
            return pc.coalesce(*(values.text(table.column(place)) for place in places))
        return table.column(places[0]) if places else None

    def feature_table(self, table: pa.Table) -> pa.Table:
        if self.simple:
            return table.select(self.selection)
        columns = [self.column(table, number) for number in range(self.features)]
        columns = [pa.nulls(len(table)) if column is None else column for column in columns]
        return pa.Table.from_arrays(columns, [""] * self.features)
