"""Compiled loops over the pairs of classes, which are too many and too small for a call from Python each."""

import numpy as np
from numba import boolean, float32, float64, njit

from tlstream.kernels.compiled import INDEX, compiled, internal, reads
from tlstream.kernels.lanes import LANES, aligned
from tlstream.methods.svm import smo

# A pair that has not converged after its block was solved this many times is left to `solver.optimise`.
TRIES = 3

_find_levels, _solve_block = (internal(vars(step)["__wrapped__"]) for step in (smo.find_levels, smo.solve_block))


@njit(inline="always")  # a call would have the solver optimised once more, for seconds
def _solve_pair(K: np.ndarray, members: np.ndarray, dual: smo.Dual, tol: float) -> smo.Levels:
    """Optimise the problem on the rows `members` of the kernel matrix K, as one block."""
    size, width = len(members), -(-len(members) // LANES) * LANES
    G = aligned(size * width).reshape(size, width)
    for i in range(size):
        for j in range(width):
            G[i, j] = 0
        for j in range(size):
            G[i, j] = K[np.uint64(members[i]), np.uint64(members[j])]
    no_rows = (members, np.empty(0, np.int32), np.empty(0, np.float32))
    matrix = (G, np.arange(size + 1), 0.0, G[:0], no_rows, members)
    rises, falls, block = np.empty(size), np.empty(size), np.arange(size)
    moved, changes = np.empty(size, np.int64), np.empty(size, np.float32)
    for attempt in range(TRIES + 1):
        top, bottom, bias = _find_levels(dual, rises, falls)
        if attempt == TRIES or not top - bottom > tol:
            break
        _solve_block(dual, block, matrix, bias, smo.INSIDE * tol, np.bool_(True), moved, changes)
    return top, bottom, bias


_TABLE = float64[:, ::1]


@compiled(reads(float32, 2), INDEX, INDEX, reads(float64), float64, boolean[::1], _TABLE, _TABLE, _TABLE)
def solve_pairs(
    K: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    bounds: np.ndarray,
    tol: float,
    touched: np.ndarray,
    alpha: np.ndarray,
    sums: np.ndarray,
    bias: np.ndarray,
) -> None:
    """`Machines.solve` in place, from the kernel matrix of the whole pool. Class c has `order[edges[c]:edges[c + 1]]`.

    Afterwards `touched` holds only the first classes of the pairs that are still unsolved.
    """
    for first in range(len(touched)):
        ours, unsolved = edges[first + 1] - edges[first], False
        for second in range(first + 1, len(touched)):
            size = ours + edges[second + 1] - edges[second]
            if not (0 < ours < size and (touched[first] or touched[second])):
                continue
            members = np.empty(size, np.int64)
            theta, g, lower, upper = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
            for i in range(size):
                rival, sign, at = (second, 1, edges[first] + i) if i < ours else (first, -1, edges[second] + i - ours)
                members[i] = row = order[at]
                theta[i], g[i] = sign * alpha[rival, row], sign * (1 - sums[rival, row])
                lower[i], upper[i] = min(sign * bounds[row], 0.0), max(sign * bounds[row], 0.0)
            top, bottom, offset = _solve_pair(K, members, (theta, g, lower, upper, 0.0), tol)
            for i in range(size):
                rival, sign = (second, 1) if i < ours else (first, -1)
                alpha[rival, members[i]], sums[rival, members[i]] = abs(theta[i]), 1 - sign * g[i]
            bias[second, first], bias[first, second] = offset, -offset
            unsolved |= not top - bottom <= tol
        touched[first] = unsolved


@compiled(reads(float64, 2), _TABLE)
def lower_to_worst(pairwise: np.ndarray, scores: np.ndarray) -> None:
    """Lower each class's `scores` to its decision value in each of its pairs (0, 1), (0, 2), ..."""
    pair = 0
    for first in range(len(scores)):
        for second in range(first + 1, len(scores)):
            for row in range(scores.shape[1]):
                scores[first, row] = min(scores[first, row], pairwise[pair, row])
                scores[second, row] = min(scores[second, row], -pairwise[pair, row])
            pair += 1
