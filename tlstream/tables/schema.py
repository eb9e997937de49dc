"""One encoding of the user's table: settled from a sample, kept in the snapshot, and the same everywhere."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.cells import Cells, cells_of
from tlstream.tables.encoders.columns import Incumbent, Site
from tlstream.tables.encoders.features import Features, Matrix, Tally
from tlstream.tables.encoders.labels import Classes, Measure
from tlstream.tables.encoders.lists import Vector
from tlstream.tables.encoders.matching import Match, restored_names
from tlstream.tables.frames import flattened
from tlstream.tables.inference.readings import filled
from tlstream.tables.inference.settling import settle
from tlstream.tables.names import Finder, key, no_column
from tlstream.tables.roles import Roles

__all__ = ["Encoded", "Roles", "Schema", "infer_from_table", "infer_schema"]

SAMPLE_ROWS = 20_000
"""Rows from each side on which a schema is settled."""

_CACHED_LAYOUTS = 32
"""Lists of column names whose `Match` is kept. Each input or client has one, or a few."""
_NO_COLUMN = "\0"


@dataclass
class Encoded:
    """A table as learners take it. Each array has one entry for each row of the table, bad rows included."""

    X: Matrix
    y: np.ndarray
    """Meaningful only where `labelled`."""
    labelled: np.ndarray
    ids: pa.Array | None
    domains: pa.Array | None
    featureless: np.ndarray
    """Rows without any feature value. With an id and a label, such a row is a late label."""
    bad: dict[int, str]
    """Why a row cannot be used. A reason names the column and never the value, so that reasons can be counted."""
    missing: dict[str, int]
    sites: pa.Array | None = None
    """The name of each row's site, if the schema has a site and the table has its column."""


class Schema:
    """What each column is for, and how it becomes numbers. `infer_schema` makes one, and a model keeps it in `schema_`.

    Parameters
    ----------
    roles, features, outcomes
        What the user said of the columns, the features' encoders, and an encoder for each label column.
    columns : list of str
        The columns that the features come from.
    left_out : dict of str to str
        The reason for each column that is not used.
    layout : list of str or None
        For files without a header, the names of all their columns in order.

    Attributes
    ----------
    feature_names, feature_origins : list of str
        Each encoded column's name, and the column that it comes from.
    task : {"classify", "regress"}

    Examples
    --------
    >>> table = pa.table({"size": [1.5, None], "colour": ["red", "blue"], "good": [1, -1]})
    >>> schema = infer_schema(Roles(label=("Good",)), [table], [])
    >>> schema.feature_names, schema.transform(table).tolist()
    (['size', 'colour'], [[1.5, 1.0], [nan, 0.0]])
    """

    def __init__(
        self,
        roles: Roles,
        features: Features,
        outcomes: list[Measure | Classes],
        columns: list[str],
        left_out: dict[str, str],
        layout: list[str] | None,
    ) -> None:
        self.roles, self.features, self.outcomes = roles, features, outcomes
        self.columns, self.left_out, self.layout = columns, left_out, layout
        self.labels = roles.label
        self.id_name = roles.id or "id"
        self.task = roles.task or ("regress" if outcomes and isinstance(outcomes[0], Measure) else "classify")

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for name, _, _ in self.features.outputs]

    @cached_property
    def feature_origins(self) -> list[str]:
        return [origin for _, origin, _ in self.features.outputs]

    @cached_property
    def kinds(self) -> np.ndarray:
        """What each encoded column holds, by the constants of `tlstream.tables.kinds`."""
        return np.array([kind for _, _, kind in self.features.outputs], np.int8)

    @cached_property
    def optional(self) -> list[str]:
        """The site's and the incumbent's columns, which are encoded beside `columns` and which a table may lack."""
        return [other.name for other in self.features.others if isinstance(other, Site | Incumbent)]

    def numeric(self, column_names: Sequence[str]) -> list[str]:
        """Those of a file's columns of which only the number matters, and not how it is written."""
        finder = Finder(restored_names(column_names, self.layout, self.labels), taken=self._wanted)
        spelled = {*self.features.numbers.units, *self.features.lenient}
        bare = (name for name in self.features.numbers.names if name not in spelled)
        return [column_names[place] for name in bare for place in finder.places(name)]

    def has(self, column_names: Sequence[str], name: str) -> bool:
        """Whether one of a file's columns stands for the column `name`."""
        return bool(Finder(restored_names(column_names, self.layout, self.labels), self._wanted).places(name))

    def require(self, column_names: Sequence[str], where: str, label: bool = False) -> None:
        """Refuse a file that lacks a feature column or, with `label`, a label column."""
        names = restored_names(column_names, self.layout, self.labels)
        wanted = [*self.columns, *self.labels]
        finder = Finder(names, taken=wanted)
        unused = set(names).difference(wanted)
        spare = names if self.layout or not unused else [name for name in names if name in unused]
        for name in self.labels if label else ():
            if not finder.places(name):
                raise no_column(name, spare, where, "--label")
        for name in self.columns:
            if not (places := finder.places(name)):
                raise no_column(name, spare, where, "it is a feature: add it, or learn with --ignore")
            if len(places) > 1:
                raise InputError(f"{where} has {len(places)} columns named {name!r}; keep one")

    def encode(self, table: pa.Table | Cells, labels: bool = True) -> Encoded:
        """Encode every row, and note the bad ones. An absent column is missing in each row."""
        cells = cells_of(table)
        match = self._match(cells.names)
        X, tally = self.features.encode(cells, match)
        for place, name in match.intruders:
            if name in self.columns or (labels and name in self.labels):
                own = match.column(cells, self._wanted.index(name))
                gaps = True if own is None else ~filled(values.plain(own))
                tally.refuse(filled(values.plain(cells.column(place))) & gaps, name, "is an object, not a value")
        first = len(self.features.inputs)
        ids, domains = match.identifiers(cells, first), match.identifiers(cells, first + 1)
        outcomes = [match.column(cells, number) if labels else None for number in range(first + 2, len(self._wanted))]
        y, labelled = self._outcomes(outcomes, cells.rows, tally)
        if labels and ids is not None and pc.any(pc.match_substring(ids, "E+")).as_py():
            rounded = values.mask(pc.match_substring_regex(ids, r"^\d(\.\d+)?E\+\d\d$"))
            tally.refuse(
                rounded, self.id_name, "was rounded by a spreadsheet; keep it as text, as ask -o FILE.xlsx does"
            )
        sites = match.identifiers(cells, self._wanted.index(self.roles.site)) if self.roles.site else None
        return Encoded(X, y, labelled, ids, domains, tally.featureless, tally.bad, tally.missing, sites)

    def transform(self, table_like: Any) -> Matrix:
        """The features of a table in which every row must be good. In a list of dicts, an absent key is a gap."""
        cells = cells_of(table_like)
        if not isinstance(table_like, list) and not self._match(cells.names).simple:
            self.require(cells.names, "the table")
        encoded = self.encode(cells, labels=False)
        if encoded.bad:
            row = min(encoded.bad)
            raise InputError(f"row {row} (counting from 0): {encoded.bad[row]}")
        return encoded.X

    def describe(self, X: Matrix, sites: Iterable[str] = ()) -> pa.Table:
        """Encoded rows as the user's columns again, for a person to read. `sites` are the sites' names."""
        columns = self.features.describe(X, sites)
        return pa.table({name: columns[name] for name in (*self.columns, *self.optional)})

    def written(self, table: pa.Table) -> dict[str, pa.Array]:
        """The table's own text, for the columns that `describe` may spell otherwise: all that are not bare numbers."""
        cells = cells_of(table)
        found = {name: self._match(cells.names).column(cells, number) for name, number in self._spelled.items()}
        return {name: values.text(column) for name, column in found.items() if column is not None}

    @cached_property
    def _spelled(self) -> dict[str, int]:
        features = self.features
        names = {other.name for other in features.others if not isinstance(other, Incumbent | Vector)}
        names |= {*features.numbers.units, *features.lenient}
        return {name: number for number, name in enumerate(features.inputs) if name in names}

    def label_values(self, y: np.ndarray) -> np.ndarray:
        """Values of one label column, in the user's type and spelling."""
        return self.outcomes[0].restore(np.asarray(y)) if self.outcomes else np.asarray(y)

    def label_text(self, value: Any) -> str:
        return self.outcomes[0].spell(value) if self.outcomes else str(value)

    @cached_property
    def _wanted(self) -> list[str]:
        """The columns that `encode` looks for. A `Match` knows each by its number here."""
        return [*self.features.inputs, self.id_name, self.roles.domain or _NO_COLUMN, *self.labels]

    @cached_property
    def _match(self) -> Callable[[tuple[str, ...]], Match]:
        layout, labels, wanted, features = self.layout, self.labels, self._wanted, len(self.features.inputs)
        unused = set(map(key, (*self.left_out, *self.roles.ignore)))
        return lru_cache(_CACHED_LAYOUTS)(
            lambda names: Match(restored_names(names, layout, labels), wanted, features, unused)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_match"}

    def _outcomes(self, columns: list[Any], rows: int, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
        if all(column is None for column in columns):
            return np.zeros((rows, len(columns)) if len(columns) > 1 else rows, self._label_dtype), np.zeros(rows, bool)
        found = []
        for name, outcome, column in zip(self.labels, self.outcomes, columns, strict=True):
            y, labelled, bad = outcome.read(pa.nulls(rows) if column is None else column)
            tally.refuse(bad, name, outcome.fault)
            found.append((y, labelled))
        if len(found) == 1:
            return found[0]
        y, has = (np.column_stack(part) for part in zip(*found, strict=True))
        for name, column in zip(self.labels, has.T, strict=True):
            tally.refuse(has.any(axis=1) & ~column, name, "is empty, though another label column is filled")
        return y, np.asarray(has.all(axis=1))

    @cached_property
    def _label_dtype(self) -> np.dtype:
        return self.outcomes[0].read(pa.nulls(0))[0].dtype if self.outcomes else np.dtype(float)


def infer_schema(
    roles: Roles, source: list[pa.Table], target: list[pa.Table], y: np.ndarray | None = None, keep_rows: bool = False
) -> Schema:
    """Settle the encoding from samples of the source's and the target's inputs.

    `y` has the labels of the source's rows, where they are no column. With `keep_rows`, a stray word in the samples
    is a gap, where it would else be a typo that costs its row.
    """
    return Schema(*settle(roles, source, target, y, keep_rows))


def infer_from_table(roles: Roles, table: pa.Table, from_source: np.ndarray, y: np.ndarray | None = None) -> Schema:
    """Settle the encoding of a table that is held whole, so that no text in it costs a row.

    `from_source` marks the source's rows, and `y` has their labels.
    """
    table, rng = flattened(table), np.random.default_rng(0)
    sides = [np.flatnonzero(from_source), np.flatnonzero(~from_source)]
    drawn = [np.sort(rng.permutation(len(rows))[:SAMPLE_ROWS]) for rows in sides]
    source, target = ([_taken(table, rows[own])] if len(rows) else [] for rows, own in zip(sides, drawn, strict=True))
    schema = infer_schema(roles, source, target, y[drawn[0]] if y is not None and source else None, keep_rows=True)
    if sum(map(len, drawn)) < len(table):
        schema.features.forgive(table)
    return schema


def _taken(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Arrow cannot take rows of the text views that Polars makes."""
    columns = [
        column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column for column in table.columns
    ]
    return pa.Table.from_arrays(columns, table.column_names, metadata=table.schema.metadata).take(rows)
