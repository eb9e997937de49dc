"""The compiled steps of the dual solver: choose a block of rows, and solve it by second-order SMO.

With g = target − Gθ, raising θi gains `g[i] + _rise` and lowering it gains `−(g[i] + _fall)`. The solution is
optimal when no rise is above any fall; the bias lies between them.
"""

import numpy as np
from numba import boolean, float32, float64, int64, njit, types

from tlstream.kernels.compiled import CSR, INDEX, compiled, inlined, internal, reads
from tlstream.kernels.lanes import LANES, aligned, best_tag, fma, larger, load, spread, store, tagged
from tlstream.kernels.panels import Parts
from tlstream.kernels.tiles import rbf_row

# Finite, because a tag in the low bits of infinity would make it NaN.
BLOCKED = 1e30
# A larger gradient counts as an overflow, since it could be taken for `BLOCKED`.
LARGEST_GRADIENT = BLOCKED / 1e6
# Violators are ranked by a histogram of this many bins, which is much quicker than a sort.
BINS = 256
# A block takes at most this many steps for each row before its float32 gradients are renewed.
SWEEPS = 50
# Rows within this share of the widest violation of violating may join a block too.
NEAR = 0.05
# A whole problem is solved to this share of the tolerance, so that rounding does not leave it just outside.
INSIDE = 0.8
# Curvature counts as at least this share of the largest diagonal value, which is about float32's rounding of it.
FLATTEST = 1e-6
# A step that gets this share of the way to a bound lands on it.
ARRIVED = 1 - 1e-12
# Tags in subnormal numbers would be slow, so a gap and a gain are raised by these.
LEAST_GAP, LEAST_GAIN = 1e-20, 1e-30

Dual = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]
"""θ, g, lower, upper, ε."""
Levels = tuple[float, float, float]
"""The highest rise, the lowest fall and the bias."""
DUAL = types.Tuple((float64[::1], float64[::1], reads(float64), reads(float64), float64))
Matrix = tuple[np.ndarray, np.ndarray, float, np.ndarray, Parts, np.ndarray]
"""A block's matrix, its `lines`, and `rbf_row`'s γ, panels, rows and row numbers.

`lines` says where each row of the matrix is, or −1 until it is computed, and ends with the number of lines in use.
Rows lie in the order of their first use, so the few that a solve needs stay in the cache.
"""
MATRIX = types.Tuple((float32[:, ::1], int64[::1], float64, float32[:, ::1], CSR, INDEX))


@njit(inline="always")
def _rise(theta: float, upper: float, epsilon: float) -> float:
    return (-epsilon if theta >= 0 else epsilon) if theta < upper else -BLOCKED


@njit(inline="always")
def _fall(theta: float, lower: float, epsilon: float) -> float:
    return (-epsilon if theta > 0 else epsilon) if theta > lower else BLOCKED


@compiled(DUAL, float64[::1], float64[::1])
def find_levels(dual: Dual, rises: np.ndarray, falls: np.ndarray) -> Levels:
    """Fill in each row's rise and fall; the levels are NaN if a gradient is not finite."""
    theta, g, lower, upper, epsilon = dual
    finite = True
    for i in range(len(theta)):
        finite &= abs(g[i]) < LARGEST_GRADIENT
        rises[i] = g[i] + _rise(theta[i], upper[i], epsilon)
        falls[i] = g[i] + _fall(theta[i], lower[i], epsilon)
    if not finite:
        return np.nan, np.nan, np.nan
    top, bottom, total, free = -BLOCKED, BLOCKED, 0.0, 0
    for i in range(len(theta)):
        top = rises[i] if rises[i] > top else top
        bottom = falls[i] if falls[i] < bottom else bottom
        total += rises[i] * (rises[i] == falls[i])
        free += rises[i] == falls[i]
    if free:
        return top, bottom, total / free
    if top == -BLOCKED:
        return top, bottom, 0.0 if bottom == BLOCKED else bottom
    return top, bottom, top if bottom == BLOCKED else (top + bottom) / 2


@internal
def _worst(values: np.ndarray, first: float, last: float, taken: np.ndarray, block: np.ndarray, filled: int) -> int:
    """Fill `block` with the rows whose values are nearest `first` and short of `last`, ranked by a histogram."""
    scale = BINS / (last - first)
    counts, found = np.zeros(BINS, np.int64), np.uint64(0)
    rows, ranks = np.empty(len(values), np.uint32), np.empty(len(values), np.uint32)
    for i in range(len(values)):
        rank = (values[i] - first) * scale
        rows[found], ranks[found] = i, np.uint32(min(max(rank, 0.0), BINS))
        found += np.uint64((rank < BINS) & ~taken[i])
    for k in range(found):
        counts[ranks[k]] += 1
    edge, spare = 0, len(block) - filled
    while edge < BINS - 1 and counts[edge] < spare:
        spare -= counts[edge]
        edge += 1
    for k in range(found):
        if ranks[k] <= edge and (ranks[k] < edge or spare > 0):
            spare -= ranks[k] == edge
            block[filled], taken[rows[k]] = rows[k], True
            filled += 1
    return filled


@compiled(reads(float64), reads(float64), types.UniTuple(float64, 3), INDEX, int64[::1])
def select_block(rises: np.ndarray, falls: np.ndarray, levels: Levels, before: np.ndarray, block: np.ndarray) -> int:
    """Fill `block` with free rows of the block `before` and the worst violators; return how many it holds."""
    top, bottom, bias = levels
    slack = NEAR * (top - bottom)
    taken, filled = np.zeros(len(rises), np.bool_), int64(0)
    # Without the free rows, successive blocks undo each other's work.
    for i in before[::-1]:
        if rises[i] == falls[i] and filled < len(block) // 2:
            taken[i] = True
            filled += 1
            block[filled - 1] = i
    for k in range(filled // 2):
        block[k], block[filled - 1 - k] = block[filled - 1 - k], block[k]
    filled = _worst(rises, top, bias - slack, taken, block[: (len(block) + filled) // 2], filled)
    return _worst(falls, bottom, bias + slack, taken, block, filled)


@inlined
def _row_start(matrix: Matrix, t: int) -> int:
    """The flat position of the matrix's row t, which is computed if it is missing."""
    G, lines, gamma, panels, rows, members = matrix
    if lines[t] < 0:
        rbf_row(gamma, panels, rows, members[t], G[lines[-1]])
        lines[t] = lines[-1]
        lines[-1] += 1
    return lines[t] * G.shape[1]


@compiled(DUAL, INDEX, MATRIX, float64, float64, boolean, int64[::1], float32[::1])
def solve_block(
    dual: Dual,
    block: np.ndarray,
    matrix: Matrix,
    bias: float,
    tol: float,
    whole: bool,
    moved: np.ndarray,
    changes: np.ndarray,
) -> tuple[int, int]:
    """Optimise θ[block]. List the rows that moved and by how much; count them and the steps.

    If the block is the `whole` problem, g is brought up to date too.
    """
    theta, gradient, lower, upper, epsilon = dual
    G, lines = matrix[:2]
    size, width = G.shape
    g, rise, fall, diagonal = aligned(width), aligned(width), aligned(width), aligned(width)
    before, largest = np.empty(size), LEAST_GAIN
    for t in range(width):
        g[t], rise[t], fall[t], diagonal[t] = 0, -BLOCKED, BLOCKED, 0
    for t in range(size):
        row = block[t]
        # Measured from the bias, the gradients that matter are small, and float32 resolves them.
        before[t], g[t], diagonal[t] = theta[row], gradient[row] - bias, 1 if lines[t] < 0 else G[lines[t], t]
        rise[t], fall[t] = _rise(theta[row], upper[row], epsilon), _fall(theta[row], lower[row], epsilon)
        largest = max(largest, abs(diagonal[t]))
    flattest = FLATTEST * largest

    step, steps = 0.0, 0
    row_i = row_j = _row_start(matrix, 0)
    while steps < SWEEPS * size:
        best = spread(-BLOCKED)
        for t in range(0, width, LANES):
            now = fma(load(G, row_j + t) - load(G, row_i + t), step, load(g, t))
            store(g, t, now)
            best = larger(tagged(now + load(rise, t), t), best)
        i = best_tag(best)
        if i >= size:
            break
        row_i, top = _row_start(matrix, i), g[i] + rise[i]
        best, widest = spread(0), spread(0)
        for t in range(0, width, LANES):
            gap = larger(top - (load(g, t) + load(fall, t)), 0)
            curve = larger(fma(load(G, row_i + t), -2, load(diagonal, t) + diagonal[i]), flattest)
            widest = larger(tagged(gap + LEAST_GAP, t), widest)
            best = larger(tagged(fma(gap, gap / curve, LEAST_GAIN), t), best)
        j, far = best_tag(best), best_tag(widest)
        if j >= size or not top - (g[far] + fall[far]) > tol:
            break
        row_j, a, b = _row_start(matrix, j), block[i], block[j]
        # A step stops at zero, where the slope of ε|θ| changes.
        ceiling = min(upper[a], 0.0) if theta[a] < 0 and epsilon > 0 else upper[a]
        floor = max(lower[b], 0.0) if theta[b] > 0 and epsilon > 0 else lower[b]
        free_step = (top - (g[j] + fall[j])) / max(diagonal[i] + diagonal[j] - 2 * G[lines[i], j], flattest)
        step = min(free_step, ceiling - theta[a], theta[b] - floor)
        theta[a] = ceiling if step >= (ceiling - theta[a]) * ARRIVED else theta[a] + step
        theta[b] = floor if step >= (theta[b] - floor) * ARRIVED else theta[b] - step
        rise[i], fall[i] = _rise(theta[a], upper[a], epsilon), _fall(theta[a], lower[a], epsilon)
        rise[j], fall[j] = _rise(theta[b], upper[b], epsilon), _fall(theta[b], lower[b], epsilon)
        steps += 1

    count = 0
    for t in range(size):
        if theta[block[t]] != before[t]:
            moved[count], changes[count] = block[t], theta[block[t]] - before[t]
            count += 1
    if whole:
        # From the net changes, which round less than the sum of all steps does.
        g[:] = 0
        for k in range(count):
            for t in range(0, width, LANES):
                store(g, t, fma(load(G, lines[moved[k]] * width + t), changes[k], load(g, t)))
        for t in range(size):
            gradient[t] -= g[t]
    return count, steps
