"""One encoding of the user's table: settled from a sample, kept in the snapshot, and the same everywhere."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.state import stored
from tlstream.tables import values
from tlstream.tables.columns import Date, Encoder, Incumbent, Numbers, Site
from tlstream.tables.encoding import Features, Matrix, Tally
from tlstream.tables.frames import flattened, to_arrow
from tlstream.tables.inference import Number, filled
from tlstream.tables.labels import Classes, Measure, infer_label
from tlstream.tables.matching import Match, restored_names
from tlstream.tables.names import Finder, key, no_column
from tlstream.tables.roles import Roles
from tlstream.tables.selection import Sample, choose
from tlstream.tables.sparse import PAIR, Sparse

__all__ = ["Encoded", "Roles", "Schema", "infer_schema"]

MAX_PAIRED_DATES = 5
"""Up to this many dates give the gap between every two. More give it only between neighbours."""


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


@stored("Schema")
class Schema:
    """What each column is for, and how it becomes numbers. Made by `infer_schema`."""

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
        bare = (name for name in self.features.numbers.names if name not in self.features.numbers.units)
        return [column_names[place] for name in bare for place in finder.places(name)]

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

    def encode(self, table: pa.Table, labels: bool = True) -> Encoded:
        """Encode every row, and note the bad ones. An absent column is missing in each row."""
        table, match, unparsed = self._matched(table)
        X, tally = self.features.encode(match.feature_table(table), unparsed)
        for place, name in match.intruders:
            if name in self.columns or (labels and name in self.labels):
                number = self._wanted.index(name)
                own = match.column(table, number)
                gaps = True if own is None else ~filled(values.plain(own))
                tally.refuse(filled(values.plain(table.column(place))) & gaps, name, "is an object, not a value")
        first = len(self.features.inputs)
        ids, domains, *outcomes = (match.column(table, number) for number in range(first, len(self._wanted)))
        y, labelled = self._outcomes(outcomes if labels else [None] * len(outcomes), len(table), tally)
        ids, domains = (None if column is None else values.identifiers(column) for column in (ids, domains))
        site = match.column(table, self._wanted.index(self.roles.site)) if self.roles.site else None
        sites = None if site is None else values.identifiers(site)
        return Encoded(X, y, labelled, ids, domains, tally.featureless, tally.bad, tally.missing, sites)

    def transform(self, table_like: Any) -> Matrix:
        """The features of a table in which every row must be good. In a list of dicts, an absent key is a gap."""
        table = flattened(to_arrow(table_like))
        if not isinstance(table_like, list) and not self._match(tuple(table.schema.names)).simple:
            self.require(table.column_names, "the table")
        encoded = self.encode(table, labels=False)
        if encoded.bad:
            row = min(encoded.bad)
            raise InputError(f"row {row} (counting from 0): {encoded.bad[row]}")
        return encoded.X

    def describe(self, X: Matrix, sites: Iterable[str] = ()) -> pa.Table:
        """Encoded rows as the user's columns again, for a person to read. `sites` are the sites' names."""
        columns = self.features.describe(X, sites)
        return pa.table({name: columns[name] for name in (*self.columns, *self.optional)})

    def label_array(self, y: np.ndarray) -> pa.Array:
        """Values of one label column, in the user's type and spelling."""
        return self.outcomes[0].array(np.asarray(y)) if self.outcomes else pa.array(np.asarray(y))

    def label_text(self, value: Any) -> str:
        return self.outcomes[0].spell(value) if self.outcomes else str(value)

    @cached_property
    def _wanted(self) -> list[str]:
        return [*self.features.inputs, self.id_name, self.roles.domain or "\0", *self.labels]

    @cached_property
    def _match(self) -> Callable[[tuple[str, ...]], Match]:
        layout, labels, wanted, features = self.layout, self.labels, self._wanted, len(self.features.inputs)
        unused = set(map(key, (*self.left_out, *self.roles.ignore)))
        return lru_cache(32)(lambda names: Match(restored_names(names, layout, labels), wanted, features, unused))

    def _matched(self, table: pa.Table) -> tuple[pa.Table, Match, list[int]]:
        for schema, match, unparsed in self._last_match:
            if schema.equals(table.schema):
                return table, match, unparsed
        table = flattened(table)
        match = self._match(tuple(table.schema.names))
        unparsed = match.unparsed(table.schema, len(self.features.numbers.names))
        self._last_match[:] = [(table.schema, match, unparsed)]
        return table, match, unparsed

    @cached_property
    def _last_match(self) -> list[tuple[pa.Schema, Match, list[int]]]:
        """Requests come in one shape, and for one row, looking at each column's type is half the work."""
        return []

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


def infer_schema(roles: Roles, source: list[pa.Table], target: list[pa.Table]) -> Schema:
    """Settle the encoding from samples of the source's and the target's inputs.

    >>> table = pa.table({"size": [1.5, None], "colour": ["red", "blue"], "good": [1, -1]})
    >>> schema = infer_schema(Roles(label=("Good",)), [table], [])
    >>> schema.feature_names, schema.transform(table).tolist()
    (['size', 'colour'], [[1.5, 1.0], [nan, 0.0]])
    >>> schema.task, schema.encode(table).y.tolist(), schema.label_text(1)
    ('classify', [1, -1], '1')
    """
    sample = Sample(source, target)
    if not any(map(len, sample.tables)):
        raise InputError("the input has no rows")
    roles = roles.resolved(sample.names, labels_may_come_later=not any(map(len, source)))
    if (layout := sample.layout()) is not None:
        source, target = ([_restored(table, layout, roles.label) for table in side] for side in (source, target))
        sample = Sample(source, target)
    candidates = roles.candidates(sample.names)
    pair = [name for wanted in PAIR for name in candidates if name.lower() == wanted]
    entries = _entries(sample, pair) if len(pair) == 2 else None
    others = [name for name in candidates if not (entries and name in pair)]
    verdicts = choose(sample, others, roles.label, bool(roles.features), roles.types)
    left_out = {name: why for name, why in verdicts.items() if isinstance(why, str)}
    if left_out and (roles.features or (len(left_out) == len(candidates) and not roles.incumbent)):
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:5])
        if roles.features:
            raise InputError(f"a column in --features cannot be a feature ({reasons})")
        raise InputError(f"no column can be a feature ({reasons}); to use one all the same, name it in --features")
    if not candidates and not roles.incumbent:
        raise InputError("the input has no column to learn from, beside the label")
    numeric = {name: verdict for name, verdict in verdicts.items() if isinstance(verdict, Number)}
    numbers = Numbers(
        list(numeric),
        np.array([number.binary for number in numeric.values()], bool),
        {name: number.unit for name, number in numeric.items() if number.unit},
    )
    encoders: list[Encoder] = [verdict for verdict in verdicts.values() if not isinstance(verdict, Number | str)]
    dated = [encoder.name for encoder in encoders if isinstance(encoder, Date)]
    spans = list(combinations(dated, 2) if len(dated) <= MAX_PAIRED_DATES else pairwise(dated))
    encoders += [*([Site(roles.site)] if roles.site else []), *map(Incumbent, roles.incumbent)]
    if len(roles.label) > 1:
        if roles.task == "classify":
            raise InputError("several label columns can only be regressed on; to classify, give one --label")
        roles = replace(roles, task="regress")
    outcomes = [infer_label(name, sample.parts(name), roles.task, key(name) in sample.untyped) for name in roles.label]
    columns = [name for name in candidates if name not in left_out]
    return Schema(roles, Features(numbers, encoders, entries, spans), outcomes, columns, left_out, layout)


def _restored(table: pa.Table, layout: list[str], labels: Sequence[str]) -> pa.Table:
    names = restored_names(table.column_names, layout, labels)
    return table if names == table.column_names else table.rename_columns(names)


def _entries(sample: Sample, pair: list[str]) -> Sparse | None:
    """The sparse columns, if the two named `indices` and `values` do hold them."""
    indices, numbers = (sample.parts(name) for name in pair)
    entries = Sparse(pair, indices, numbers)
    return entries if len(entries.known) else None
