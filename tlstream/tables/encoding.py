"""Encode a table's feature columns as one matrix, noting what is missing and what is bad."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.state import stored
from tlstream.tables import values
from tlstream.tables.columns import Encoder, Numbers
from tlstream.tables.limits import MAX_MAGNITUDE
from tlstream.tables.sparse import Sparse

Matrix = Any
"""A float64 array, or a CSR matrix."""

_NOWHERE = np.empty(0, int)


@dataclass
class Tally:
    """What encoding found, beside the numbers."""

    featureless: np.ndarray
    bad: dict[int, str]
    missing: dict[str, int]

    def refuse(self, rows: np.ndarray, name: str, fault: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.bad.setdefault(row, f"{name!r} {fault}")

    def note(self, name: str, gaps: np.ndarray, bad: np.ndarray, fault: str) -> None:
        self.featureless &= gaps
        self.missing[name] = int(np.count_nonzero(gaps))
        self.refuse(bad, name, fault)


@stored("Features")
class Features:
    """The encoded columns, in order: the numbers, their flags for gaps, the other columns, and sparse entries."""

    def __init__(self, numbers: Numbers, others: list[Encoder], entries: Sparse | None) -> None:
        self.numbers, self.others, self.entries = numbers, others, entries

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that `encode` takes, in its order."""
        pair = self.entries.names if self.entries else []
        return [*self.numbers.names, *(other.name for other in self.others), *pair]

    @cached_property
    def outputs(self) -> list[tuple[str, str, bool]]:
        """Each encoded column's name, the column it came from, and whether it holds only 0 and 1."""
        names = self.numbers.names
        found = list(zip(names, names, self.numbers.binary.tolist(), strict=True))
        found += [(f"{names[place]} is missing", names[place], True) for place in self.numbers.flagged]
        for other in self.others:
            found += [(name, other.name, flag) for name, flag in zip(other.features, other.indicator, strict=True)]
        if entries := self.entries:
            pairs = zip(entries.features, entries.indicator, strict=True)
            found += [(name, entries.names[1], flag) for name, flag in pairs]
        return found

    @cached_property
    def _bounds(self) -> list[int]:
        first = len(self.numbers.names) + len(self.numbers.flagged)
        return np.cumsum([first, *(len(other.features) for other in self.others)]).tolist()

    @cached_property
    def _flags(self) -> np.ndarray:
        """For each numeric column, the encoded column that flags its gaps, or 0."""
        flags = np.zeros(len(self.numbers.names), int)
        flags[self.numbers.flagged] = np.arange(len(flags), self._bounds[0])
        return flags

    def encode(self, table: pa.Table, unparsed: list[int]) -> tuple[Matrix, Tally]:
        """`table` holds the `inputs`. Those among the numbers that are not of a numeric type are `unparsed`."""
        count, bounds = len(self.numbers.names), self._bounds
        tally = Tally(np.ones(len(table), bool), {}, dict.fromkeys(self.inputs, 0))
        numeric = table if count == table.num_columns else table.select(range(count))
        X, rows, places = self._numbers(numeric, unparsed, tally)
        if bounds[-1] > count:
            X, block = np.zeros((len(table), bounds[-1])), X
            X[:, :count] = block
            flags = self._flags[places]
            X[rows[flags > 0], flags[flags > 0]] = 1
        for place, other in enumerate(self.others):
            gaps, bad = other.fill(table.column(count + place), X[:, bounds[place] : bounds[place + 1]])
            tally.note(other.name, gaps, bad, other.fault)
        if self.entries:
            indices, numbers = table.column(table.num_columns - 2), table.column(table.num_columns - 1)
            rows, bad = self.entries.encode(indices, numbers)
            tally.note(self.entries.names[0], values.mask(values.plain(indices).is_null()), bad, self.entries.fault)
            if self.entries.dense:
                return np.hstack([X, rows.toarray()]), tally
            return (sparse.hstack([sparse.csr_matrix(X), rows], format="csr") if X.shape[1] else rows), tally
        return X, tally

    def _numbers(self, table: pa.Table, unparsed: list[int], tally: Tally) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numeric columns with their gaps filled, and the row and column of each gap."""
        numbers, count = self.numbers, table.num_columns
        if not count or not len(table):
            return np.empty((len(tally.featureless), count)), _NOWHERE, _NOWHERE
        if unparsed:
            columns = table.columns
            for place in unparsed:
                columns[place] = pa.array(numbers.parse(place, columns[place]))
            table = pa.Table.from_arrays(columns, numbers.names)
        (batch,) = table.combine_chunks().to_batches()
        block = batch.to_tensor(null_to_nan=True, row_major=True).to_numpy()
        X = block.astype(float, copy=False)
        if block.dtype.kind != "f" or (block.min() >= -MAX_MAGNITUDE and block.max() <= MAX_MAGNITUDE):
            tally.featureless[:] = False
            return X, _NOWHERE, _NOWHERE
        cells = np.flatnonzero(~(np.abs(block) <= MAX_MAGNITUDE))
        rows = cells // count
        places, gaps = cells - rows * count, np.isnan(block.take(cells))
        X.put(cells, numbers.means[places])
        if not gaps.all():
            for row, place in zip(rows[~gaps].tolist(), places[~gaps].tolist(), strict=True):
                tally.bad.setdefault(row, f"{numbers.names[place]!r} {numbers.fault}")
            rows, places = rows[gaps], places[gaps]
        tally.featureless &= np.bincount(rows, minlength=len(X)) == count
        tally.missing.update(zip(numbers.names, np.bincount(places, minlength=count).tolist(), strict=True))
        return X, rows, places

    def describe(self, X: Matrix) -> dict[str, pa.Array]:
        bounds = self._bounds
        dense = X[:, : bounds[-1]].toarray() if sparse.issparse(X) else np.asarray(X)
        columns = self.numbers.describe(dense)
        for place, other in enumerate(self.others):
            columns[other.name] = other.describe(dense[:, bounds[place] : bounds[place + 1]])
        return columns | (self.entries.describe(X[:, bounds[-1] :]) if self.entries else {})
