"""Labels: matched by value on the way in, and given back in the user's own type and spelling."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.state import stored
from tlstream.tables import values
from tlstream.tables.limits import MAX_CLASSES, MAX_MAGNITUDE

Read = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The values, a mask of the rows that have one, and a mask of the rows whose value is bad."""

_BLANKS = values.MISSING - {"none", "nil", "missing", "-", "--", "."}
"""Among words, "none" and "-" are more often a class than a gap."""

_MOST_INTEGER_CLASSES = 100
_LONGEST_CLASS = 1000
_NUMBER = re.compile(values.NUMBER)
_DTYPES = {"integer": np.int64, "real": np.float64, "truth": np.bool_, "text": np.str_}
_FAULTS = {
    "integer": "is not a whole number, as the other labels are",
    "real": "is not a finite number",
    "truth": "is not true or false, as the other labels are",
    "text": f"is longer than {_LONGEST_CLASS:,} characters, or is a list",
}


@stored("MeasuredLabel")
class Measure:
    """A label to regress on."""

    fault = _FAULTS["real"]

    def read(self, column: values.Column) -> Read:
        numbers = values.numbers(column)
        usable = np.abs(numbers) <= MAX_MAGNITUDE
        return np.where(usable, numbers, 0.0), usable, ~usable & ~np.isnan(numbers)

    def spell(self, value: Any) -> str:
        return str(float(value))

    def array(self, y: np.ndarray) -> pa.Array:
        return pa.array(y, pa.float64())


@stored("ClassLabel")
class Classes:
    """A label whose values are classes. `kind` is their type in `y`; `arrow` is their type in predictions."""

    def __init__(self, kind: str, counts: Counter[str], typed: pa.DataType | None) -> None:
        self.kind = kind
        # Among codes such as EU and AS, NA is one more code.
        codes = [word for word in counts if word.lower() not in _BLANKS]
        self.keeps_na = len(codes) > 1 and all(re.fullmatch("[A-Z]{2,5}", word) for word in codes) and "NA" in counts
        self.spellings: dict[Any, str] = {}
        for word in counts:
            if (value := self._value(word)) is not None and value is not ValueError:
                self.spellings.setdefault(value, word)
        self.arrow = self._arrow_type(typed)

    def _arrow_type(self, typed: pa.DataType | None) -> str:
        """Text that only spells numbers or booleans in the usual way, as a CSV file must, comes back as those."""
        if self.kind == "text" or (typed is not None and values.is_text(typed) and not self._spelled_plainly()):
            floats = self.kind == "integer" and all(word == f"{value}.0" for value, word in self.spellings.items())
            return "double" if floats else "string"
        if self.kind == "integer" and typed is not None and pa.types.is_floating(typed):
            self.spellings = {}
            return "double"
        return {"integer": "int64", "real": "double", "truth": "bool"}[self.kind]

    def _spelled_plainly(self) -> bool:
        return all(word == str(value).lower() for value, word in self.spellings.items())

    @property
    def fault(self) -> str:
        return _FAULTS[self.kind]

    def _value(self, word: str) -> Any:
        """The class that `word` spells, None if it is a gap, or ValueError if it cannot be a class here."""
        lower = word.lower()
        if self.kind == "text":
            if lower in _BLANKS and not (self.keeps_na and word == "NA"):
                return None
            return values.canonical(word) if len(word) <= _LONGEST_CLASS else ValueError
        if lower in values.MISSING:
            return None
        if lower in values.TRUTHS:
            word = str(int(values.TRUTHS[lower]))
        if not _NUMBER.fullmatch(word) or abs(number := float(word)) >= 2**63:
            return ValueError
        if self.kind == "real":
            return number
        if self.kind == "truth":
            return bool(number) if number in (0, 1) else ValueError
        if not number.is_integer():
            return ValueError
        return int(word) if len(word) < 21 and word.lstrip("+-").isdigit() else int(number)

    def read(self, column: values.Column) -> Read:
        words, codes = values.words(column)
        found = [self._value(word) for word in words]
        bad = np.array([value is ValueError for value in found])
        usable = np.array([value is not None for value in found]) & ~bad
        filler = "" if self.kind == "text" else 0
        y = np.array([value if ok else filler for value, ok in zip(found, usable, strict=True)], _DTYPES[self.kind])
        return y[codes], usable[codes], bad[codes]

    def spell(self, value: Any) -> str:
        value = value.item() if isinstance(value, np.generic) else value
        if value in self.spellings:
            return self.spellings[value]
        if self.arrow == "double":
            return str(float(value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    def array(self, y: np.ndarray) -> pa.Array:
        if self.arrow != "string":
            return pa.array(y).cast(self.arrow)
        classes, places = np.unique(y, return_inverse=True)
        return pa.array([self.spell(value) for value in classes], pa.string()).take(places)


def infer_label(name: str, columns: list[pa.Array], task: str | None) -> Measure | Classes:
    """Settle what a label is from its values in each sample. Without `task`, fractions and wide ranges regress."""
    counts: Counter[str] = Counter()
    typed = None
    for column in columns:
        words, codes = values.words(column)
        for word, count in zip(words, np.bincount(codes % len(words), minlength=len(words)).tolist(), strict=True):
            if word and count:
                counts[word] += count
                typed = column.type if typed is None else typed
    words = [word for word in counts if word.lower() not in values.MISSING]
    uses = np.array([counts[word] for word in words])
    numbers = values.numbers(pa.array(words, pa.string()))
    finite = np.isfinite(numbers)
    strays = uses[~finite]
    if task == "regress":
        if strays.sum() > uses.sum() / 2:
            example = words[int(np.argmin(finite))][:40]
            raise InputError(f"the label {name!r} holds {example!r}, but regression needs numbers; use --task classify")
        return Measure()
    distinct = np.unique(numbers[finite])
    whole = bool(np.all(distinct == np.rint(distinct)))
    # A few repeats of each of many integers are measurements, such as ages or prices.
    many = len(distinct) > _MOST_INTEGER_CLASSES or len(distinct) > max(20, uses.sum() / 5)
    if task is None and strays.sum() <= uses.sum() / 10 and (many or not whole):
        return Measure()
    if words and all(word.lower() in values.TRUTHS or word in ("0", "1") for word in words) and not finite[0]:
        kind = "truth"
    elif not words or strays.sum() > uses.sum() / 20 or strays.max(initial=0) > 2:
        kind = "text"
    else:
        kind = "integer" if whole else "real"
    classes = Classes(kind, counts, typed)
    if (count := len(distinct) + len(strays)) > MAX_CLASSES:
        raise InputError(
            f"the label {name!r} has {count:,} different values, and the limit is {MAX_CLASSES:,} classes; "
            "check --label, or use --task regress"
        )
    return classes
