"""Dot products over the dense columns in 16-bit fixed point, of which AVX-512 VNNI does two for each multiply-add.

Each row is rounded to a grid of its own, whose step is its norm over `LEVELS`, and its norm is corrected to match. So
the result is the exact kernel of rows that have moved a little, the same way in every pass, and errors do not pile up.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int16, uint64

from tlstream.kernels.basis import Pairs
from tlstream.kernels.compiled import inlined, internal
from tlstream.kernels.lanes import (
    FLOATS,
    INTS,
    LANES,
    ROUNDER,
    aligned,
    by_register,
    fma,
    has_feature,
    lanewise,
    larger,
    load,
    root,
    spread,
    store,
)

VNNI = has_feature("avx512vnni")
# No value passes 16 bits, and no dot product 32, when a row's norm is this many steps.
LEVELS = 32_700
# The standard deviation of the change in a kernel value is at most this times √γ‖row‖. Rounding moves a row by
# step / √12 in any direction, and exp(−d²) is nowhere steeper than √(2 / e).
NOISE = math.sqrt(2 / math.e / 12) / LEVELS
# Rounding and scaling back cost more than they save with fewer dense columns than this.
FEWEST_COLUMNS = 8
# The least squared norm, so that a row of zeros has a step too.
TINY = 1e-36


class Rounded(NamedTuple):
    """Each float32 of `table` and `lines` holds the bits of two 16-bit numbers, for two neighbouring dense columns."""

    table: np.ndarray  # (basis rows, pairs of columns); it has no columns if nothing is rounded
    steps: np.ndarray  # of each basis row
    lines: np.ndarray  # the panel: a line of its rows' steps, and one for each pair of columns


def _two_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    if not VNNI:
        return total  # never reached, but compiled
    whole = [builder.bitcast(value, INTS) for value in (total, a, b)]
    return builder.bitcast(by_register(builder, "vpdpwssd.512", whole), FLOATS)


def _join(builder: Any, low: Any, high: Any) -> Any:
    low, high = builder.bitcast(low, INTS), builder.bitcast(high, INTS)
    return builder.bitcast(builder.or_(builder.and_(low, INTS(0xFFFF)), builder.shl(high, INTS(16))), FLOATS)


# The 32-bit `total` plus the two products of the 16-bit halves of a and b.
_add_products = lanewise(3, _two_products)
# The low 16 bits of two values, side by side.
_joined = lanewise(2, _join)
_as_float = lanewise(1, lambda builder, a: builder.sitofp(builder.bitcast(a, INTS), FLOATS))


@internal
def round_basis(pairs: Pairs, rate: np.float32, wanted: bool) -> Rounded:
    """Round `pairs.table`, if that is `wanted` and pays, and correct `pairs.sizes` in place."""
    rows, dense = pairs.table.shape[0], pairs.table.shape[1] - 1
    width = (dense + 1) // 2 if VNNI and wanted and rate < 0 and dense >= FEWEST_COLUMNS else 0
    table, steps = np.zeros((rows, width), np.float32), np.zeros(rows, np.float32)
    halves = table.view(np.int16)
    for j in range(rows - 1 if width else 0):
        # The table holds the rows times −2·rate, and the sizes are rate·‖row‖².
        steps[j] = step = float32(math.sqrt(max(4 * rate * pairs.sizes[j], TINY)) / LEVELS)
        inverse, growth = float32(1) / step, float32(0)
        for place in range(uint64(dense)):
            value = pairs.table[j, place + uint64(1)]
            whole = np.rint(value * inverse)
            halves[j, place] = int16(whole)
            growth += (whole * step - value) * value
        pairs.sizes[j] += growth / (2 * rate)
    return Rounded(table, steps, aligned((width + 1) * LANES))


@inlined
def round_panel(rounded: Rounded, dense: int, offsets: np.ndarray, cells: np.ndarray, norms: np.ndarray) -> None:
    """Fill `rounded.lines` from a panel's dense columns, and correct its squared `norms` in place."""
    step = root(larger(load(norms, 0), TINY)) * (1 / LEVELS)
    store(rounded.lines, 0, step)
    inverse, growth = 1 / step, spread(0)
    for place in range(dense):
        value = load(cells, offsets[place])
        whole, at = fma(value, inverse, ROUNDER), (place // 2 + 1) * LANES
        store(rounded.lines, at, _joined(load(rounded.lines, at), whole) if place % 2 else whole)
        growth = fma((whole - ROUNDER) * step - value, value, growth)
    store(norms, 0, fma(growth, 2, load(norms, 0)))


@inlined
def add_rounded(rounded: Rounded, j: Any, k: Any, norms: np.ndarray, sizes: np.ndarray) -> tuple[Any, Any]:
    """For basis rows j and k: `norms`, plus their size, plus their dot products with the panel's dense columns."""
    table, steps, lines = rounded
    first, second = spread(0), spread(0)
    for place in range(np.uint64(table.shape[1])):
        q = load(lines, (place + np.uint64(1)) * np.uint64(LANES))
        first, second = _add_products(q, table[j, place], first), _add_products(q, table[k, place], second)
    first = fma(_as_float(first) * load(lines, 0), steps[j], load(norms, 0) + sizes[j])
    return first, fma(_as_float(second) * load(lines, 0), steps[k], load(norms, 0) + sizes[k])
