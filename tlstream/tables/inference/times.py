"""Columns of dates and of durations."""

import numpy as np

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.encoders import dates, durations
from tlstream.tables.encoders.columns import Date, Duration, Encoder
from tlstream.tables.inference.order import has_trend
from tlstream.tables.inference.readings import FEW_VALUES, RARE, Column, Reading, Verdict
from tlstream.tables.left_out import CONSTANT

SEASONAL_SPAN = dates.YEAR / 3
"""Over a shorter time, the day of the year would only tell old rows from new ones."""

AGE_SPAN = 12 * dates.YEAR
"""Dates spread over more are those of births or buildings, and not of the rows, so their year is worth learning."""

TREND_SPAN = 3 * dates.YEAR
"""Over more, the year is learned if the label's mean goes by it."""

_VERSION = r"^(?:\d\.\d+|\d+\.\d)\.\d\d?$"
_DOUBTFUL = r"^(?:\d\d?[-.]\d\d?[-.]\d\d|\d{4}[-./]\d\d?)$"
"""Also how sizes, sort codes and school years are written."""


def share_of_dates(column: Column) -> float:
    """A version such as 3.1.12 is no date, nor are a few values that lack a full year or a day."""
    if column.share(_VERSION) or (column.share(_DOUBTFUL) == 1 and _repeats_few_values(column)):
        return 0.0
    readable = np.logical_or(*(np.isfinite(dates.seconds(column.probe, order)) for order in ("dmy", "mdy")))
    spelled = np.mean(readable & np.isinf(values.numbers(column.probe)))
    # Among dates that are spelled out, bare numbers are the same dates as a spreadsheet saved them.
    return min(column.share(r"\d"), float(np.mean(readable))) if spelled > RARE else 0.0


def _repeats_few_values(column: Column) -> bool:
    return len(column.probe.unique()) <= min(FEW_VALUES, len(column.probe) / 2)


def share_of_durations(column: Column) -> float:
    """A few values such as 5m and 10m may be anything, so they stay categories."""
    if not column.share(":") and _repeats_few_values(column):
        return 0.0
    seconds = durations.seconds(column.probe, durations.counts_minutes_first(column.probe))
    return float(np.mean(np.isfinite(seconds) & np.isinf(values.numbers(column.probe))))


def date(column: Column) -> Reading:
    written = [values.present(part) for part in column.parts if values.is_text(part.type)]
    allowed = [orders for part in written if (orders := dates.possible_orders(part))]
    orders = set.intersection(*allowed) if allowed else set()
    if allowed and len(orders) != 1:
        example = next(part for part in written if dates.possible_orders(part)).drop_null()[0].as_py()
        raise InputError(
            f"the column {column.name!r} holds dates such as {example[:40]!r}, which may have the day or the month "
            "first; give --date-order dmy or mdy, write them as 2024-01-31, or make it a category with --type"
        )
    encoder = Date(column.name, min(orders, default=None), [])
    seconds = parsed(column, encoder)
    encoder.parts = _informative_parts(column, seconds)
    return Reading(encoder, lenient=column.needs_leniency(seconds))


def _informative_parts(column: Column, every: np.ndarray) -> list[str]:
    seconds = every[np.isfinite(every)].astype(np.int64)
    span = np.ptp(seconds) if len(seconds) else 0
    parts = ["weekday"] if len(np.unique(dates.PARTS["weekday"](seconds))) > 1 else []
    parts += ["hour", "night"] if len(np.unique(seconds % dates.DAY)) > 1 else []
    parts += ["day of year", "season"] if span > SEASONAL_SPAN else []
    parts += ["year"] if span > AGE_SPAN or (span > TREND_SPAN and has_trend(every, column.responses)) else []
    return [*(parts or ["weekday"] * column.chosen), "time"]


def duration(column: Column) -> Verdict:
    written = (values.present(part) for part in column.parts if values.is_text(part.type))
    encoder = Duration(column.name, any(map(durations.counts_minutes_first, written)))
    seconds = parsed(column, encoder)
    if column.may_be_left_out and np.all(seconds == seconds[0]):
        return CONSTANT
    return Reading(encoder, lenient=column.needs_leniency(seconds))


def parsed(column: Column, encoder: Encoder | None) -> np.ndarray:
    """The column in seconds."""
    assert isinstance(encoder, Date | Duration)
    return np.concatenate([np.empty(0), *map(encoder.parse, column.parts)])
