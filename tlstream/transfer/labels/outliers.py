"""Tell placeholders such as -9999, and slips of the hand, from the heavy tail of a real amount."""

import numpy as np

GAP = 10.0  # times the span of the values inside it. Log-normal amounts with σ = 2 show such a gap once in 200 samples.
NINES_GAP = 1.0  # the same, for a value that is written with nines alone
FEW = 1000.0  # over the squared number of distinct values: how much wider a gap must be among few
LATEST = 16  # labels; if most of them lie far out, the target has moved
NINES = 10.0 ** np.arange(2, 16) - 1


def implausible(Y: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """A mask of the rows of `Y` with a value that stands far apart from the others, and from `reference`'s.

    A tail thins out step by step, where a placeholder lies beyond a gap. Only distinct values count, so neither
    the placeholder's copies nor a heap of zeros sets the scale.

    >>> amounts = np.random.default_rng(0).lognormal(0, 2, (1000, 1))
    >>> amounts[:70] = -9999
    >>> np.flatnonzero(implausible(amounts)).tolist() == list(range(70))
    True
    """
    wild = np.zeros(len(Y), bool)
    for output, y in enumerate(Y.T):
        known = np.empty(0) if reference is None else np.unique(reference[:, output])
        values = np.unique(y)
        if len(values) >= 3 or not len(known):
            suspect = _apart(y, values, known)
        else:
            suspect = _apart(y, np.union1d(values, known), known)
        if len(np.unique(y[-LATEST:][suspect[-LATEST:]])) > LATEST // 3:
            suspect &= _apart(y, np.unique(y[-LATEST:][suspect[-LATEST:]]), known)
        wild |= suspect
    return wild if reference is not None or not wild.all() else ~wild


def _apart(y: np.ndarray, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each of `y` is beyond a gap in the sorted `values`, and not near the `known` ones."""
    if len(values) < 3:
        return np.zeros(len(y), bool)
    apart = (y >= _first_beyond(values, known)) | (-y >= _first_beyond(-values[::-1], -known[::-1]))
    # An amount that is never negative, but for -1 or nines.
    never_negative = known.min(initial=0.0) >= 0 and np.isin(-values[values < 0], [1, 9, *NINES]).all()
    return apart | ((y < 0) & (never_negative and len(np.union1d(values, known)) > LATEST))


def _first_beyond(values: np.ndarray, known: np.ndarray) -> float:
    """The least value above the first wide gap in the upper half of `values`, or ∞."""
    half, floor = len(values) // 2, values[len(values) // 4]
    inside, outside = values[half:-1], values[half + 1 :]
    if len(known):
        inside, floor = np.maximum(inside, known[-1]), max(floor, known[0]) if floor >= values[half] else floor
    caution = 1.0 if len(known) else 1 + FEW / len(values) ** 2
    wide = np.where(np.isin(np.abs(outside), NINES), NINES_GAP, GAP) * caution * (inside - floor)
    beyond = outside[outside - inside > wide]
    return float(inside[outside == beyond[0]][0] + wide[outside == beyond[0]][0]) if len(beyond) else np.inf
