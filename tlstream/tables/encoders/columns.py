"""How each kind of column becomes numbers, and how those numbers read back.

A category and a site have a `code` for each word, and no word is bad. The others' `fill` writes the encoded columns and
returns two masks: the missing rows and the bad ones. NaN is a gap.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import xxhash

from tlstream.tables import kinds, values
from tlstream.tables.encoders import dates, durations
from tlstream.tables.encoders.lists import Vector
from tlstream.tables.limits import MAX_MAGNITUDE

Masks = tuple[np.ndarray, np.ndarray]


_UNSEEN = re.compile(r"\(new value ([0-9]{16})\)")


def _readable(column: np.ndarray) -> pa.Array:
    """A value that came as float32 reads 7.4 that way, and 7.400000095367432 as a double."""
    single = column.astype(np.float32)
    short = single.astype(str).astype(float) if np.array_equal(single, column, equal_nan=True) else column
    return pa.array(np.where(column == np.rint(column), column, short), mask=np.isnan(column))


class Numbers:
    """All the numeric columns, as one block.

    `binary` marks those that also take true, false, yes and no. `units` has the unit of those that are typed with one.
    """

    fault = "is not a finite number"

    def __init__(self, names: list[str], binary: np.ndarray, units: dict[str, str]) -> None:
        self.names, self.binary, self.units = names, binary, units

    def parse(self, place: int, column: values.Column) -> np.ndarray:
        unit = self.units.get(self.names[place])
        return values.numbers(values.without_unit(column, unit) if unit else column, self.binary[place])

    def describe(self, X: np.ndarray) -> dict[str, pa.Array]:
        return {name: _readable(column) for name, column in zip(self.names, X.T, strict=False)}


class Category:
    """One column of codes: a value's place among the `known`, or else its hash.

    In stores of formats 1 and 2, the last `buckets` of the `known` are shared by all other values.
    """

    kinds = (kinds.CATEGORY,)

    def __init__(self, name: str, known: list[str], buckets: int = 0) -> None:
        self.name, self.known, self.buckets = name, known, buckets

    @property
    def features(self) -> list[str]:
        return [self.name]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.known)}

    @cached_property
    def _caseless(self) -> dict[str, int] | None:
        """None where letter case tells known values apart."""
        places = {self._folded(word): place for place, word in enumerate(self.known)}
        return places if len(places) == len(self.known) else None

    def _folded(self, word: str) -> str:
        return word.casefold() if self.buckets else values.folded(word)

    def code(self, word: str) -> float:
        if (place := self._places.get(word)) is not None:
            return place
        if word.lower() in values.MISSING:
            return np.nan
        if described := _UNSEEN.fullmatch(word):
            return int(described[1]) % 2**52
        word = values.canonical(word)
        folded, places = (word, self._places) if self._caseless is None else (self._folded(word), self._caseless)
        if folded in places:
            return places[folded]
        if self.buckets:
            return len(self.known) - self.buckets + xxhash.xxh3_64_intdigest(word.encode()) % self.buckets
        return kinds.hashed(folded)

    def describe(self, X: np.ndarray) -> pa.Array:
        def word(code: int) -> str:
            return self.known[code] if code < len(self.known) else f"(new value {code:016})"

        return pa.array([None if np.isnan(code) else word(int(code)) for code in X[:, 0]], pa.string())


class Date:
    """A date or a time, as one column for each of its `parts`, which are keys of `dates.PARTS`.

    It is rounded down to a `step` of seconds: an hour, in stores of formats 1 and 2.
    """

    fault = "is not a date (one like 01/02/2024 may need --date-order)"

    def __init__(self, name: str, order: str | None, parts: Sequence[str], step: int = 1) -> None:
        self.name, self.order, self.parts, self.step = name, order, list(parts), step

    @property
    def features(self) -> list[str]:
        return [f"{self.name} ({part})" for part in self.parts]

    @property
    def kinds(self) -> list[int]:
        return [{"weekday": kinds.CATEGORY, "time": kinds.TIME}.get(part, kinds.NUMBER) for part in self.parts]

    def parse(self, column: values.Column) -> np.ndarray:
        return dates.seconds(column, self.order)

    def fill(self, column: values.Column, out: np.ndarray) -> Masks:
        seconds = self.parse(column)
        good = np.isfinite(seconds)
        whole = np.where(good, seconds, 0).astype(np.int64)
        if self.step > 1:
            whole -= whole % self.step
        for place, part in enumerate(self.parts):
            out[:, place] = dates.PARTS[part](whole)
        out[~good] = np.nan
        return np.isnan(seconds), np.isinf(seconds)

    def describe(self, X: np.ndarray) -> pa.Array:
        part = dict(zip(self.parts, X.T, strict=True))
        if "time" in part:
            return dates.written(part["time"])
        hours = part.get("hour", 0 * X[:, 0])
        if "morning" in part:
            hours = np.rint(np.arctan2(part["morning"], part["night"]) * 12 / np.pi) % 24
        return dates.written(3600 * hours + dates.on_weekday(part.get("weekday", 0)), "%a %H:%M")


class _Scalar:
    """What the encoders that give one number share."""

    name: str

    @property
    def features(self) -> list[str]:
        return [self.name]

    def parse(self, column: values.Column) -> np.ndarray:
        return values.numbers(column, truths=True)

    def fill(self, column: values.Column, out: np.ndarray) -> Masks:
        numbers = self.parse(column)
        bad = np.abs(numbers) > MAX_MAGNITUDE
        out[:, 0] = np.where(bad, np.nan, numbers)
        return np.isnan(numbers), bad


class Duration(_Scalar):
    """A length of time or a time of day, such as 1:05:30, in seconds. `minutes_first` is how to read 12:34."""

    fault = "is not a duration such as 1:05:30"
    kinds = (kinds.NUMBER,)

    def __init__(self, name: str, minutes_first: bool = False) -> None:
        self.name, self.minutes_first = name, minutes_first

    def parse(self, column: values.Column) -> np.ndarray:
        return durations.seconds(column, self.minutes_first)

    def describe(self, X: np.ndarray) -> pa.Array:
        return pa.array([None if np.isnan(length) else durations.written(length) for length in X[:, 0]], pa.string())


class Site:
    """The place that a row comes from, as `kinds.site_codes`."""

    kinds = (kinds.SITE,)

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def features(self) -> list[str]:
        return [self.name]

    def code(self, word: str) -> float:
        return kinds.site_code(word)

    def describe(self, X: np.ndarray, names: Iterable[str] = ()) -> pa.Array:
        """A code does not give its name back, so a site that is not among `names` is a gap."""
        names = list(names)
        named = dict(zip(kinds.site_codes(names).tolist(), names, strict=True))
        return pa.array([named.get(code) for code in X[:, 0].tolist()], pa.string())


class Incumbent(_Scalar):
    """A score from the model that the user already has."""

    fault = Numbers.fault
    kinds = (kinds.INCUMBENT,)

    def __init__(self, name: str) -> None:
        self.name = name

    def describe(self, X: np.ndarray) -> pa.Array:
        return _readable(X[:, 0])


Encoder = Category | Date | Duration | Site | Incumbent | Vector
