"""Encode a table's feature columns as one matrix, noting what is missing and what is bad."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tlstream.tables import kinds, values
from tlstream.tables.cells import Cells
from tlstream.tables.encoders import dates
from tlstream.tables.encoders.columns import Category, Date, Duration, Encoder, Incumbent, Numbers, Site
from tlstream.tables.encoders.matching import Match
from tlstream.tables.encoders.sparse import Sparse
from tlstream.tables.limits import MAX_MAGNITUDE

Matrix = Any
"""A float64 array, or a CSR matrix."""


@dataclass
class Tally:
    """What encoding found, beside the numbers."""

    featureless: np.ndarray
    bad: dict[int, str]
    missing: dict[str, int]

    def refuse(self, rows: np.ndarray, name: str, fault: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.bad.setdefault(row, f"{name!r} {fault}")

    def note(self, name: str, gaps: np.ndarray, bad: np.ndarray, fault: str, feature: bool = True) -> None:
        if feature:
            self.featureless &= gaps
        self.missing[name] = int(np.count_nonzero(gaps))
        if np.count_nonzero(bad):
            self.refuse(bad, name, fault)


class Features:
    """The encoded columns, in order: the numbers, the other columns, the gaps between dates, and sparse entries.

    A column that is read both as numbers and as codes is among the `numbers` and the `others`. Each of the `spans`
    names two dates, and gives the days from the first to the second. In the `lenient` columns, a value that cannot be
    read is a gap, and not a bad row.
    """

    def __init__(
        self,
        numbers: Numbers,
        others: list[Encoder],
        entries: Sparse | None,
        spans: Sequence[Sequence[str]] = (),
        lenient: Sequence[str] = (),
    ) -> None:
        self.numbers, self.others, self.entries = numbers, others, entries
        self.spans, self.lenient = [list(pair) for pair in spans], list(lenient)

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that `encode` takes, in its order."""
        pair = self.entries.names if self.entries else []
        return [*self.numbers.names, *(other.name for other in self.others), *pair]

    @cached_property
    def outputs(self) -> list[tuple[str, str, int]]:
        """Each encoded column's name, the column it came from, and its kind."""
        numbers = set(self.numbers.names)
        found = [(name, name, kinds.NUMBER) for name in self.numbers.names]
        for other in self.others:
            names = [f"{name} (code)" if name in numbers else name for name in other.features]
            found += [(name, other.name, kind) for name, kind in zip(names, other.kinds, strict=True)]
        found += [(f"days from {start} to {end}", end, kinds.NUMBER) for start, end in self.spans]
        if entries := self.entries:
            found += [(name, entries.names[1], kinds.NUMBER) for name in entries.features]
        return found

    @cached_property
    def _bounds(self) -> list[int]:
        return np.cumsum([len(self.numbers.names), *(len(other.features) for other in self.others)]).tolist()

    @cached_property
    def _times(self) -> dict[str, int]:
        return {origin: place for place, (_, origin, kind) in enumerate(self.outputs) if kind == kinds.TIME}

    @cached_property
    def _coded(self) -> list[tuple[int, Category | Site]]:
        """The columns of words, each with its number among the `inputs`. Sites come last."""
        numbered = list(enumerate(self.others, len(self.numbers.names)))
        return [(number, other) for kind in (Category, Site) for number, other in numbered if isinstance(other, kind)]

    @cached_property
    def _code_places(self) -> np.ndarray:
        return np.array([self._bounds[number - len(self.numbers.names)] for number, _ in self._coded])

    @cached_property
    def _categories(self) -> int:
        return sum(isinstance(other, Category) for other in self.others)

    @cached_property
    def _filled(self) -> list[tuple[int, Any, slice]]:
        """The rest of the `others`, each with its number among the `inputs` and its encoded columns."""
        return [
            (len(self.numbers.names) + place, other, slice(*self._bounds[place : place + 2]))
            for place, other in enumerate(self.others)
            if not isinstance(other, Category | Site)
        ]

    @cached_property
    def _incumbent_is_feature(self) -> bool:
        """A late label may carry a site and a score and still be a late label, unless a row holds nothing more."""
        return all(kind in (kinds.SITE, kinds.INCUMBENT) for _, _, kind in self.outputs)

    def forgive(self, table: pa.Table) -> None:
        """Become lenient in each column in which `table` has text that cannot be read."""
        parsers = {other.name: other.parse for other in self.others if isinstance(other, Date | Duration)}
        parsers |= {name: partial(self.numbers.parse, place) for place, name in enumerate(self.numbers.names)}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name in parsers and name not in self.lenient and values.is_text(column.type):
                self.lenient += [name] if np.isinf(parsers[name](column)).any() else []

    def encode(self, cells: Cells, match: Match) -> tuple[Matrix, Tally]:
        """The wanted columns of `match` begin with the `inputs`."""
        count, bounds = len(self.numbers.names), self._bounds
        tally = Tally(np.ones(cells.rows, bool), {}, dict.fromkeys(self.inputs, 0))
        block = self._numbers(cells, match, tally)
        if self.others:
            X = np.empty((cells.rows, bounds[-1] + len(self.spans)))
            X[:, :count] = block
        else:
            X = block.astype(float, copy=False)
        if self._coded:
            X[:, self._code_places] = self._codes(cells, match, tally).T
        for number, other, places in self._filled:
            gaps, bad = other.fill(match.column_or_nulls(cells, number), X[:, places])
            # A second reading never costs a row.
            if np.count_nonzero(bad) and (other.name in self.lenient or other.name in self.numbers.names):
                gaps, bad = gaps | bad, np.zeros_like(bad)
            tally.note(other.name, gaps, bad, other.fault, self._incumbent_is_feature or type(other) is not Incumbent)
        for place, (start, end) in enumerate(self.spans, bounds[-1]):
            X[:, place] = (X[:, self._times[end]] - X[:, self._times[start]]) / dates.DAY
        if self.entries:
            indices, numbers = (match.column_or_nulls(cells, len(self.inputs) - back) for back in (2, 1))
            rows, bad = self.entries.encode(indices, numbers)
            tally.note(self.entries.names[0], values.mask(values.plain(indices).is_null()), bad, self.entries.fault)
            if self.entries.dense:
                return np.hstack([X, rows.toarray()]), tally
            return (sparse.hstack([sparse.csr_matrix(X), rows], format="csr") if X.shape[1] else rows), tally
        return X, tally

    def _codes(self, cells: Cells, match: Match, tally: Tally) -> np.ndarray:
        """One row of codes for each column of words."""
        codes = np.array([match.by_word(cells, number, other.code) for number, other in self._coded], float)
        gaps = np.isnan(codes)
        tally.featureless &= np.logical_and.reduce(gaps[: self._categories])
        if np.count_nonzero(gaps):
            counts = np.add.reduce(gaps, axis=1).tolist()
            tally.missing.update(zip((other.name for _, other in self._coded), counts, strict=True))
        return codes

    def _parsed(self, number: int, column: values.Column) -> np.ndarray:
        parsed = self.numbers.parse(number, column)
        if self.numbers.names[number] in self.lenient:
            return np.where(np.abs(parsed) <= MAX_MAGNITUDE, parsed, np.nan)
        return parsed

    def _numbers(self, cells: Cells, match: Match, tally: Tally) -> np.ndarray:
        """The numeric columns, in the narrowest type that holds them all, with NaN for a gap or a bad value."""
        numbers, count = self.numbers, len(self.numbers.names)
        if not count or not cells.rows:
            return np.empty((cells.rows, count))
        parsed = {
            number: self._parsed(number, match.column_or_nulls(cells, number))
            for number, place in enumerate(match.sole[:count])
            if place not in cells.numeric
        }
        block = cells.matrix(match.sole[:count], parsed)
        if block.dtype.kind != "f" or (block.min() >= -MAX_MAGNITUDE and block.max() <= MAX_MAGNITUDE):
            tally.featureless[:] = False
            return block
        odd = np.flatnonzero(~(np.abs(block) <= MAX_MAGNITUDE))
        rows = odd // count
        places, gaps = odd - rows * count, np.isnan(block.take(odd))
        if not gaps.all():
            block.put(odd, np.nan)
            for row, place in zip(rows[~gaps].tolist(), places[~gaps].tolist(), strict=True):
                tally.bad.setdefault(row, f"{numbers.names[place]!r} {numbers.fault}")
            rows, places = rows[gaps], places[gaps]
        tally.featureless &= np.bincount(rows, minlength=len(block)) == count
        tally.missing.update(zip(numbers.names, np.bincount(places, minlength=count).tolist(), strict=True))
        return block

    def describe(self, X: Matrix, sites: Iterable[str]) -> dict[str, pa.Array]:
        bounds = self._bounds
        dense = X[:, : bounds[-1]].toarray() if sparse.issparse(X) else np.asarray(X)
        columns = self.numbers.describe(dense)
        for place, other in enumerate(self.others):
            own = dense[:, bounds[place] : bounds[place + 1]]
            described = other.describe(own, sites) if isinstance(other, Site) else other.describe(own)
            if other.name not in columns:
                columns[other.name] = described
            elif other.name in self.lenient:  # A number spells itself, even one that the vocabulary lacks.
                columns[other.name] = pc.coalesce(values.text(columns[other.name]), described)
        return columns | (self.entries.describe(X[:, bounds[-1] + len(self.spans) :]) if self.entries else {})
