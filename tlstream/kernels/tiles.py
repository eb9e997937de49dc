"""The one loop that evaluates kernels: distance, exponential and weighted sum, fused in registers.

`LANES` query rows at a time are scattered into a panel, with one line for each feature that any of them uses.
Each basis row then visits only the lines of its own non-zero features. So dense and sparse rows take the same
path, zeros cost nothing, and no kernel matrix exists unless it is the result.
"""

from typing import Any

import numpy as np
from numba import float32, int64, njit, types, uint32, uint64

from tlstream.kernels.compiled import CSR, INDEX, compiled
from tlstream.kernels.lanes import LANES, absolute, aligned, exp2, fma, load, spread, store

RBF, LAPLACIAN, POLYNOMIAL = range(3)
LOG2E = 1.4426950408889634
# ‖q‖² − 2q·s + ‖s‖² loses about 1e-7 of its largest term. Past this size in the exponent, rows are subtracted.
FAR = 256.0

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]
FORMULA = types.Tuple((int64, types.float64, types.float64, int64))


@njit(inline="always")
def _size(kind: int, value: Any) -> Any:
    return abs(value) if kind == LAPLACIAN else value * value


@njit(inline="always")
def _norm(kind: int, rows: Parts, row: int) -> float:
    total = 0.0
    for entry in range(uint64(rows[0][row]), uint64(rows[0][row + 1])):
        total += _size(kind, rows[2][entry])
    return total


@njit
def _pack(rows: Parts, chosen: np.ndarray, panel: np.ndarray, line_of: np.ndarray, features: np.ndarray) -> int:
    """Scatter the chosen rows into the panel and return its number of lines. Line 0 stands for unused features."""
    starts, columns, values = rows
    lines = 1
    for lane in range(len(chosen)):
        row = chosen[lane]
        for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
            feature = uint32(columns[entry])
            if line_of[feature] == 0:
                line_of[feature], features[lines] = lines, feature
                store(panel, lines * LANES, spread(0))
                lines += 1
            panel[uint64(line_of[feature] * LANES + lane)] = values[entry]
    return lines


@njit
def _distances(kind: int, panel: np.ndarray, lines: int, point: np.ndarray) -> Any:
    """From each row of the panel to `point`, which has a value for each line: L1 or squared L2."""
    total = spread(0)
    for line in range(lines):
        gap = load(panel, line * LANES) - point[line]
        total = total + absolute(gap) if kind == LAPLACIAN else fma(gap, gap, total)
    return total


@compiled(FORMULA, int64, CSR, INDEX, CSR, INDEX, CSR, float32[:, ::1], int64)
def accumulate(
    formula: tuple[int, float, float, int],
    width: int,
    queries: Parts,
    asked: np.ndarray,
    basis: Parts,
    used: np.ndarray,
    coef: Parts,
    out: np.ndarray,
    offset: int,
) -> None:
    """out[o, offset + i] = Σj coef[j, o] · k(queries[asked[i]], basis[used[j]]), written in whole panels."""
    kind, gamma, coef0, degree = formula
    starts, columns, values = basis
    coef_starts, outputs, weights = coef
    rate = float32(-gamma * LOG2E)

    sizes = np.empty(len(used), np.float32)
    for j in range(len(used)):
        sizes[j] = _norm(kind, basis, used[j]) * rate
    most = 0
    for first in range(0, len(asked), LANES):
        entries = 0
        for row in asked[first : first + LANES]:
            entries += queries[0][row + 1] - queries[0][row]
        most = max(most, entries)
    most = min(most, width) + 1
    panel, sums, norms = aligned(most * LANES), aligned(len(out) * LANES), aligned(LANES)
    line_of, features, point = np.zeros(width, np.uint32), np.empty(most, np.uint32), np.zeros(most, np.float32)
    store(panel, 0, spread(0))
    store(norms, 0, spread(0))

    for first in range(0, len(asked), LANES):
        lines = _pack(queries, asked[first : first + LANES], panel, line_of, features)
        for lane in range(min(LANES, len(asked) - first)):
            norms[lane] = _norm(kind, queries, asked[first + lane]) * rate
        for output in range(len(out)):
            store(sums, output * LANES, spread(0))
        for j in range(len(used)):
            row = uint64(used[j])
            entries_of_row = range(uint64(starts[row]), uint64(starts[row + uint64(1)]))
            total = spread(0)
            if kind != POLYNOMIAL and sizes[j] < -FAR:
                apart = float32(0)
                for entry in entries_of_row:
                    line = line_of[uint32(columns[entry])]
                    if line:
                        point[line] = values[entry]
                    else:
                        apart += _size(kind, values[entry])
                k = exp2((_distances(kind, panel, lines, point) + apart) * rate)
                for entry in entries_of_row:
                    point[line_of[uint32(columns[entry])]] = 0
            elif kind == LAPLACIAN:
                for entry in entries_of_row:
                    q = load(panel, line_of[uint32(columns[entry])] * LANES)
                    total = total + (absolute(q - values[entry]) - absolute(q))
                k = exp2(fma(total, rate, load(norms, 0)))
            else:
                for entry in entries_of_row:
                    total = fma(load(panel, line_of[uint32(columns[entry])] * LANES), values[entry], total)
                if kind == RBF:
                    k = exp2(fma(total, float32(-2) * rate, load(norms, 0) + sizes[j]))
                else:
                    k, total = spread(1), fma(total, gamma, coef0)
                    for _ in range(degree):
                        k = k * total
            for entry in range(uint64(coef_starts[j]), uint64(coef_starts[j + 1])):
                at = outputs[entry] * LANES
                store(sums, at, fma(k, weights[entry], load(sums, at)))
        for output in range(len(out)):
            store(out, output * out.shape[1] + offset + first, load(sums, output * LANES))
        for line in range(1, lines):
            line_of[features[line]] = 0
