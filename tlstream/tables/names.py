"""Find a column by its name, whatever the letter case, or by its position."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from tlstream.errors import InputError


def key(name: str) -> str:
    """What two spellings of one column's name share.

    >>> key(" Fixed  Acidity") == key("fixed_acidity")
    True
    """
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


def positional(count: int) -> list[str]:
    """The names that the columns of a file without a header get."""
    return [f"column_{number}" for number in range(1, count + 1)]


class Finder:
    """Looks names up among a table's columns. The exact spelling wins, so `x` and `X` can be two columns."""

    def __init__(self, names: Sequence[str], taken: Sequence[str] = ()) -> None:
        """`taken` names stand for themselves alone, and never for a name in another case."""
        self.exact: dict[str, list[int]] = {}
        self.loose: dict[str, list[int]] = {}
        reserved = set(taken)
        for place, name in enumerate(names):
            self.exact.setdefault(name, []).append(place)
            if name not in reserved:
                self.loose.setdefault(key(name), []).append(place)

    def places(self, name: str) -> list[int]:
        return self.exact.get(name) or self.loose.get(key(name), [])

    def spellings(self, name: str) -> list[int]:
        """Every column that stands for `name`, the exact spelling first."""
        return list(dict.fromkeys(self.exact.get(name, []) + self.loose.get(key(name), [])))


def resolve(name: str, names: Sequence[str]) -> str | None:
    """The column that the user means by `name`: a name, a position from 1 (or from -1 backwards), `first` or `last`.

    >>> [resolve(name, ["a", "B", "c"]) for name in ("b", "1", "last", "z")]
    ['B', 'a', 'c', None]
    """
    if places := Finder(names).places(name):
        return names[places[0]]
    position = {"first": "1", "last": "-1"}.get(key(name), name)
    if re.fullmatch(r"-?[0-9]{1,9}", position) and 1 <= abs(number := int(position)) <= len(names):
        return names[number - (number > 0)]
    return None


def no_column(name: str, names: Sequence[str], where: str, remedy: str) -> InputError:
    spelled = {key(other): other for other in names}
    if names and list(names) == positional(len(names)):
        hint = f"It has no header, so its columns go by position, from 1 to {len(names)}; else give --header."
    elif close := get_close_matches(key(name), spelled, 1, 0.7):
        hint = f"Did you mean {spelled[close[0]]!r}?"
    else:
        hint = f"It has {listed(names)}." if names else "It has none."
    return InputError(f"{where} has no column {name!r}. {hint} ({remedy})")


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more
