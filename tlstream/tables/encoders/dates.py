"""Read dates, typed or written, as seconds since 1970 on the writer's own clock. Arrow's `strptime` parses them."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values
from tlstream.tables.encoders import durations

DAY = 86_400
YEAR = 365.2425 * DAY

ORDER_KEY = b"tlstream.date_order"
"""In a sample's metadata, the order that the user gave for its dates."""

PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
    "hour": lambda seconds: seconds % DAY / 3600,
    "night": lambda seconds: np.cos(2 * np.pi / DAY * (seconds % DAY)),
    "morning": lambda seconds: np.sin(2 * np.pi / DAY * (seconds % DAY)),
    "day of year": lambda seconds: _day_of_year(seconds // DAY),
    "season": lambda seconds: np.cos(2 * np.pi / YEAR * seconds),
    "year": lambda seconds: 1970 + seconds / YEAR,
    "time": lambda seconds: seconds,
}
"""What whole seconds since 1970 give. Monday is 0. The two cosines join the ends of the day and of the year."""

_FORMATS = ("%Y/%m/%d", "%d/%b/%Y", "%b/%d/%Y", "%Y/%b/%d", "%d/%b/%y", "%b/%d/%y", "%Y/%m", "%b/%Y")
"""For a day without its clock, once `_TIDYING` has been applied. A space in a format would also match nothing."""

_USUAL_FORMATS = {
    order: [day + clock for clock in (" %H:%M:%S", " %H:%M", "")]
    for order, day in {"mdy": "%m/%d/%Y", "dmy": "%d/%m/%Y", None: "%d.%m.%Y"}.items()
}
"""After ISO's, the commonest spellings. They need no tidying, which takes ten times as long as parsing does."""

_TIDYING = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})$", r"\3 \2 \1"),  # With dots, the day comes first.
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"([a-z]{3})[a-z]*", r" \1 "),
    (r"[-/.,:\pZ年月日]+", "/"),
    (r"^/|/$", ""),
    (r"^(?:[03-9]\d|1[0-8]|2[1-9])\d\d/\d\d?$", ""),  # 6014-12 is a code, and no month.
)
_WEEKDAYS = pa.array(["mon", "tue", "wed", "thu", "fri", "sat", "sun"])
_AROUND_CLOCK = (
    rf"^(?P<before>.*?)(?:^|t|,?\pZ+(?:at )?|[:_])(?P<clock>{durations.CLOCK}){durations.ZONE}(?P<after> \d{{4}})?$"
)
_RUN_TOGETHER = r"^(\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)?(?:\.\d+)?z?$"
_TWO_WAY = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)($|[ ,T].*)"
_UTC_MARK, _TO_TIMES = pc.TrimOptions("Z"), pc.CastOptions.safe(pa.timestamp("ns"))
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_LATEST = 80_000
"""A spreadsheet's day numbers for 1970 and 2119."""
_UNIX_SECONDS = (1e8, 5e9)
"""From 1973 to 2128: narrow enough that seconds, milliseconds and finer units never overlap."""
_EARLIEST, LATEST = -970 * YEAR, 8030 * YEAR
"""The years 1000 and 10000. `%Y` would also take the 23 of 23-01-31."""


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def seconds(column: values.Column, order: str | None = None) -> np.ndarray:
    """Whole seconds since 1970: NaN where the value is missing and infinity where it is no date.

    >>> written(seconds(pa.array(["2024-02-29T23:10:00+09:00", "Fri, 1 Mar 2024 2:05 PM"]))).to_pylist()
    ['2024-02-29 23:10:00', '2024-03-01 14:05:00']
    >>> seconds(pa.array(["2023-02-29", None])).tolist()
    [inf, nan]
    """
    array = values.plain(column)
    if values.is_number(array.type):
        return _from_count(values.floats(array))
    if is_date(array.type):
        return _from_typed(array)
    strings = values.text(array)
    try:
        return _from_typed(pc.call_function("cast", [pc.call_function("ascii_rtrim", [strings], _UTC_MARK)], _TO_TIMES))
    except pa.ArrowInvalid:
        found = _parsed(strings, _USUAL_FORMATS[order])
    if (rest := np.isinf(found)).any():
        found[rest] = values.by_distinct(values.present(strings.filter(rest)), lambda own: _from_text(own, order))
    return found


def _parsed(strings: pa.Array, formats: Sequence[str]) -> np.ndarray:
    """By the first of the formats that fits, or infinity."""
    found = np.full(len(strings), np.inf)
    for form in formats:
        parsed = values.floats(pc.strptime(strings, form, "s", error_is_null=True).cast(pa.int64()))
        found = np.where(np.isinf(found) & (parsed >= _EARLIEST), parsed, found)
        if np.isfinite(found).all():
            break
    return found


def _from_typed(array: pa.Array) -> np.ndarray:
    try:
        local = pc.local_timestamp(array) if getattr(array.type, "tz", None) else array
    except pa.ArrowInvalid:  # A time zone that does not exist.
        return np.where(values.mask(array.is_valid()), np.inf, np.nan)
    local = local if pa.types.is_timestamp(local.type) else local.cast(pa.timestamp("ms"), safe=False)
    ticks = local.view(pa.int64())
    ticks = ticks.fill_null(0) if ticks.null_count else ticks
    found = (ticks.to_numpy() // values.TICKS[local.type.unit]).astype(float)
    found[np.abs(found) > LATEST] = np.inf
    return np.where(values.mask(array.is_valid()), found, np.nan) if array.null_count else found


def _from_count(counts: np.ndarray) -> np.ndarray:
    """Dates as numbers: Unix time in seconds or a finer unit, a spreadsheet's days, or digits such as 20240131."""
    found = np.where(np.isnan(counts), np.nan, np.inf)
    for ticks in values.TICKS.values():
        rows = (counts >= _UNIX_SECONDS[0] * ticks) & (counts < _UNIX_SECONDS[1] * ticks)
        found[rows] = counts[rows] // ticks
    rows = (counts >= _SPREADSHEET_1970) & (counts < _SPREADSHEET_LATEST)
    found[rows] = np.rint((counts[rows] - _SPREADSHEET_1970) * DAY)
    if (rows := run_together(counts)).any():
        found[rows] = np.fmin(values.by_distinct(values.text(pa.array(counts[rows])), _from_words), np.inf)
    return found


def run_together(counts: np.ndarray) -> np.ndarray:
    """Which numbers lie where 20240131, 202401311530 and 20240131153000 do."""
    return np.logical_or.reduce([(counts >= 19e6 * scale) & (counts < 21e6 * scale) for scale in (1, 1e4, 1e6)])


def _from_text(strings: pa.Array, order: str | None) -> np.ndarray:
    found = _from_words(strings, order)
    if (rest := np.isinf(found)).any():
        found[rest] = _from_count(values.numbers(strings.filter(rest)))
    return found


def _from_words(strings: pa.Array, order: str | None = None) -> np.ndarray:
    """The day and the clock are parsed apart, since each takes far fewer values than the two together."""
    strings = pc.replace_substring_regex(pc.ascii_lower(strings), _RUN_TOGETHER, r"\1 \2:\3:\4")
    strings = pc.ascii_rtrim(strings, ":")
    parts = pc.extract_regex(strings, _AROUND_CLOCK)
    before, clock, after = parts.flatten()
    day = pc.coalesce(pc.binary_join_element_wise(before, after, ""), strings)
    midnight = values.by_distinct(day, lambda distinct: _midnights(distinct, order))
    return midnight + np.floor(np.nan_to_num(values.by_distinct(clock, durations.time_of_day), posinf=np.inf))


def _midnights(days: pa.Array, order: str | None) -> np.ndarray:
    # A clock alone, or after a weekday, stands on a made-up day.
    weekday = values.floats(pc.index_in(pc.if_else(pc.equal(days, ""), "mon", days), _WEEKDAYS))
    days = in_order(days, order) if order else days
    for pattern, replacement in _TIDYING:
        days = pc.replace_substring_regex(days, pattern, replacement)
    return np.where(np.isnan(weekday), _parsed(days, _FORMATS), on_weekday(weekday))


def possible_orders(strings: pa.Array) -> set[str]:
    """Which of "dmy" and "mdy" the dates written like 01/02/2024 allow. Empty if there are no such dates.

    >>> possible_orders(pa.array(["01/02/2024", "13/02/2024"]))
    {'dmy'}
    """
    written = strings.filter(pc.match_substring_regex(strings, _TWO_WAY))
    written = written.filter(pc.invert(pc.match_substring_regex(written, r"^\d+\.\d+\.\d{4}")))
    if not len(written):
        return set()
    first, second = map(values.floats, pc.extract_regex(written, r"^(?P<first>\d+).(?P<second>\d+)").flatten())
    misfits = {"dmy": np.count_nonzero(second > 12), "mdy": np.count_nonzero(first > 12)}
    return {order for order, count in misfits.items() if count == min(misfits.values())}


def in_order(strings: pa.Array, order: str) -> pa.Array:
    """Rewrite dates like 01/02/2024 with the year first, where they can be read only one way."""
    day, month = (r"\1", r"\2") if order == "dmy" else (r"\2", r"\1")
    for century, years in (("", r"\d{4}"), ("19", r"69|[7-9]\d"), ("20", r"\d\d")):
        pattern = _TWO_WAY.replace(r"\d{4}|\d\d", years)
        strings = pc.replace_substring_regex(strings, pattern, rf"{century}\3-{month}-{day}\4")
    return strings


def _day_of_year(days: np.ndarray) -> np.ndarray:
    dated = days.astype("M8[D]")
    return (dated - dated.astype("M8[Y]")).astype(np.int64) + 1


def on_weekday(weekday: np.ndarray | int) -> np.ndarray:
    """Midnight on some day that is this weekday."""
    return (np.asarray(weekday) + 4) * DAY


def written(seconds: np.ndarray, form: str | None = None) -> pa.Array:
    """Seconds since 1970 as text, by default in ISO form, without the time if all are at midnight."""
    whole = np.rint(np.nan_to_num(seconds)).astype(np.int64)
    form = form or ("%Y-%m-%d %H:%M:%S" if (whole % DAY).any() else "%Y-%m-%d")
    return pc.strftime(pa.array(whole, pa.timestamp("s"), mask=np.isnan(seconds)), form)
