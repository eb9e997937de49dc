"""Numbers, names and times as a person reads them."""

import time
from collections.abc import Iterable

NAMED = 3
"""A sentence names this many things, and counts the rest."""


def count(number: int, noun: str, verb: str = "") -> str:
    """`verb` gives the singular and the plural, as in "has/have".

    >>> count(1, "label", "has/have"), count(1200, "row")
    ('1 label has', '1,200 rows')
    """
    one = number == 1
    return f"{number:,} {noun}{'' if one else 's'} {verb.split('/')[0 if one else -1]}".rstrip()


def show(value: float | None, metric: str | None) -> str:
    """A score. An accuracy short of 1 never rounds to 100%.

    >>> show(0.8123, "accuracy"), show(0.9996, "accuracy"), show(15234.5, "mean_error")
    ('81.2%', '99.96%', '15,234')
    """
    if value is None:
        return "–"
    if metric == "accuracy":
        return f"{min(value, 0.9999):.2%}" if 0.999 < value < 1 else f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def gap(one: float, other: float, metric: str) -> str:
    """The distance between two scores as they are shown, so that a sentence with all three adds up.

    >>> gap(0.8, 0.69949, "accuracy"), gap(12.0, 20.0, "mean_error")
    ('10.1 points', '8')
    """
    first, second = (float(show(value, metric).rstrip("%").replace(",", "")) for value in (one, other))
    return f"{round(abs(first - second), 2)} points" if metric == "accuracy" else show(abs(first - second), metric)


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%.

    >>> percent(0.361), percent(0.002), percent(0.999), percent(1)
    ('36%', '<1%', '>99%', '100%')
    """
    if share is None:
        return "–"
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def roughly(number: float) -> int:
    """Two digits, for an estimate.

    >>> roughly(1234.5), roughly(7.6)
    (1200, 8)
    """
    return round(float(f"{number:.2g}"))


def names(things: Iterable[object]) -> str:
    """
    >>> names("ab"), names("abcde")
    ("'a' and 'b'", "'a', 'b', 'c' and 2 more")
    """
    quoted = [f"'{thing}'" for thing in things]
    *first, last = [*quoted[:NAMED], f"{len(quoted) - NAMED:,} more"] if len(quoted) > NAMED else quoted
    return f"{', '.join(first)} and {last}" if first else last


def age(moment: float) -> str:
    seconds = max(0, time.time() - moment)
    units = ((86_400, "days"), (3600, "h"), (60, "min"))
    length, unit = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds / length:.0f} {unit}"


def compact(value: float) -> str:
    """Short at any magnitude.

    >>> compact(0.25), compact(-12_000), compact(3e6)
    ('0.25', '-12k', '3M')
    """
    size, suffix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, ""))
    return f"{value / size:.4g}{suffix}"


def shorten(name: str, length: int) -> str:
    """Cut the middle, since names tend to differ at their ends.

    >>> shorten("temperature_sensor_12", 11)
    'tempe…or_12'
    """
    if len(name) <= length:
        return name
    return f"{name[: length // 2]}…{name[-((length - 1) // 2) :]}"
