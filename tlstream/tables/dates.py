"""Read dates and times, typed or written, as seconds on the writer's own clock."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values

DAY = 86_400
YEAR = 365.2425 * DAY
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

ORDER_KEY = b"tlstream.date_order"
"""In a sample's metadata, the order that the user gave for its dates."""

_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_WEEKDAYS = pa.array([day.lower() for day in WEEKDAYS])
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?\pZ?(?P<half>[ap]m)?"
    r"(?: ?(?:z|utc|gmt))?(?: ?[-+]\d\d(?::?\d\d)?)?"
)
_TIME = rf"(?:(?:t|,? +){_CLOCK})?$"
_NAMED = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?P<name>[a-z]{3})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = (
    rf"^(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",
    rf"^(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_TIME}",
    rf"{_NAMED}(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ]{_MONTH}[- ]{_YEAR}{_TIME}",
    rf"{_NAMED}{_MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}{_TIME}",
    rf"^(?:(?P<weekday>[a-z]{{3}}) )?{_CLOCK}$",
)
_TWO_WAY = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)($|[ ,T].*)"
_CENTURY_PIVOT = 69
_SPREADSHEET_1970 = 25_569


PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
    "hour": lambda seconds: seconds % DAY / 3600,
    "night": lambda seconds: np.cos(2 * np.pi / DAY * (seconds % DAY)),
    "day of year": lambda seconds: _day_of_year(seconds // DAY),
    "season": lambda seconds: np.cos(2 * np.pi / YEAR * seconds),
    "year": lambda seconds: 1970 + seconds / YEAR,
    "time": lambda seconds: seconds,
}
"""What whole seconds since 1970 give. Monday is 0. The two cosines join the ends of the day and of the year."""


def _day_of_year(days: np.ndarray) -> np.ndarray:
    dated = days.astype("M8[D]")
    return (dated - dated.astype("M8[Y]")).astype(np.int64) + 1


def telling_parts(seconds: np.ndarray) -> list[str]:
    span = np.ptp(seconds) if len(seconds) else 0
    parts = ["weekday"] * (len(np.unique(PARTS["weekday"](seconds))) > 1)
    parts += ["hour", "night"] * (len(np.unique(seconds % DAY)) > 1)
    return parts + ["day of year", "season"] * int(span > 0.75 * YEAR) + ["year"] * int(span > 12 * YEAR) + ["time"]


def on_weekday(weekday: np.ndarray | int) -> np.ndarray:
    """Midnight on some day that is this weekday."""
    return (np.asarray(weekday) + 4) * DAY


def written(seconds: np.ndarray, form: str | None = None) -> pa.Array:
    """Seconds since 1970 as text, by default in ISO form, without the time if all are at midnight."""
    gaps = np.isnan(seconds)
    whole = np.rint(np.nan_to_num(seconds)).astype(np.int64)
    form = form or ("%Y-%m-%d %H:%M:%S" if (whole % DAY).any() else "%Y-%m-%d")
    return pc.strftime(pa.array(whole, pa.timestamp("s"), mask=gaps), form)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    return f"{'-' * int(seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").rstrip(".")


def durations(column: values.Column) -> np.ndarray:
    numbers = values.numbers(column)
    clocks = seconds(column) % DAY if np.isinf(numbers).any() else numbers
    return np.where(np.isinf(numbers) & np.isfinite(clocks), clocks, numbers)


def is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)


def possible_orders(strings: pa.Array) -> set[str]:
    """Which of "dmy" and "mdy" the dates written like 01/02/2024 allow. Empty if there are no such dates.

    >>> possible_orders(pa.array(["01/02/2024", "13/02/2024"]))
    {'dmy'}
    """
    written = strings.filter(pc.match_substring_regex(strings, _TWO_WAY))
    written = written.filter(pc.invert(pc.match_substring_regex(written, r"^\d+\.\d+\.\d{4}")))  # Always day first.
    if not len(written):
        return set()
    first, second = (values.floats(pc.replace_substring_regex(written, _TWO_WAY, part)) for part in (r"\1", r"\2"))
    misfits = {"dmy": np.count_nonzero(second > 12), "mdy": np.count_nonzero(first > 12)}
    return {order for order, count in misfits.items() if count == min(misfits.values())}


def in_order(strings: pa.Array, order: str) -> pa.Array:
    """Rewrite dates like 01/02/2024 with the year first, where they can be read only one way."""
    day, month = (r"\1", r"\2") if order == "dmy" else (r"\2", r"\1")
    rewritten = pc.replace_substring_regex(strings, _TWO_WAY.replace(r"|\d\d)", ")"), rf"\3-{month}-{day}\4")
    for century, years in (("19", r"69|[7-9]\d"), ("20", r"\d\d")):
        short = _TWO_WAY.replace(r"\d{4}|\d\d", years)
        rewritten = pc.replace_substring_regex(rewritten, short, rf"{century}\3-{month}-{day}\4")
    return rewritten


def seconds(column: values.Column, order: str | None = None) -> np.ndarray:
    """Whole seconds since 1970: NaN where the value is missing and infinity where it is no date."""
    array = values.plain(column)
    if values.is_number(array.type):
        return _from_count(values.floats(array))
    if is_moment(array.type):
        return _from_typed(array)
    strings = values.text(array)
    try:
        return _from_typed(pc.ascii_rtrim(strings, "Z").cast(pa.timestamp("ns")))
    except pa.ArrowInvalid:
        distinct = values.present(strings).dictionary_encode()
    written = in_order(distinct.dictionary, order) if order else distinct.dictionary
    return np.append(_from_text(pc.ascii_lower(written)), np.nan)[values.codes(distinct)]


def _from_typed(array: pa.Array) -> np.ndarray:
    try:
        if pa.types.is_time(array.type):
            return values.floats(array.cast(pa.time64("ns")).cast(pa.int64())) // 1e9
        local = pc.local_timestamp(array) if getattr(array.type, "tz", None) else array
        local = local if pa.types.is_timestamp(local.type) else local.cast(pa.timestamp("ms"), safe=False)
    except pa.ArrowInvalid:  # A time zone that does not exist.
        return np.where(values.mask(array.is_valid()), np.inf, np.nan)
    ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[local.type.unit]
    found = (local.cast(pa.int64()).fill_null(0).to_numpy() // ticks).astype(float)
    found[np.abs(found) > 8000 * YEAR] = np.inf
    return np.where(values.mask(array.is_valid()), found, np.nan) if array.null_count else found


def _from_count(counts: np.ndarray) -> np.ndarray:
    """Dates as numbers: Unix time in seconds or a finer unit, a spreadsheet's days, or digits such as 20240131."""
    moments = np.full(len(counts), np.nan)
    for unit in (1, 1e3, 1e6, 1e9):
        rows = (counts >= 1e8 * unit) & (counts < 5e9 * unit)
        moments[rows] = counts[rows] // unit
    rows = (counts >= _SPREADSHEET_1970) & (counts < 80_000)
    moments[rows] = np.rint((counts[rows] - _SPREADSHEET_1970) * DAY)
    moments[np.isnan(moments) & ~np.isnan(counts)] = np.inf
    if (rows := (counts >= 19000101) & (counts < 22000101)).any():
        digits = values.text(pa.array(counts[rows]))
        moments[rows] = _from_text(pc.replace_substring_regex(digits, r"^(\d{4})(\d\d)", r"\1-\2-"))
    return moments


def _from_text(strings: pa.Array) -> np.ndarray:
    moments = np.full(len(strings), np.inf)
    rows = np.arange(len(strings))
    for form in _FORMS:
        parts = pc.extract_regex(strings, form)
        if (found := values.mask(parts.is_valid())).any():
            moments[rows[found]] = _from_parts(parts.drop_null())
            strings, rows = strings.filter(~found), rows[~found]
    if len(rows):
        moments[rows] = _from_count(values.numbers(strings))
    return moments


def _from_parts(parts: pa.StructArray) -> np.ndarray:
    part = dict(zip(parts.type.names, parts.flatten(), strict=True))
    hour = np.nan_to_num(values.numbers(part["hour"]))
    valid = hour < 24
    half = values.floats(pc.index_in(part["half"], pa.array(["am", "pm"])))
    hour = np.where(np.isnan(half), hour, hour % 12 + 12 * half)
    if "weekday" in part:
        midnight = on_weekday(np.nan_to_num(values.floats(pc.index_in(part["weekday"], _WEEKDAYS))))
    else:
        year, day = (values.floats(part[name]).astype(int) for name in ("year", "day"))
        year = np.where(year < 100, year + np.where(year < _CENTURY_PIVOT, 2000, 1900), year)
        month = (
            values.floats(pc.index_in(part["name"], _MONTHS)) + 1 if "name" in part else values.floats(part["month"])
        )
        months = ((year - 1970) * 12 + np.nan_to_num(month).astype(int) - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1)
        valid &= (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
        midnight = days.astype(int) * DAY
    minute, second = (np.nan_to_num(values.numbers(part[name])) for name in ("minute", "second"))
    return np.where(valid, midnight + 3600 * hour + 60 * minute + second, np.inf)
