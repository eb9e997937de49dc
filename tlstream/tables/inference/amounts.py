"""Columns of numbers, and the codes, dates and row numbers that are written like them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values
from tlstream.tables.encoders import dates
from tlstream.tables.inference import categories, times
from tlstream.tables.inference.order import label_follows, label_varies_with
from tlstream.tables.inference.readings import (
    ENOUGH_ROWS,
    FEW_VALUES,
    RARE,
    Column,
    Reading,
    Verdict,
)
from tlstream.tables.left_out import CONSTANT, ID_LIKE, ROW_INDEX
from tlstream.tables.limits import MAX_MAGNITUDE
from tlstream.tables.names import listed

_NAMELESS = re.compile(r"unnamed 1|Unnamed: 0(\.\d+)*|")
_CODE_WORDS = "id code zip zipcode postcode key sku"
_DATE_WORDS = "date datetime timestamp"
_TIME_WORDS = "time epoch ts at created updated"
_EARLIEST_UNIX_TIME = 6e8
"""1989. Beside a word as weak as "time", anything smaller is a length of time."""

_RECENT = (35 * dates.YEAR, 65 * dates.YEAR)
"""From 2005 to 2035."""

_LEAST_COUNT = 38_000
"""2004 in a spreadsheet's days, which are the coarsest count."""

_WITH_UNIT = r"^(?P<front>[\pL\p{Sc}]{1,3}\pZ?)?[-+]?[\d.,]*\d\pZ?(?P<unit>[\pL°][\pL°/²³]*)?$"
_MOST_UNITS = 3
"""With more different endings, the letters are parts of codes and not units."""

_IN_ORDER = 0.999
"""The correlation with the position from which numbers count rows, even with some rows filtered out."""

_CHANCE_REPEATS = 9
"""Amounts that should have repeated this often by chance, and never did, are handed out one to a row."""


def number(column: Column) -> Verdict | None:
    """None if the column is words or codes only."""
    numbers = column.numbers
    seen = numbers[np.abs(numbers) <= MAX_MAGNITUDE]
    if _is_broken_somewhere(column):
        return Reading(number=True, lenient=column.keeps_rows)
    if _mostly_words(numbers):
        return None
    if column.is_text and column.share("(?i)^(yes|no)$") == 1:
        return None
    plain = Reading(number=True, binary=is_binary(seen), lenient=column.needs_leniency(numbers))
    if column.may_be_left_out and np.ptp(seen) == 0 and not (plain.lenient or np.isnan(numbers).any()):
        return CONSTANT
    if plain.binary and not plain.lenient:
        return plain
    whole = bool(np.all(seen == np.rint(seen)))
    if whole and _are_days(seen):
        return times.date(column)
    if whole and column.is_text and column.share(r"^\d{4,}$") == 1 and column.share("^0"):
        return _padded(column, plain)
    counts_rows = whole and column.may_be_left_out and _counts_rows(column)
    if _may_be_time(column, seen):
        # New rows always lie beyond the old ones in time, so the bare number must earn its place.
        useful = not counts_rows and label_varies_with(numbers, column.responses)
        return _with_date(column, plain) if useful else replace(plain, other=times.date(column).other, number=False)
    if whole and column.may_be_left_out and _NAMELESS.fullmatch(column.name) and np.ptp(seen) >= ENOUGH_ROWS - 1:
        return ROW_INDEX
    if counts_rows:
        return ID_LIKE
    if _are_recent_dates(seen):
        return _with_date(column, plain)
    return _with_codes(column, plain) if whole or (plain.lenient and len(np.unique(seen)) <= FEW_VALUES) else plain


def _with_date(column: Column, plain: Reading) -> Reading:
    """A later file may spell these dates out. That is a gap in the number, and must not cost the row."""
    return replace(plain, other=times.date(column).other, lenient=True)


def _mostly_words(numbers: np.ndarray) -> bool:
    written = numbers[~np.isnan(numbers)]
    return bool(len(written) and np.mean(np.abs(written) > MAX_MAGNITUDE) >= 0.5)


def _is_broken_somewhere(column: Column) -> bool:
    """Whether an input has mostly no numbers where its type, or another input's fractions, show that numbers belong.

    Its rows must be rejected, or a broken export would turn the column into categories for the life of the store.
    """
    inputs = list(zip(column.parts, column.pieces, strict=True))
    broken = [part for part, piece in inputs if _mostly_words(piece)]
    sound = [piece[np.isfinite(piece)] for _, piece in inputs if not _mostly_words(piece)]
    typed = any(values.is_number(part.type) for part in broken)
    return bool(broken) and (typed or any(np.any(piece != np.rint(piece)) for piece in sound))


def is_binary(numbers: np.ndarray) -> bool:
    return bool(np.all((numbers == 0) | (numbers == 1) | ~np.isfinite(numbers)))


def _with_codes(column: Column, plain: Reading) -> Reading:
    """Whole numbers may be codes too. Declared text is codes first, and numbers only if the label keeps their order."""
    follows = label_follows(column.numbers, column.responses)
    declared, words = column.typed and column.is_text, plain.lenient and _repeats_a_word(column)
    if not (declared or words or follows in ("codes", "both") or column.named(_CODE_WORDS)):
        return plain
    if isinstance(codes := categories.category(replace(column, chosen=False)), str):
        return plain
    orderless = column.is_text and (follows == "codes" or (declared and follows is None))
    return codes if orderless else replace(plain, other=codes.other, lenient=True)


def _repeats_a_word(column: Column) -> bool:
    strays = column.strings.filter(np.isinf(column.numbers))
    return len(strays.unique()) < len(strays)


def _padded(column: Column, plain: Reading) -> Verdict:
    """Digits with leading zeros are codes, unless the label keeps their order, as it may for a time such as 0930."""
    codes = categories.category(column)
    if label_follows(column.numbers, column.responses) != "order":
        return codes
    return plain if isinstance(codes, str) else replace(plain, other=codes.other, lenient=True)


def _are_days(seen: np.ndarray) -> bool:
    """Of amounts near 20,240,000, one in 27 spells a date."""
    if not dates.run_together(seen[:1]).all() or dates.run_together(seen).mean() < 1 - RARE:
        return False
    return bool(np.isfinite(dates.seconds(pa.array(seen))).mean() >= 1 - RARE)


def _may_be_time(column: Column, seen: np.ndarray) -> bool:
    """Whether a column is named like a date, and its numbers lie where Unix times or a spreadsheet's days do."""
    ends = np.array([seen.min(), seen.max()])
    if not (column.named(_DATE_WORDS) or (ends[0] > _EARLIEST_UNIX_TIME and column.named(_TIME_WORDS))):
        return False
    return bool(np.isfinite(dates.seconds(pa.array(ends))).all() and ends[1] < 10 * ends[0])


def _are_recent_dates(seen: np.ndarray) -> bool:
    """Whether many different numbers are all recent dates, by any count of time."""
    ends = dates.seconds(pa.array([seen.min(), seen.max()])) if seen.min() > _LEAST_COUNT else (0, 0)
    recent = _RECENT[0] < ends[0] and ends[0] + dates.DAY < ends[1] < _RECENT[1] and seen.max() < 2 * seen.min()
    return bool(recent and not dates.run_together(seen[:1]).any() and len(np.unique(seen)) > FEW_VALUES)


def _counts_rows(column: Column) -> bool:
    """Whether whole numbers count the rows of the largest input, in order or shuffled."""
    seen = max((piece[np.abs(piece) <= MAX_MAGNITUDE] for piece in column.pieces), key=len)
    if len(seen) < ENOUGH_ROWS or len(np.unique(seen)) < len(seen):
        return False
    in_order, room = abs(np.corrcoef(seen - seen[0], np.arange(len(seen)))[0, 1]) > _IN_ORDER, np.ptp(seen) + 1
    return bool(in_order or room == len(seen) or len(seen) ** 2 / (2 * room) > _CHANCE_REPEATS)


def _units(column: Column) -> tuple[set[str], set[str]]:
    """What stands before and after the numbers of values such as "1.5 kg". Both are empty for any other column."""
    found = pc.extract_regex(column.probe, _WITH_UNIT).drop_null()
    if len(found) < (1 - RARE) * len(column.probe):
        return set(), set()
    front, back = ({word.strip().lower() for word in part.unique().to_pylist()} for part in found.flatten())
    return front, back


def unit_of(column: Column) -> str:
    """The one unit that the column's numbers are typed with, or `values.SCALED` for 950, 1.2K and 3M, or ""."""
    front, back = _units(column)
    if front != {""}:
        return ""
    if len(back) > 1 and back <= {"", *values.SCALES} and back != {"", "m"}:
        return values.SCALED
    return max(back) if len(back - {""}) == 1 else ""


def measured(column: Column) -> Reading | None:
    """Numbers with a unit, if they take too many values to be categories."""
    if len(column.probe.unique()) <= FEW_VALUES or not (unit := unit_of(column)):
        return None
    # Commas are settled when a file is read, and only in columns of bare numbers. 12B is a flat or a seat.
    if column.share(",") or (column.share(r"^\d+[A-Z]?$") == 1 and unit != "k" and not column.share("K$")):
        return None
    bare = column.without_unit(unit)
    return Reading(number=True, unit=unit, lenient=bare.needs_leniency(bare.numbers))


def why_unread(column: Column) -> str | None:
    """For amounts that cannot be read, a truer reason than that they are all different."""
    front, back = _units(column)
    units = sorted(back - {""} | (front - {""} if column.share("[.,]") else set()))
    if 1 <= len(units) <= _MOST_UNITS:
        return f"its numbers are written with units ({listed(units)}); write them bare, in one unit"
    return None
