"""Tell the totals and notes at the foot of a spreadsheet from its rows."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from tlstream.tables.limits import MAX_MAGNITUDE

_FOOT_ROWS = 5
"""Room for a total, a mean and a few notes."""

_SUMMARY = re.compile(r"(?i)(grand |sub-? ?)?(totals?|sum|average|mean)( ?\(.*\))? ?:?")
_WORD = re.compile(r"[^\W\d_]{2}")
_SUMMED_ROWS = 5
"""With fewer rows above it, a row may be their sum by chance."""


def worded_footer(last: list[list[str]]) -> int:
    """How many of a file's `last` rows, counted from its end, say that they are none of the table's.

    >>> worded_footer([["Oslo", "3", "a"], ["Rome", "4", "b"], ["Total", "7", ""], ["Source: own count", "", ""]])
    2
    """
    above = list(last)
    while len(above) > max(1, len(last) - _FOOT_ROWS):
        *rest, cells = above
        if not (_is_summary(cells, rest) or _is_note(cells, rest)):
            break
        above = rest
    return len(last) - len(above)


def _is_summary(cells: list[str], above: list[list[str]]) -> bool:
    """It starts with a word like "Total" that is not one of its column's categories, and holds no other word."""
    place, word = next(((place, cell) for place, cell in enumerate(cells) if cell), (0, ""))
    if not _SUMMARY.fullmatch(word) or any(_WORD.search(_SUMMARY.sub("", cell)) for cell in cells):
        return False
    if any(row[place].casefold() == word.casefold() for row in above if place < len(row)):
        return False
    # In a full row, "average" or "mean" is as likely to be a rare category.
    return "total" in word.casefold() or not all(cells)


def _is_note(cells: list[str], above: list[list[str]]) -> bool:
    """A phrase alone on its row, where the table's rows hold several values."""
    if " " not in cells[0] or any(cells[1:]):
        return False
    return sum(sum(map(bool, row)) > 2 for row in above) * 2 > len(above)


def adds_up(last: np.ndarray, everything: Callable[[], Iterator[np.ndarray]]) -> bool:
    """Whether most numbers in the final row of `last` are the sums of their columns, in whatever language it is headed.

    `everything` reads all of the file's numbers, which is worth it only for a row that towers over its neighbours.

    >>> numbers = np.array([[1.0, 5]] * 9 + [[9, 45]])
    >>> adds_up(numbers, lambda: iter([numbers])), adds_up(numbers, lambda: iter([numbers[:3], numbers]))
    (True, False)
    """
    if len(last) <= _SUMMED_ROWS:
        return False
    above, final = _finite(last[:-1]), _finite(last[-1])
    largest, needed = np.abs(above).max(axis=0), np.count_nonzero(final) // 2 + 1
    towering = (np.abs(final) > 2 * largest) & (largest > 0)
    if np.count_nonzero(towering) < needed:
        return False
    sums = sum(_finite(numbers).sum(axis=0) for numbers in everything()) - final
    # A spreadsheet adds the values that it holds, and writes them rounded.
    return bool(np.count_nonzero(towering & np.isclose(final, sums, rtol=0.01, atol=0)) >= needed)


def _finite(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.abs(numbers) <= MAX_MAGNITUDE, numbers, 0)
