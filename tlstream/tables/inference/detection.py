"""Decide what kind of column this is, unless the user has said so."""

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.encoders import dates, durations
from tlstream.tables.encoders.lists import Vector, number_lists
from tlstream.tables.inference import amounts, categories, times
from tlstream.tables.inference.readings import Column, Reading, Verdict
from tlstream.tables.left_out import EMPTY, ID_LIKE
from tlstream.tables.limits import MAX_COLUMNS

MOST = 0.9
"""The share of a column's values that must be lists, dates or durations for it to be a column of those."""


def detect(column: Column, kind: str | None) -> Verdict:
    """`kind` is the one of `roles.TYPES` that the user gave, or that a dictionary type declares."""
    types = [part.type for part in column.parts if part.null_count < len(part)]
    if any(map(values.is_list, types)) and kind != "category":
        return _vector(column)
    if any(map(pa.types.is_nested, types)) and kind != "category":
        return "it holds maps or unions"
    if kind:
        return _as_declared(column, kind)
    if any(map(dates.is_date, types)):
        return times.date(column)
    if any(map(durations.is_duration, types)):
        return times.duration(column)
    if np.isnan(column.numbers).all():
        return Reading(number=True) if column.chosen else EMPTY
    if (
        np.isinf(column.numbers).any()
        and not all(map(values.is_number, types))
        and (verdict := _detect_text_format(column))
    ):
        return verdict
    if (verdict := amounts.number(column)) is not None:
        return verdict
    verdict = categories.category(column)
    return (amounts.why_unread(column) or verdict) if verdict == ID_LIKE else verdict


def _detect_text_format(column: Column) -> Verdict | None:
    """Text that spells something else than bare numbers or words."""
    if column.share(r"^\[") > MOST and isinstance(vector := _vector(column), Reading):
        return vector
    if not column.share(r"\d"):
        return None
    if measured := amounts.measured(column):
        return measured
    if times.share_of_durations(column) > MOST:
        return times.duration(column)
    return times.date(column) if times.share_of_dates(column) > MOST else None


def _as_declared(column: Column, kind: str) -> Verdict:
    if kind == "category":
        return categories.category(column)
    if kind == "number":
        unit = amounts.unit_of(column) if np.isinf(column.numbers).any() else ""
        bare = column.without_unit(unit) if unit else column
        parsed = bare.numbers
        verdict: Verdict = Reading(None, True, amounts.is_binary(parsed), unit, bare.needs_leniency(parsed))
    else:
        verdict = times.date(column) if kind == "date" else times.duration(column)
        parsed = times.parsed(column, verdict.other) if isinstance(verdict, Reading) else np.empty(0)
    if np.isinf(parsed).sum() > np.isfinite(parsed).sum():
        example = column.strings.filter(np.isinf(parsed))[0].as_py() or ""
        raise InputError(
            f"most of the column {column.name!r} cannot be read as a {kind}, such as {example[:40]!r}; "
            "any column can be a category (--type)"
        )
    return verdict


def _vector(column: Column) -> Verdict:
    lists = [number_lists(part) for part in column.parts]
    lengths = np.concatenate([lengths for lengths, _ in lists]).clip(0)
    numbers = np.concatenate([numbers for _, numbers in lists])
    if not len(numbers):
        return EMPTY
    if np.isinf(numbers).mean() > 1 - MOST:
        return "it holds lists of other things than numbers"
    width = int(np.bincount(lengths[lengths > 0]).argmax())
    if np.mean(lengths[lengths > 0] == width) < MOST:
        return "its lists differ in length"
    if width > MAX_COLUMNS:
        raise InputError(f"the column {column.name!r} holds lists of {width:,} numbers; the limit is {MAX_COLUMNS:,}")
    return Reading(
        Vector(column.name, width), lenient=column.keeps_rows and bool(np.any(lengths[lengths > 0] != width))
    )
