"""Rows that share a key."""

import numpy as np


def last_of_each(keys: np.ndarray) -> np.ndarray:
    """The places at which each key comes for the last time, in order.

    >>> last_of_each(np.array([7, 3, 7, 5])).tolist()
    [1, 2, 3]
    """
    return np.sort(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1])
