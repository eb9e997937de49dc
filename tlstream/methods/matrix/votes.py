"""One-vs-one voting: from a margin for each pair of classes to a class."""

from itertools import combinations

import numpy as np
from scipy import sparse


def class_pairs(count: int) -> np.ndarray:
    """(0, 1), (0, 2), ..., (1, 2), ...: the order in which pairs are kept."""
    return np.array(list(combinations(range(count), 2)), int).reshape(-1, 2)


def tally(margins: np.ndarray, count: int) -> np.ndarray:
    """scikit-learn's `decision_function`, from margins that are positive for the later class of each pair.

    With two classes it is the margin. Otherwise it is each class's votes, plus its summed margins squashed to under a
    quarter of a vote, which breaks ties. A margin of 0 is half a vote each.

    >>> tally(np.array([[1.0, -3.0, 4.0]]), 3).round(2).tolist()
    [[1.17, 0.81, 1.12]]
    """
    if count == 2:
        return margins[:, 0]
    pairs = class_pairs(count)
    entries = (np.tile([-1.0, 1.0], len(pairs)), pairs.ravel(), np.arange(0, pairs.size + 1, 2))
    sides = sparse.csr_array(entries, shape=(len(pairs), count))
    sums = margins @ sides
    return (np.sign(margins) @ sides + count - 1) / 2 + sums / (4 * (1 + np.abs(sums)))


def winners(decision: np.ndarray) -> np.ndarray:
    """The position of each row's class, from what `tally` returned."""
    return (decision > 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)
