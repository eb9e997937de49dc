"""Read lengths of time and times of day, typed or written, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import values

CLOCK = r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[ap]\.?m\.?)?|\pZ?[ap]\.?m\.?)"
ZONE = r"(?: ?(?:z|utc|gmt|[a-z]{1,3}[sde]t))?(?: ?[-+]\d\d(?::?\d\d)?)?"
"""Patterns for a time of day and its zone, in lower case."""

_CLOCK_FORMATS = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p")
_AMOUNT = r"\d+(?:\.\d+)?"
_DAYS = rf"(?:(?P<d>{_AMOUNT}) ?d(?:ays?)?,? ?)?"
_FORMS = (
    rf"^{_DAYS}(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)$",
    rf"^p?{_DAYS}t?(?:(?P<h>{_AMOUNT}) ?h(?:ours?|rs?)?,? ?)?(?:(?P<m>{_AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?"
    rf"(?:(?P<s>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?$",
    r"^(?P<h>\d\d?)h(?P<m>[0-5]\d)$",
)
_TWO_PARTS = {False: r"^(?P<h>\d+):(?P<m>[0-5]\d)$", True: r"^(?P<m>\d+):(?P<s>[0-5]\d(?:\.\d+)?)$"}
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_STRPTIME_DAY = -2_208_988_800
"""`strptime` puts a clock on 1 January 1900."""


def is_duration(kind: pa.DataType) -> bool:
    return pa.types.is_duration(kind) or pa.types.is_time(kind)


def seconds(column: values.Column, minutes_first: bool = False) -> np.ndarray:
    """NaN where the value is missing and infinity where it is no duration. `minutes_first` is how to read 12:34.

    >>> seconds(pa.array(["25:00:01.5", "1h 30m", "PT2M", "2 days 00:01:00", "1:05 PM", "90", "soon"])).tolist()
    [90001.5, 5400.0, 120.0, 172860.0, 47100.0, 90.0, inf]
    """
    array = values.plain(column)
    if pa.types.is_time(array.type):
        return values.floats(array.cast(pa.time64("ns")).cast(pa.int64())) / values.TICKS["ns"]
    if not values.is_text(array.type):
        return values.numbers(array)
    return values.by_distinct(values.present(array), lambda distinct: _from_text(distinct, minutes_first))


def _from_text(strings: pa.Array, minutes_first: bool) -> np.ndarray:
    found, strings = np.array(values.numbers(strings)), pc.ascii_lower(strings)
    signs = np.where(values.mask(pc.starts_with(strings, "-")), -1, 1)
    strings = pc.ascii_ltrim(strings, "-")
    for form in (_TWO_PARTS[minutes_first], *_FORMS):
        parts = pc.extract_regex(strings, form)
        if parts.null_count < len(parts):
            named = zip(parts.type.names, parts.flatten(), strict=True)
            amounts = np.array([_SECONDS[unit] * values.numbers(part) for unit, part in named])
            found = np.where(np.isinf(found) & ~np.isnan(amounts).all(axis=0), signs * np.nansum(amounts, 0), found)
    if (rest := np.isinf(found)).any():
        found[rest] = time_of_day(pc.replace_substring_regex(strings.filter(rest), f"^({CLOCK}){ZONE}$", r"\1"))
    return found


def time_of_day(clocks: pa.Array) -> np.ndarray:
    """Whole seconds since midnight, or infinity."""
    clocks = pc.replace_substring_regex(clocks, r"(:\d\d)[.,]\d+|[.\pZ]", r"\1")
    parsed = pc.coalesce(*(pc.strptime(clocks, form, "s", error_is_null=True) for form in _CLOCK_FORMATS))
    return np.nan_to_num(values.floats(parsed.cast(pa.int64())) - _STRPTIME_DAY, nan=np.inf)


def counts_minutes_first(strings: pa.Array) -> bool:
    """Whether 12:34 is minutes and seconds here: some value has a fraction, or longer ones have hours in front.

    >>> [counts_minutes_first(pa.array(["12:34", other])) for other in ("9:15", "1:02:10", "1:02.5")]
    [False, True, True]
    """
    short, long, fraction = (
        pc.any(pc.match_substring_regex(strings, rf"^-?\d+:\d\d{ending}$")).as_py()
        for ending in ("", r":\d\d", r"\.\d+")
    )
    return bool(fraction or (short and long))


def written(seconds: float) -> str:
    """Hours, minutes and seconds.

    >>> written(3720.0), written(-0.5)
    ('1:02:00', '-0:00:00.5')
    """
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    return f"{'-' * int(seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").rstrip(".")
