"""How to read one column, judged by its values. A name may add a second reading, and never takes the first away."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values
from tlstream.tables.encoders.columns import Encoder
from tlstream.tables.limits import MAX_MAGNITUDE

ENOUGH_ROWS = 10
"""In fewer rows, being constant or all different says nothing about a column."""

FEW_VALUES = 20
"""So few different values may well be categories, even if they are written with digits."""

PROBED_VALUES = 200
"""This many values tell whether text is lists, dates or durations."""

RARE = 0.01
"""A smaller share of a column's values says nothing about its type."""

FEW_TYPOS, TYPO_REPEATS, MAX_TYPO_SHARE = 5, 2, 0.2
"""Misfits that are not rare are still typos if they are this few, come no more often, and make no larger share."""


@dataclass(frozen=True)
class Reading:
    """A column is read as a `number`, by an `other` encoder, or both ways."""

    other: Encoder | None = None
    number: bool = False
    binary: bool = False
    unit: str = ""
    lenient: bool = False
    """Whether a value that cannot be read is a gap, and not a bad row."""


Verdict = Reading | str
"""How to read a column, or why it is left out."""


@dataclass
class Column:
    """A column's values in each input's sample, and what else is known of it."""

    name: str
    parts: list[pa.Array]
    responses: np.ndarray
    """The rows' labels, as `order.responses`."""
    chosen: bool = False
    """The user named it, so it is kept if it can be read at all."""
    typed: bool = False
    """Its text was declared to be text, in a table that holds its numbers as numbers."""
    keeps_rows: bool = False
    """No value may cost a row, since a table in Python has no rejects."""

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *(values.numbers(part, truths=True) for part in self.parts)])

    @property
    def pieces(self) -> list[np.ndarray]:
        """The `numbers` of each input."""
        return np.split(self.numbers, np.cumsum([len(part) for part in self.parts])[:-1])

    @cached_property
    def strings(self) -> pa.Array:
        return values.present(pa.concat_arrays([pa.array([], pa.string()), *map(values.text, self.parts)]))

    @cached_property
    def probe(self) -> pa.Array:
        written = self.strings.drop_null()
        return written.take(np.arange(0, len(written), len(written) // PROBED_VALUES + 1))

    @property
    def is_text(self) -> bool:
        return all(values.is_text(part.type) or part.null_count == len(part) for part in self.parts)

    @property
    def may_be_left_out(self) -> bool:
        return not self.chosen and sum(map(len, self.parts)) >= ENOUGH_ROWS

    def share(self, pattern: str) -> float:
        """About how many of the values match."""
        return float(values.mask(pc.match_substring_regex(self.probe, pattern)).sum() / max(1, len(self.probe)))

    def named(self, words: str) -> bool:
        """Whether one of the `words` is a word of the name, be that in snake case or camel case."""
        return not set(re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", self.name).lower())).isdisjoint(
            words.split()
        )

    def without_unit(self, unit: str) -> "Column":
        return replace(self, parts=[values.without_unit(part, unit) for part in self.parts])

    def needs_leniency(self, parsed: np.ndarray) -> bool:
        """Whether the values that could not be `parsed` belong in the column, and are not typos to be rejected."""
        strays = np.abs(parsed) > MAX_MAGNITUDE
        if not strays.any() or not any(values.is_text(part.type) for part in self.parts):
            return False
        count, share = strays.sum(), strays.sum() / np.count_nonzero(~np.isnan(parsed))
        repeated = (pc.max(self.strings.filter(strays).value_counts().field("counts")).as_py() or 0) > TYPO_REPEATS
        if self.keeps_rows or (repeated and len(np.unique(parsed[np.isfinite(parsed)])) <= FEW_VALUES):
            return True
        return bool(share >= RARE and (repeated or count > FEW_TYPOS or share > MAX_TYPO_SHARE))


def filled(array: pa.Array) -> np.ndarray:
    """Which rows hold a value."""
    if values.is_text(array.type):
        array = values.present(array)
    return ~values.mask(array.is_null(nan_is_null=True))
