"""Why a column is left out, and how to keep it. `status` reads this, so it loads no library."""

import shlex

CONSTANT = "it is constant"
EMPTY = "it is empty"
ID_LIKE = "it looks like an id"
FREE_TEXT = "it is free text"
ROW_INDEX = "it is the row index that pandas or R writes"
STILL_DATE = "its weekday and hour are constant"

_NO_NUMBERS = (FREE_TEXT, "it holds ", "its lists ", "its numbers are written with units")


def keeping(name: str, why: str) -> str:
    """The option that keeps a column which was left out for this reason.

    >>> keeping("order no", ID_LIKE)
    "to keep it, give --type 'order no=number' (or =category)"
    """
    kind = "date" if why == STILL_DATE else "category" if why.startswith(_NO_NUMBERS) else "number"
    return f"to keep it, give --type {shlex.quote(f'{name}={kind}')}" + " (or =category)" * (kind == "number")
