"""Match a table's columns to the names that a schema wants. The work is done once for each shape of table."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values
from tlstream.tables.names import Finder, key, positional


def restored_names(names: Sequence[str], layout: list[str] | None, labels: Sequence[str]) -> list[str]:
    """A file without a header may leave out the label, which moves the columns after it up."""
    if layout and len(names) == len(layout) - len(labels) and list(names) == positional(len(names)):
        return [name for name in layout if name not in labels]
    return list(names)


class Match:
    """Where each wanted column is in tables of one Arrow schema."""

    def __init__(self, schema: pa.Schema, names: list[str], wanted: list[str], features: int, numbers: int) -> None:
        """`names` are the table's. The `wanted` begin with `features` features, of which `numbers` are numeric."""
        finder = Finder(names, taken=wanted)
        self.schema = schema
        self.features = features
        self.places = [finder.spellings(name) for name in wanted]
        self.simple = all(len(places) == 1 for places in self.places[:features])
        self.selection = [places[0] for places in self.places[:features] if places]
        types = schema.types
        self.unparsed = [
            number
            for number, places in enumerate(self.places[:numbers])
            if len(places) != 1 or not _is_plain_number(types[places[0]])
        ]
        # An object where a value belongs has been spread into dotted names, and must not pass for a gap.
        owners = {key(name): name for name in wanted}
        spare = set(range(len(names))).difference(*self.places)
        self.intruders = [
            (place, owners[key(names[place][:dot])])
            for place in sorted(spare)
            for dot, letter in enumerate(names[place][:200])
            if letter == "." and key(names[place][:dot]) in owners and not names[place][dot + 1 :].isdigit()
        ]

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


def _is_plain_number(kind: pa.DataType) -> bool:
    return values.is_number(kind) and not pa.types.is_float16(kind)
