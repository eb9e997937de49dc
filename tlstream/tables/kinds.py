"""What each encoded column holds, as `Schema.kinds` says it. In every kind, NaN is a gap."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from tlstream.tables import values

NUMBER = 0
CATEGORY = 1
"""Codes: whole numbers below 2**52, in no order."""
SITE = 2
"""The `site_codes` of the rows' sites."""
INCUMBENT = 3
"""A score from the model that the user already has."""
TIME = 4
"""A date itself, in seconds since 1970, by which a row reads back as it came. Nothing learns from it, because new
rows always lie beyond the old ones. The date's weekday, hour and season are columns of their own."""

_LOWEST_HASH = 2**51
"""Hashes lie from here to 2**52: exact in a float, and above every place in a vocabulary."""


def hashed(word: str) -> int:
    """A code that is the same in every process. Among a million words, two share one with a chance of 1 in 4,500."""
    return _LOWEST_HASH + xxhash.xxh3_64_intdigest(word.encode()) % _LOWEST_HASH


def site_code(word: str) -> float:
    return hashed(values.identifier(word)) if word else np.nan


def site_codes(names: values.Column | Iterable[object]) -> np.ndarray:
    """A code for each site's name, and NaN for none. A number is the same site as its text.

    >>> codes = site_codes(["7", 7.0, None])
    >>> bool(codes[0] == codes[1]), bool(np.isnan(codes[2]))
    (True, True)
    """
    if not isinstance(names, pa.Array | pa.ChunkedArray):
        names = pa.array([None if name is None or name != name else str(name) for name in names], pa.string())
    return values.by_word(names, site_code)
