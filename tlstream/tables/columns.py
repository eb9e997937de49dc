"""How each kind of column becomes numbers, and how those numbers read back.

`fill` writes into zeros and returns two masks over the rows: where the value is missing, and where it is bad.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tlstream.state import stored
from tlstream.tables import dates, values
from tlstream.tables.limits import HASHED_CATEGORIES, MAX_MAGNITUDE

Masks = tuple[np.ndarray, np.ndarray]


@stored("NumberColumns")
class Numbers:
    """All the numeric columns, as one block. A gap takes the sample's mean, and is flagged where gaps are usual."""

    fault = "is not a finite number"
    units: Mapping[str, str] = {}
    """For the columns whose numbers are typed with a unit, that unit."""

    def __init__(
        self, names: list[str], means: np.ndarray, binary: np.ndarray, flagged: np.ndarray, units: dict[str, str]
    ) -> None:
        self.names, self.means, self.binary, self.flagged, self.units = names, means, binary, flagged, units

    def parse(self, place: int, column: values.Column) -> np.ndarray:
        unit = self.units.get(self.names[place])
        return values.numbers(values.without_unit(column, unit) if unit else column, self.binary[place])

    def describe(self, X: np.ndarray) -> dict[str, pa.Array]:
        count = len(self.names)
        gaps = np.zeros((len(X), count), bool)
        gaps[:, self.flagged] = X[:, count : count + len(self.flagged)] > 0.5
        columns = {}
        for name, column, gap in zip(self.names, X.T, gaps.T, strict=False):
            # A value that came as float32 reads 7.4 that way, and 7.400000095367432 as a double.
            single = column.astype(np.float32)
            short = single.astype(str).astype(float) if np.array_equal(single, column) else column
            columns[name] = pa.array(np.where(column == np.rint(column), column, short), mask=gap)
        return columns


@stored("CategoryColumn")
class Category:
    """One 0/1 column for each usual value, some that all other values hash into, and one for a gap."""

    fault = "is not a category"

    def __init__(self, name: str, known: list[str]) -> None:
        self.name, self.known = name, known

    @cached_property
    def slots(self) -> list[str]:
        return [*self.known, *(f"(other {number + 1})" for number in range(HASHED_CATEGORIES))]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.slots)}

    @cached_property
    def _caseless(self) -> dict[str, int]:
        """Empty where letter case tells known values apart."""
        places = {word.casefold(): place for place, word in enumerate(self.known)}
        return places if len(places) == len(self.known) else {}

    @property
    def features(self) -> list[str]:
        return [*(f"{self.name}={slot}" for slot in self.slots), f"{self.name} is missing"]

    @property
    def indicator(self) -> list[bool]:
        return [True] * (len(self.slots) + 1)

    def _place(self, word: str) -> int:
        if word.lower() in values.MISSING:
            return len(self.slots)
        word = values.canonical(word)
        if (place := self._places.get(word, self._caseless.get(word.casefold()))) is not None:
            return place
        return len(self.known) + xxhash.xxh3_64_intdigest(word.encode()) % HASHED_CATEGORIES

    def fill(self, column: values.Column, out: np.ndarray) -> Masks:
        words, codes = values.words(column)
        places = np.array([self._places.get(word) or self._place(word) for word in words])[codes]
        out[np.arange(len(out)), places] = 1
        return places == len(self.slots), np.zeros(len(out), bool)

    def describe(self, X: np.ndarray) -> pa.Array:
        return pa.array([*self.slots, None], pa.string()).take(X.argmax(axis=1))


@stored("DateColumn")
class Date:
    """The weekday, as seven 0/1 columns, and the hour, as a point on a circle. A gap is all zeros."""

    fault = "is not a date (one like 01/02/2024 may need --date-order)"

    def __init__(self, name: str, order: str | None, weekdays: bool, hours: bool) -> None:
        self.name, self.order, self.weekdays, self.hours = name, order, weekdays, hours

    @property
    def features(self) -> list[str]:
        days = [f"{self.name}={day}" for day in dates.WEEKDAYS]
        return days * self.weekdays + [f"{self.name} hour (sine)", f"{self.name} hour (cosine)"] * self.hours

    @property
    def indicator(self) -> list[bool]:
        return [True] * 7 * self.weekdays + [False] * 2 * self.hours

    def fill(self, column: values.Column, out: np.ndarray) -> Masks:
        weekday, hour = dates.weekday_and_hour(column, self.order).T
        rows = np.flatnonzero(np.isfinite(hour))
        if self.weekdays:
            out[rows, weekday[rows].astype(int)] = 1
        if self.hours:
            angles = np.arange(24) * np.pi / 12
            out[rows, -2:] = np.column_stack([np.sin(angles), np.cos(angles)]).round(12)[hour[rows].astype(int)]
        return np.isnan(hour), np.isinf(hour)

    def describe(self, X: np.ndarray) -> pa.Array:
        def written(row: np.ndarray) -> str:
            day = f"{dates.WEEKDAYS[row[:7].argmax()]} " if self.weekdays else ""
            return f"{day}{round(np.arctan2(*row[-2:]) * 12 / np.pi) % 24 if self.hours else 0:02}:00"

        return pa.array([written(row) if row.any() else None for row in X], pa.string())


def number_lists(column: values.Column) -> tuple[np.ndarray, np.ndarray]:
    """The length of each row's list (0 for a gap, -1 for what is no list), and the numbers of all, end to end.

    >>> [part.tolist() for part in number_lists(pa.array(["[1, 2]", None, "x", "[3. 4.]"]))]
    [[2, 0, -1, 2], [1.0, 2.0, 3.0, 4.0]]
    """
    array = values.plain(column)
    wrong = np.zeros(len(array), bool)
    if not values.is_list(array.type):
        strings = values.present(values.text(array))
        bracketed = pc.and_(pc.starts_with(strings, "["), pc.ends_with(strings, "]"))
        wrong = values.mask(pc.invert(bracketed))
        inner = pc.ascii_trim_whitespace(pc.replace_substring(pc.utf8_slice_codeunits(strings, 1, -1), ",", " "))
        array = pc.ascii_split_whitespace(pc.if_else(pc.and_(bracketed, pc.not_equal(inner, "")), inner, None))
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    return np.where(wrong, -1, lengths), values.numbers(array.flatten())


@stored("VectorColumn")
class Vector:
    """A list of numbers of one length, such as an embedding."""

    def __init__(self, name: str, means: np.ndarray) -> None:
        self.name, self.means = name, means

    @property
    def fault(self) -> str:
        return f"is not a list of {len(self.means)} finite numbers"

    @property
    def features(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(len(self.means))]

    @property
    def indicator(self) -> list[bool]:
        return [False] * len(self.means)

    def fill(self, column: values.Column, out: np.ndarray) -> Masks:
        lengths, numbers = number_lists(column)
        whole = lengths == len(self.means)
        if not whole.all():
            numbers = numbers[np.repeat(whole, np.maximum(lengths, 0))]
        out[~whole] = self.means
        out[whole] = numbers.reshape(-1, len(self.means))
        usable = np.abs(out) <= MAX_MAGNITUDE
        bad = ~whole & (lengths != 0)
        if not usable.all():
            bad |= (~usable & ~np.isnan(out)).any(axis=1)
            np.copyto(out, self.means, where=~usable)
        return lengths == 0, bad

    def describe(self, X: np.ndarray) -> pa.Array:
        return pa.array(X.tolist(), pa.list_(pa.float64()))


Encoder = Category | Date | Vector
