"""Whether whole numbers are amounts or codes, by how the label varies with them.

Neighbouring amounts have like labels, and neighbouring codes do not. That is von Neumann's ratio: the mean squared
difference between successive values' mean labels, over the variance of those means.
"""

from typing import Literal

import numpy as np
from scipy import sparse

LEAST_VALUES = 8
"""With fewer, the ratio says little, and any learner can tell the values apart as numbers."""

SURE = 5.0
"""Standard errors by which an effect must exceed chance. A table may have thousands of columns."""

LIKELY = 3.0
"""The same for roughness, which is asked only of the few columns that surely have an effect."""

ROUGH = 0.1
"""The ratio, less what noise gives, is 1 for codes in no order and near 0 for a curve. With k values, a curve may
reach 2 / k, which is then the threshold."""

STRAIGHT = 0.5
"""If a straight line explains this share of what the values do, they are in order, however steep the steps."""

LEVEL, LONGEST_CYCLE = 0.1, 31
"""With less on a line, and more values than a month has days, the order is worth nothing. Postal codes and
departments have 0.01 on a line, and counts whose first step is a jump have 0.3."""

TREND = 0.1
"""A season alone gives up to 0.07 in three years, and a weaker trend is not worth carrying into the future."""

ROWS_A_CODE = 5
"""Rarer values that agree on the label are more often copies of one row."""

BINS = 10
"""Numbers that seldom repeat are grouped by decile, which gives more groups than `LEAST_VALUES`."""

LARGEST_STEP = 9.0
"""A squared step counts for at most three standard errors, so that one jump, as from 0 to 1, makes no codes."""

MOST_CLASSES = 8
"""Only the commonest classes are looked at."""


def responses(y: np.ndarray, classify: bool) -> np.ndarray:
    """Labels as columns of numbers that no outlier sways: a 0/1 column for each common class, or else ranks."""
    distinct, places, counts = np.unique(y if y.ndim == 1 else y[:, 0], return_inverse=True, return_counts=True)
    if classify:
        return (places[:, None] == np.argsort(-counts, kind="stable")[: min(len(distinct) - 1, MOST_CLASSES)]) * 1.0
    return ((counts.cumsum() - counts / 2) / len(y))[places, None]


def label_follows(numbers: np.ndarray, Y: np.ndarray) -> Literal["order", "codes", "both"] | None:
    """What the label goes by, or None if that does not show. `Y` holds the `responses`, with NaN for no label.

    >>> numbers = np.arange(2000.0) % 40
    >>> [label_follows(numbers, responses(y, True)) for y in (numbers > 20, numbers % 3 == 0, np.arange(2000) < 1000)]
    ['order', 'codes', None]
    """
    rows = np.isfinite(numbers) & ~np.isnan(Y).any(axis=1)
    _, places, counts = np.unique(numbers[rows], return_inverse=True, return_counts=True)
    k, n, Y = len(counts), len(places), Y[rows]
    if k < LEAST_VALUES or n < 2 * k or not Y.shape[1]:
        return None
    means = sparse.csc_array((1 / counts[places], places, np.arange(n + 1)), shape=(k, n)) @ Y
    noise = ((Y - means[places]) ** 2).sum() / (n - k) + 1e-12
    # Both are 1 on average if the numbers say nothing of the label.
    spread = counts @ ((means - Y.mean(axis=0)) ** 2).sum(axis=1) / (k - 1) / noise
    steps = (np.diff(means, axis=0) ** 2).sum(axis=1) / (1 / counts[1:] + 1 / counts[:-1]) / noise
    if spread - 1 <= SURE * np.sqrt(2 / k):
        return None
    line, explained = _on_a_line(places, Y), (spread - 1) * (k - 1) * noise
    if steps.mean() - 1 <= max(ROUGH, 2 / k) * (spread - 1) or line >= STRAIGHT * explained:
        return "order"
    if n < ROWS_A_CODE * k or steps.clip(max=LARGEST_STEP).mean() - 1 <= LIKELY * np.sqrt(3 / k):
        return None
    # Mostly one value is the mark of a count, such as days of delay.
    return "codes" if k > LONGEST_CYCLE and line < LEVEL * explained and 2 * counts.max() < n else "both"


def _on_a_line(x: np.ndarray, Y: np.ndarray) -> float:
    """The sum of squares that a straight line in `x` explains."""
    x = x - x.mean()
    return float(((x @ Y) ** 2).sum() / (x @ x))


def has_trend(numbers: np.ndarray, Y: np.ndarray) -> bool:
    """Whether a straight line in the numbers surely explains a `TREND` share of the label's variance."""
    rows = np.isfinite(numbers) & ~np.isnan(Y).any(axis=1)
    if len(np.unique(numbers[rows])) < LEAST_VALUES:
        return False
    total = ((Y[rows] - Y[rows].mean(axis=0)) ** 2).sum()
    return bool(total > 0 and _on_a_line(numbers[rows], Y[rows]) > total * max(TREND, SURE**2 / rows.sum()))


def label_varies_with(numbers: np.ndarray, Y: np.ndarray) -> bool:
    """Whether the label differs between the deciles of numbers that seldom repeat."""
    edges = np.quantile(numbers[np.isfinite(numbers)], np.arange(1, BINS) / BINS)
    return label_follows(np.where(np.isfinite(numbers), np.searchsorted(edges, numbers), np.nan), Y) is not None
