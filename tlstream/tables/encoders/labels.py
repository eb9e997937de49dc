"""Labels: matched by value on the way in, and given back in the user's own type and spelling."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.limits import MAX_CLASSES, MAX_MAGNITUDE

Read = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The values, a mask of the rows that have one, and a mask of the rows whose value is bad."""

_BLANKS = values.MISSING - {"none", "nil", "missing", "-", "--", "."}
"""Among words, "none" and "-" are more often a class than a gap."""

_LONGEST_CLASS = 1000
_SLIP_RATIO = 10
"""A spelling that is this many times rarer than another of the same letters is a slip, and no class of its own."""
_FEW_VALUES, _MANY_VALUES = 20, 100
"""Whole numbers with no more different values than the first are classes, as grades are. Past the second, few are."""
_ROWS_PER_CLASS = 5
"""With fewer rows for each value, no class could be learned."""
_NUMBER = re.compile(values.NUMBER)
_DTYPES = {"integer": np.int64, "real": np.float64, "truth": np.bool_, "text": np.str_}
_FAULTS = {
    "integer": "is not a whole number, as the other labels are",
    "real": "is not a finite number",
    "truth": "is not true or false, as the other labels are",
    "text": f"is longer than {_LONGEST_CLASS:,} characters",
}


class Measure:
    """A label to regress on."""

    fault = _FAULTS["real"]

    def read(self, column: values.Column) -> Read:
        numbers = values.numbers(column)
        usable = np.abs(numbers) <= MAX_MAGNITUDE
        return np.where(usable, numbers, 0.0), usable, ~usable & ~np.isnan(numbers)

    def spell(self, value: Any) -> str:
        return str(float(value))

    def restore(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(y, float)


class Classes:
    """A label whose values are classes. `kind` is their type in `y`; `arrow` is their type in predictions."""

    def __init__(self, kind: str, samples: list[Counter[str]], typed: pa.DataType | None) -> None:
        """`samples` count each input's spellings. `typed` is the first labelled input's type, if it has one."""
        self.kind = kind
        seen = {word for counts in samples for word in counts}
        # Among codes such as EU and AS, NA is one more code.
        codes = [word for word in seen if word.lower() not in _BLANKS]
        self.keeps_na = "NA" in seen and len(codes) > 1 and all(re.fullmatch("[A-Z]{2,5}", word) for word in codes)
        self.spellings: dict[Any, str] = {}
        self.names: dict[str, str] = {}
        self.caseless: dict[str, str] = {}
        for counts in samples:
            self._learn(counts)
        self.arrow = self._arrow_type(typed)

    def _learn(self, counts: Counter[str]) -> None:
        """Aa and aa are two classes if one input often uses both. Else the rarer or later one is a slip of the pen."""
        uses: dict[str, int] = {}
        for word, count in counts.most_common():
            if (value := self._value(word)) is None or value is ValueError:
                continue
            if self.kind != "text":
                self.spellings.setdefault(value, word)
                continue
            name = values.canonical(word)
            if (folded := name.casefold()) not in self.caseless:
                self.caseless[folded], uses[folded] = word, count
            if _SLIP_RATIO * count > uses.get(folded, np.inf):
                self.names.setdefault(name, word)

    def _arrow_type(self, typed: pa.DataType | None) -> str:
        """Text that spells numbers or booleans in the usual way, as a CSV file must, comes back as those."""
        spelled = self.spellings.items()
        if self.kind == "integer" and typed is not None and pa.types.is_floating(typed):
            self.spellings = {}
            return "double"
        if self.kind != "text" and (typed is not None or all(word == str(value).lower() for value, word in spelled)):
            return {"integer": "int64", "real": "double", "truth": "bool"}[self.kind]
        return "double" if self.kind == "integer" and all(word == f"{value}.0" for value, word in spelled) else "string"

    @property
    def fault(self) -> str:
        return _FAULTS[self.kind]

    def _value(self, word: str) -> Any:
        """The class that `word` spells, None if it is a gap, or ValueError if it cannot be a class here."""
        lower = word.lower()
        if self.kind == "text":
            if lower in _BLANKS and not (self.keeps_na and word == "NA"):
                return None
            if len(word) > _LONGEST_CLASS:
                return ValueError
            name = values.canonical(word)
            return self.names.get(name) or self.caseless.get(name.casefold(), name)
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
        if self.kind == "integer" and pa.types.is_signed_integer(column.type) and not column.null_count:
            return (
                values.plain(column).to_numpy().astype(np.int64),
                np.ones(len(column), bool),
                np.zeros(len(column), bool),
            )
        words, codes = values.words(column)
        found = [self._value(word) for word in words]
        bad = np.array([value is ValueError for value in found])
        usable = np.array([value is not None for value in found]) & ~bad
        filler = "" if self.kind == "text" else 0
        y: np.ndarray = np.array(
            [value if ok else filler for value, ok in zip(found, usable, strict=True)], _DTYPES[self.kind]
        )
        return y[codes], usable[codes], bad[codes]

    def spell(self, value: Any) -> str:
        value = value.item() if isinstance(value, np.generic) else value
        if value in self.spellings:
            return self.spellings[value]
        if self.arrow == "double":
            return str(float(value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    def restore(self, y: np.ndarray) -> np.ndarray:
        """Classes in the user's type and spelling."""
        if self.arrow != "string":
            return np.asarray(y, self.arrow)
        labels = y.tolist()
        spelled = {label: self.spell(label) for label in set(labels)}
        return np.array(list(map(spelled.get, labels)), object)


def infer_label(name: str, columns: list[pa.Array], task: str | None, untyped: bool) -> Measure | Classes:
    """Settle what a label is from its values in each sample. An `untyped` label came from text without types."""
    if any(pa.types.is_nested(column.type) for column in columns):
        raise InputError(f"the label {name!r} holds lists; give each output a column, and --label for each")
    samples = [_counted(column) for column in columns]
    typed = next((column.type for column, counts in zip(columns, samples, strict=True) if counts), None)
    typed = None if typed is None or (untyped and values.is_text(typed)) else typed
    counts: Counter[str] = sum(samples, Counter())
    words = [word for word in counts if word.lower() not in values.MISSING]
    uses = np.array([counts[word] for word in words], int)
    numbers = values.numbers(pa.array(words, pa.string()))
    finite = np.isfinite(numbers)
    strays = uses[~finite]
    if task == "regress" and strays.sum() > uses.sum() / 2:
        example = words[int(np.argmin(finite))][:40]
        raise InputError(f"the label {name!r} holds {example!r}, but regression needs numbers; use --task classify")
    distinct, places = np.unique(numbers[finite], return_inverse=True)
    measured = strays.sum() <= uses.sum() / 10 and _measures(distinct, np.bincount(places, uses[finite]))
    if task == "regress" or (task is None and measured):
        return Measure()
    if (count := len(distinct) + len(strays)) > MAX_CLASSES:
        raise InputError(
            f"the label {name!r} has {count:,} different values, and the limit is {MAX_CLASSES:,} classes; "
            "check --label, or use --task regress"
        )
    if not words or (typed is not None and values.is_text(typed)):
        return Classes("text", samples, typed)
    if not finite[0] and all(word.lower() in values.TRUTHS or word in ("0", "1") for word in words):
        return Classes("truth", samples, typed)
    if strays.sum() > uses.sum() / 20 or strays.max(initial=0) > 2:
        return Classes("text", samples, typed)
    return Classes("integer" if np.all(distinct == np.rint(distinct)) else "real", samples, typed)


def _counted(column: pa.Array) -> Counter[str]:
    words, codes = values.words(column)
    counts: Counter[str] = Counter()
    for word, count in zip(words, np.bincount(codes % len(words), minlength=len(words)).tolist(), strict=True):
        if word and count:
            counts[word] += count
    return counts


def _measures(distinct: np.ndarray, uses: np.ndarray) -> bool:
    """Whether numbers are amounts, such as ages or prices, and not the numbers or codes of classes."""
    if np.any(distinct != np.rint(distinct)):
        return True
    if len(distinct) <= _FEW_VALUES:
        return False
    if uses.mean() < _ROWS_PER_CLASS:
        return True
    coverage = len(distinct) / (distinct[-1] - distinct[0] + 1)
    # Classes that are numbered from the start leave few numbers out, and are of about one size.
    if distinct[0] in (0, 1) and coverage > 0.9:
        return bool(len(distinct) > _MANY_VALUES and (len(distinct) > MAX_CLASSES or uses.max() > 3 * np.median(uses)))
    # Codes are scattered over their range, and amounts fill theirs.
    return bool(len(distinct) > _MANY_VALUES or coverage > 0.3)
