"""Settle from a sample what each column is, and whether it can be a feature."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.tables import dates, values
from tlstream.tables.columns import Category, Date, Duration, Encoder, Vector, number_lists
from tlstream.tables.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_MAGNITUDE
from tlstream.tables.names import listed

ENOUGH_ROWS = 10
"""In fewer rows, being constant or all different says nothing about a column."""

CONSTANT = "it is constant"
ID_LIKE = "it looks like an id"

_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uid|uuid|key|index|idx|row|rowid|no|nr|serial|unnamed)($|[^a-z]))|[a-z]I[Dd]$|^$"
)
_WITH_UNIT = r"^[-+]?[\d.,]*\d\pZ?(?P<unit>[\pL°][\pL°/²³]*)?$"
_FEW_VALUES = 20
"""So few different values may well be categories, even if they are written with digits."""

_KEY_NAME = re.compile(r"(?i:(^|[^a-z])id)$|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i:(^|[^a-z])(date|datetime|day|timestamp))($|[^a-z])|[a-z]Date|(^|_)at$")
_TIME_NAME = re.compile(r"(?i:(^|[^a-z])(time|epoch|ts|at|created|updated))($|[^a-z])|[a-z](At|Time)")


class Number(NamedTuple):
    """A numeric column, before it joins the others in one block."""

    binary: bool
    unit: str = ""


Verdict = Number | Encoder | str
"""How to encode a column, or why it is left out."""


def filled(array: pa.Array) -> np.ndarray:
    """Which rows hold a value."""
    if values.is_text(array.type):
        array = values.present(array)
    return ~values.mask(array.is_null(nan_is_null=True))


def judge(name: str, parts: list[pa.Array], kind: str | None, chosen: bool) -> Verdict:
    """Judge a column by its values in each sample. One that the user has `chosen` is kept if it can be read at all."""
    parts = [part for part in parts if len(part)]
    categorical = kind == "category"
    if kind == "number":
        return Number(False)
    if kind == "duration":
        return Duration(name)
    if kind == "date":
        return _date(name, parts, chosen)
    typed = [part for part in parts if part.null_count < len(part)]
    if any(values.is_list(part.type) for part in typed):
        return _vector(name, parts)
    if any(dates.is_moment(part.type) for part in typed):
        return _date(name, parts, chosen)
    if any(pa.types.is_nested(part.type) for part in typed):
        return "it holds maps or unions"
    if not categorical and (verdict := _numeric(name, parts, chosen)) is not None:
        return verdict
    strings = values.present(pa.concat_arrays([values.text(part) for part in parts]))
    written = strings.drop_null()
    probe = written.take(np.arange(0, len(written), len(written) // 200 + 1))
    if values.mask(pc.starts_with(probe, "[")).mean() > 0.9 and isinstance(vector := _vector(name, parts), Vector):
        return vector
    readable = (np.isfinite(dates.seconds(probe, order)) for order in ("dmy", "mdy"))
    if (np.logical_or(*readable) & np.isinf(values.numbers(probe))).mean() > 0.9:
        return _date(name, parts, chosen)
    units = _units(written) if not categorical and len(probe.unique()) > _FEW_VALUES else []
    if len(units) == 1 and (verdict := _measured(name, parts, units[0], chosen)):
        return verdict
    verdict = _category(name, parts, chosen)
    if verdict == ID_LIKE and 1 <= len(units) <= 3:
        return f"its numbers are written with units ({listed(units)}); write them bare, in one unit"
    return verdict


def _units(written: pa.Array) -> list[str]:
    """The units in a column of values such as "1.5 kg". Empty for any other column."""
    found = pc.extract_regex(written, _WITH_UNIT).drop_null()
    if len(found) < 0.99 * len(written):
        return []
    return sorted({unit.lower() for unit in found.field("unit").unique().to_pylist() if unit})


def _measured(name: str, parts: list[pa.Array], unit: str, chosen: bool) -> Number | None:
    bare = [values.without_unit(part, unit) for part in parts]
    # Commas are settled when a file is read, and only in columns of bare numbers.
    if any(pc.any(pc.match_substring(part, ",")).as_py() for part in bare):
        return None
    verdict = _numeric(name, bare, chosen)
    return verdict._replace(unit=unit) if isinstance(verdict, Number) else None


def _numeric(name: str, parts: list[pa.Array], chosen: bool) -> Verdict | None:
    """None if the column is not one of numbers."""
    pieces = [values.numbers(part, truths=True) for part in parts]
    numbers = np.concatenate([np.empty(0), *pieces])
    gaps, usable = np.isnan(numbers), np.abs(numbers) <= MAX_MAGNITUDE
    if gaps.all():
        return Number(False) if chosen else "it is empty"
    seen = numbers[usable]
    texts = [(part, piece) for part, piece in zip(parts, pieces, strict=True) if values.is_text(part.type)]
    if not len(seen) or (texts and _is_words(texts, seen, everywhere=len(texts) == len(parts))):
        return None
    low, high = seen.min(), seen.max()
    if _tells_time(name, low, high):
        return _date(name, parts, chosen)
    if not chosen and len(numbers) >= ENOUGH_ROWS:
        if low == high and not gaps.any():
            return CONSTANT
        if high - low >= ENOUGH_ROWS - 1 and _counts_rows(name, [piece[np.isfinite(piece)] for piece in pieces]):
            return ID_LIKE
        if _KEY_NAME.search(name) and high - low > 1 and np.all(seen == np.rint(seen)):
            # The numbers of shops or customers have no order.
            return ID_LIKE if len(np.unique(seen)) > 100 else None
    binary = bool(low >= 0 and high <= 1 and np.all((seen == 0) | (seen == 1)))
    return Number(binary)


def _tells_time(name: str, low: float, high: float) -> bool:
    """Whether a column is named like a date, and its numbers lie where dates do."""
    if not (_DATE_NAME.search(name) or (_TIME_NAME.search(name) and low > 6e8)):
        return False
    return bool(high < 2.5 * low and np.isfinite(dates.seconds(pa.array([low, high]))).all())


def _is_words(texts: list[tuple[pa.Array, np.ndarray]], seen: np.ndarray, everywhere: bool) -> bool:
    """Whether text that partly reads as numbers is categories (1, 2, "3+"; codes), and not numbers with typos."""
    strings = pa.concat_arrays([part for part, _ in texts])
    strays = strings.filter(np.concatenate([np.isinf(piece) for _, piece in texts]))
    if len(strays):
        share = len(strays) / (len(strays) + len(seen))
        repeats = pc.max(strays.value_counts().field("counts")).as_py()
        typos = share < 0.01 or (share <= 0.2 and repeats <= 2) or (share < 0.5 and len(np.unique(seen)) > _FEW_VALUES)
        if not typos:
            return True
    if not everywhere:
        return False
    probe = values.present(strings.take(np.arange(0, len(strings), len(strings) // 500 + 1))).drop_null()
    answers = pc.all(pc.match_substring_regex(probe, "(?i)^(yes|no)$")).as_py()
    digits = pc.all(pc.match_substring_regex(probe, r"^\d{4,}$")).as_py()
    return bool(answers or (digits and pc.any(pc.starts_with(probe, "0")).as_py()))


def _counts_rows(name: str, pieces: list[np.ndarray]) -> bool:
    """Whether a column holds whole numbers that name rows: it is called so, or it counts them, in order or shuffled."""
    seen = max(pieces, key=len)
    if len(seen) < ENOUGH_ROWS or np.any(seen != np.rint(seen)):
        return False
    distinct = len(np.unique(seen))
    if _ID_NAME.search(name) and distinct > 0.9 * len(seen):
        return True
    if distinct < len(seen):
        return False
    in_order = abs(np.corrcoef(seen - seen[0], np.arange(len(seen)))[0, 1]) > 0.999
    # Measurements that were spread this thinly would have repeated a value by chance.
    return bool(in_order or len(seen) ** 2 > 18 * (np.ptp(seen) + 1) or np.ptp(seen) + 1 == len(seen))


def _category(name: str, parts: list[pa.Array], chosen: bool) -> Verdict:
    counts = _in_one_case([_word_counts(part) for part in parts])
    rows, sampled = counts.total(), sum(map(len, parts))
    if not chosen and sampled >= ENOUGH_ROWS:
        if len(counts) == 1 and rows == sampled:
            return CONSTANT
        prose = sum(word.count(" ") for word in counts) >= 3 * len(counts)
        if len(counts) > max(ENOUGH_ROWS - 1, 0.6 * rows):
            return "it is free text" if prose else ID_LIKE
    usual = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_CATEGORIES]
    return Category(name, sorted(usual))


def _word_counts(part: pa.Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    tally = values.present(values.text(part)).drop_null().value_counts()
    for word, count in zip(tally.field("values").to_pylist(), tally.field("counts").to_pylist(), strict=True):
        counts[values.canonical(word)] += count
    return counts


def _in_one_case(samples: list[Counter[str]]) -> Counter[str]:
    """Join the words that differ only in case, unless one input tells short codes such as Aa and aa apart that way."""
    codes = ([word.casefold() for word in sample if len(word) <= 2] for sample in samples)
    if any(len(set(folded)) < len(folded) for folded in codes):
        return sum(samples, Counter())
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for sample in samples:
        for word, count in sample.most_common():
            counts[spellings.setdefault(word.casefold(), word)] += count
    return counts


def _date(name: str, parts: list[pa.Array], chosen: bool) -> Verdict:
    written = [values.present(part) for part in parts if values.is_text(part.type)]
    allowed = [orders for part in written if (orders := dates.possible_orders(part))]
    orders = set.intersection(*allowed) if allowed else set()
    if allowed and len(orders) != 1:
        example = next(part for part in written if dates.possible_orders(part)).drop_null()[0].as_py()
        raise InputError(
            f"the column {name!r} holds dates such as {example[:40]!r}, which may have the day or the month first; "
            "give --date-order dmy or mdy, write them as 2024-01-31, or --ignore the column"
        )
    order = min(orders, default=None)
    seconds = np.concatenate([dates.seconds(part, order) for part in parts])
    return Date(name, order, dates.telling_parts(seconds[np.isfinite(seconds)].astype(np.int64)))


def _vector(name: str, parts: list[pa.Array]) -> Verdict:
    lists = [number_lists(part) for part in parts]
    lengths = np.concatenate([lengths for lengths, _ in lists]).clip(0)
    numbers = np.concatenate([numbers for _, numbers in lists])
    if not len(numbers):
        return "it is empty"
    if np.isinf(numbers).mean() > 0.1:
        return "it holds lists of other things than numbers"
    width = int(np.bincount(lengths[lengths > 0]).argmax())
    if np.mean(lengths[lengths > 0] == width) < 0.9:
        return "its lists differ in length"
    if width > MAX_COLUMNS:
        raise InputError(f"the column {name!r} holds lists of {width:,} numbers, and the limit is {MAX_COLUMNS:,}")
    return Vector(name, width)
