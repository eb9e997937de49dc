"""Copy the basis rows of an RBF pass into the order in which it reads them.

Fetching them from all over memory, again for each panel, takes longer than their arithmetic.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint32, uint64

from tlstream.kernels.compiled import inlined, internal
from tlstream.kernels.lanes import AHEAD, WIDE
from tlstream.kernels.panels import Parts, norm_term, prefetch_row

# ‖q‖² − 2q·s + ‖s‖² loses about 1e-7 of its largest term. Past this size in the exponent, rows are subtracted.
FAR = 256.0
# The panel lines of this many entries fit in the first-level cache.
STRETCH = 48
# A dense column costs about this share of what an entry in every row costs. Only AVX-512 has the registers for it.
DENSE_SHARE = 0.7 if WIDE else np.inf
# Rows that are looked at to find the dense columns.
SAMPLE = 32


class Pairs(NamedTuple):
    """Basis rows times −2·rate, two at a time: the columns that most rows use as a table, and the rest as entries.

    The two rows' entries alternate. Zeros pad the shorter row, and give an odd last row a partner.
    """

    table: np.ndarray  # (rows, 1 + dense columns); its column 0 is scratch
    starts: np.ndarray  # of each pair's entries
    columns: np.ndarray  # those of the table, and then that of each entry
    values: np.ndarray  # the last is scratch
    numbers: np.ndarray  # each row's place in `used`
    sizes: np.ndarray  # rate·‖row‖²
    weights: np.ndarray  # the sum of each row's coefficients, which serves if there is one output


@inlined
def _dense_columns(basis: Parts, sample: np.ndarray, counts: np.ndarray, places: np.ndarray) -> int:
    """Give each dense column a place, from 1 up, and count them."""
    starts, columns, _ = basis
    dense = 0
    for row in sample:
        for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
            column = uint32(columns[entry])
            counts[column] += 1
            if counts[column] >= DENSE_SHARE * len(sample) and not places[column]:
                places[column] = dense = dense + 1
    return dense


@inlined
def _measure(manhattan: bool, basis: Parts, row: int, places: np.ndarray) -> tuple[float, int]:
    """A row's norm, and its number of entries outside the dense columns."""
    starts, columns, values = basis
    norm, sparse = 0.0, 0
    for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
        norm += norm_term(manhattan, values[entry])
        sparse += places[uint32(columns[entry])] == 0
    return norm, sparse


@inlined
def _copy(basis: Parts, row: int, factor: float, places: np.ndarray, pairs: Pairs, slot: int) -> None:
    """Write each value to both the table and the entries, in one of them to scratch: no branch could be foreseen."""
    starts, columns, values = basis
    at, line = uint64(pairs.starts[slot // 2] + slot % 2), pairs.table[slot]
    for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
        column, value = uint32(columns[entry]), float32(factor) * values[entry]
        place = places[column]
        to = uint64(len(pairs.values) - 1) if place else at
        line[place], pairs.values[to] = value, value
        pairs.columns[uint64(place - 1) if place else at] = column
        at += uint64(2 * (place == 0))


@internal
def split_basis(
    rbf: bool, manhattan: bool, rate: np.float32, basis: Parts, used: np.ndarray, coef: Parts, width: int
) -> tuple[Pairs, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows that can be `Pairs`, and the others' positions, places in `used` and rate·norm.

    The others are those of another kernel, those that are `FAR`, and those with over `STRETCH` sparse entries. Pairs
    are sorted by length, so that little is padded and the processor can foresee where each loop ends.
    """
    count, places = len(used), np.zeros(width, np.uint32)
    dense = _dense_columns(basis, used[: count * rbf : count // SAMPLE + 1], np.zeros(width, np.uint8), places)
    norms, lengths, firsts = np.zeros(count, np.float32), np.zeros(count, np.int64), np.zeros(STRETCH + 3, np.int64)
    for j in range(count):
        prefetch_row(basis, used[min(j + AHEAD, count - 1)])
        norm, sparse = _measure(manhattan, basis, used[j], places)
        norms[j], lengths[j] = norm * rate, min(sparse if rbf and norm * rate >= -FAR else STRETCH + 1, STRETCH + 1)
        firsts[lengths[j] + 1] += 1
    for length in range(STRETCH + 1):
        firsts[length + 1] += firsts[length]
    paired = firsts[STRETCH + 1]
    rows, numbers = np.zeros(count, np.int64), np.zeros(count, np.int64)
    sizes, weights = np.zeros(count + 1, np.float32), np.zeros(count + 1, np.float32)
    for j in range(count):
        slot = firsts[lengths[j]]
        firsts[lengths[j]] += 1
        rows[slot], numbers[slot], sizes[slot] = used[j], j, norms[j]
        if len(coef[0]) and slot < paired:
            for entry in range(coef[0][j], coef[0][j + 1]):
                weights[slot] += coef[2][entry]

    starts = np.zeros((paired + 3) // 2, np.int64)
    starts[0] = dense
    for pair in range(len(starts) - 1):
        starts[pair + 1] = starts[pair] + 2 * lengths[numbers[min(2 * pair + 1, paired - 1)]]
    columns, values = np.zeros(starts[-1] + 1, np.uint32), np.zeros(starts[-1] + 1, np.float32)
    table = np.zeros((paired + 1, dense + 1), np.float32)
    pairs = Pairs(table, starts, columns, values, numbers[:paired], sizes, weights)
    for slot in range(paired):
        _copy(basis, rows[slot], -2 * rate, places, pairs, slot)
    return pairs, (rows[paired:], numbers[paired:], sizes[paired:])
