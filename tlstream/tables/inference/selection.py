"""Choose the feature columns, from the samples of the source and the target side by side."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.encoders import dates
from tlstream.tables.encoders.columns import Date
from tlstream.tables.frames import flattened
from tlstream.tables.inference.detection import detect
from tlstream.tables.inference.readings import ENOUGH_ROWS, Column, Reading, Verdict, filled
from tlstream.tables.left_out import STILL_DATE
from tlstream.tables.limits import MAX_COLUMNS
from tlstream.tables.names import Finder, key, positional
from tlstream.tables.roles import Roles

SOURCE_ONLY = "only the source fills it"

_COMPARED_VALUES = 5000
"""Text that is constant in this many rows of an input is taken to be constant in it."""


class Sample:
    """The samples of all inputs, read as one table whose columns are matched by name."""

    def __init__(self, source: list[pa.Table], target: list[pa.Table]) -> None:
        self.tables = [flattened(table) for table in (*source, *target)]
        self.sources = len(source)
        fields = (field for table in self.tables for field in table.schema)
        self.untyped = {key(field.name) for field in fields if field.metadata == values.UNTYPED}
        orders = ((table.schema.metadata or {}).get(dates.ORDER_KEY) for table in (*source, *target))
        self.date_order = next((order.decode() for order in orders if order), None)
        self.names: list[str] = []
        self.twice: set[str] = set()
        self.categorical: set[str] = set()
        self.columns: list[dict[str, pa.Array]] = []
        for table in self.tables:
            self._add(table)

    def _add(self, table: pa.Table) -> None:
        table = _one_spelling(table)
        own = table.column_names
        known = Finder(self.names, taken=own)
        columns: dict[str, pa.Array] = {}
        for name, column in zip(own, table.columns, strict=True):
            places = known.places(name)
            name = self.names[places[0]] if places else name
            if name in columns:
                self.twice.add(name)
            elif not places:
                self.names.append(name)
            if pa.types.is_dictionary(column.type):
                self.categorical.add(name)
            columns[name] = values.plain(column)
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"the input has {len(self.names):,} columns, and the limit is {MAX_COLUMNS:,}")
        self.columns.append(columns)

    def layout(self) -> list[str] | None:
        """The columns of the widest input, if no input has a header."""
        widest: list[str] = max((table.column_names for table in self.tables), key=len, default=[])
        return widest if widest and self.names == positional(len(widest)) else None

    def parts(self, name: str, rows: Sequence[np.ndarray] | None = None) -> list[pa.Array]:
        """A column's values in each sample, all null where a sample lacks it; only `rows`, if these are given."""
        pairs = zip(self.tables, self.columns, strict=True)
        parts = [columns[name] if name in columns else pa.nulls(len(table)) for table, columns in pairs]
        if rows is None:
            return parts
        return [part if keep.all() else part.filter(keep) for part, keep in zip(parts, rows, strict=True)]

    def rows_with_any(self, names: Sequence[str]) -> list[np.ndarray]:
        found = [np.zeros(len(table), bool) for table in self.tables]
        for rows, columns in zip(found, self.columns, strict=True):
            for name in names:
                if name in columns and not rows.all():
                    rows |= filled(columns[name])
        return found


def _one_spelling(table: pa.Table) -> pa.Table:
    """Join columns whose names differ only in case and which no row fills twice: JSON records spelled one key so."""
    columns, names = table.columns, table.column_names
    firsts: dict[str, int] = {}
    joined = []
    for place, name in enumerate(names):
        first = firsts.setdefault(key(name), place)
        if name != names[first] and not pc.any(pc.and_(columns[first].is_valid(), columns[place].is_valid())).as_py():
            columns[first] = pc.coalesce(values.text(columns[first]), values.text(columns[place]))
            joined.append(place)
    kept = np.delete(np.arange(len(names)), joined)
    return pa.table([columns[place] for place in kept], [names[place] for place in kept]) if joined else table


def choose(
    sample: Sample, candidates: list[str], roles: Roles, responses: np.ndarray, keeps_rows: bool
) -> dict[str, Verdict]:
    """A verdict on each candidate. Late labels, which have no feature at all, have no say."""
    rows = sample.rows_with_any(candidates)
    labelled = np.concatenate([has[keep] for has, keep in zip(sample.rows_with_any(roles.label), rows, strict=True)])
    from_source = np.concatenate([np.full(keep.sum(), n < sample.sources) for n, keep in enumerate(rows)])
    responses = responses[np.concatenate(rows)]
    # Where every column is text, being text says nothing.
    has_numbers = any(values.is_number(own[name].type) for own in sample.columns for name in candidates if name in own)
    verdicts: dict[str, Verdict] = {}
    for name in candidates:
        parts, chosen = sample.parts(name, rows), bool(roles.features) or name in roles.types
        typed = has_numbers and key(name) not in sample.untyped
        column = Column(name, [part for part in parts if len(part)], responses, chosen, typed, keeps_rows)
        kind = roles.types.get(name, "category" if name in sample.categorical else None)
        verdict = (None if chosen else _one_sided(parts, from_source, labelled)) or detect(column, kind)
        if isinstance(verdict, Reading):
            if isinstance(verdict.other, Date):
                verdict.other.order = verdict.other.order or sample.date_order
            if not chosen and _is_domain_indicator(verdict, parts, sample.sources):
                verdict = "it only tells the source from the target"
            elif name in sample.twice:
                raise InputError(f"two columns are named {name!r}; rename one, or --ignore both")
        verdicts[name] = verdict
    dated = {name: v.other for name, v in verdicts.items() if isinstance(v, Reading) and isinstance(v.other, Date)}
    for name, date in dated.items():
        # Beside another date, it still gives the days between them.
        if date.parts == ["time"] and not any(other.parts != ["time"] for other in dated.values()):
            reading = verdicts[name]
            kept = isinstance(reading, Reading) and reading.number
            verdicts[name] = Reading(number=True) if kept else STILL_DATE
    return verdicts


def _one_sided(parts: list[pa.Array], from_source: np.ndarray, labelled: np.ndarray) -> str | None:
    """Why a column cannot be used if one kind of row never fills it, and chance does not explain that."""
    has = np.concatenate([filled(part) for part in parts])
    if has.all() or not has.any():
        return None
    if np.count_nonzero(has) == 1 and len(has) >= 2 * ENOUGH_ROWS:
        return "only one row fills it"
    absent = np.concatenate([np.full(len(part), pa.types.is_null(part.type)) for part in parts])
    for side, why in (
        (from_source, f"{SOURCE_ONLY}, so it may leak the label"),
        (~from_source, "only the target fills it"),
        (labelled, "only labelled rows fill it, so it may leak the label"),
    ):
        if not side.all() and not has[~side].any():
            others = np.count_nonzero(~side)
            if others >= ENOUGH_ROWS or absent[~side].all() or (others > 2 and has[side].all()):
                return why
    return None


def _is_domain_indicator(verdict: Reading, parts: list[pa.Array], sources: int) -> bool:
    sides = [[part for part in side if len(part)] for side in (parts[:sources], parts[sources:])]
    if not all(sides) or sum(map(len, sides[0])) < ENOUGH_ROWS:
        return False
    if verdict.number and not verdict.unit and not verdict.lenient:
        return all(
            np.ptp(np.concatenate([values.numbers(part, True).clip(-1e300, 1e300) for part in side])) == 0
            for side in sides
        )
    return all(
        len(pa.chunked_array([values.text(part[:_COMPARED_VALUES]) for part in side]).unique()) == 1 for side in sides
    )
