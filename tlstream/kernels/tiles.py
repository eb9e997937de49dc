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
# Rows longer than a stretch are summed in groups, a stretch at a time.
GROUP = 24
STRETCH = 48
# Lines that are a power of two apart would compete for the same few sets of the cache.
PITCH = LANES + 16

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]
Panel = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The cells, where each feature's line starts in them, and each line's feature."""
FORMULA = types.Tuple((int64, types.float64, types.float64, int64))

# These functions allocate nothing, and counting references to their arrays would cost more than their arithmetic.
_inner = njit(forceinline=True, _nrt=False)  # type: ignore[call-overload]


@_inner
def _size(kind: int, value: Any) -> Any:
    return abs(value) if kind == LAPLACIAN else value * value


@_inner
def _pack(kind: int, rows: Parts, chosen: np.ndarray, panel: Panel, norms: np.ndarray) -> int:
    """Scatter the chosen rows into the panel and return its number of lines. Line 0 stands for unused features."""
    starts, columns, values = rows
    cells, line_at, features = panel
    lines = 1
    for lane in range(len(chosen)):
        row, norm = chosen[lane], 0.0
        for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
            feature = uint32(columns[entry])
            if line_at[feature] == 0:
                line_at[feature], features[lines] = lines * PITCH, feature
                store(cells, lines * PITCH, spread(0))
                lines += 1
            cells[line_at[feature] + uint64(lane)] = values[entry]
            norm += _size(kind, values[entry])
        norms[lane] = norm
    return lines


@_inner
def _overlap(kind: int, basis: Parts, begin: int, end: int, panel: Panel, total: Any) -> Any:
    """Add the share of these entries of a basis row s in q·s or, for the Laplacian, in ‖q − s‖₁ − ‖q‖₁."""
    _, columns, values = basis
    cells, line_at, _ = panel
    if kind == LAPLACIAN:
        for entry in range(uint64(begin), uint64(end)):
            q = load(cells, line_at[uint32(columns[entry])])
            total = total + (absolute(q - values[entry]) - absolute(q))
    else:
        for entry in range(uint64(begin), uint64(end)):
            total = fma(load(cells, line_at[uint32(columns[entry])]), values[entry], total)
    return total


@_inner
def _head_start(kind: int, basis: Parts, group: np.ndarray, panel: Panel, totals: np.ndarray) -> None:
    """Sum all but the last stretch of each row. The rows advance together, so the lines they read stay in cache."""
    done, unfinished = 0, True
    while unfinished:
        unfinished = False
        for member in range(len(group)):
            begin = basis[0][group[member]] + done
            if begin + STRETCH < basis[0][group[member] + 1]:
                total = load(totals, member * LANES) if done else spread(0)
                store(totals, member * LANES, _overlap(kind, basis, begin, begin + STRETCH, panel, total))
                unfinished = True
        done += STRETCH


@_inner
def _distances(kind: int, basis: Parts, row: int, panel: Panel, point: np.ndarray) -> Any:
    """From each row of the panel to a basis row, by subtraction: L1 or squared L2. `point` is zeroed scratch."""
    starts, columns, values = basis
    cells, line_at, _ = panel
    apart = 0.0
    for entry in range(starts[row], starts[row + 1]):
        at = line_at[columns[entry]]
        point[at // PITCH] = values[entry]
        apart += 0.0 if at else _size(kind, values[entry])
    total = spread(apart)
    for line in range(1, len(point)):
        gap = load(cells, line * PITCH) - point[line]
        total = total + absolute(gap) if kind == LAPLACIAN else fma(gap, gap, total)
        point[line] = 0
    return total


@njit
def _panel(rows: Parts, asked: np.ndarray, width: int) -> Panel:
    """An empty panel that is large enough for any `LANES` consecutive rows of `asked`."""
    most, entries = 0, 0
    for i in range(len(asked)):
        entries = (entries if i % LANES else 0) + rows[0][asked[i] + 1] - rows[0][asked[i]]
        most = max(most, entries)
    lines = min(most, width) + 1
    cells = aligned(lines * PITCH)
    store(cells, 0, spread(0))
    return cells, np.zeros(width, np.uint32), np.zeros(lines, np.uint32)


def pack_all(kind: int, rows: np.ndarray) -> np.ndarray:
    """Panels for all of these dense rows, to be used many times. Line f + 1 is feature f, and the last the norms."""
    count, width = -(-len(rows) // LANES), rows.shape[1]
    lines = np.zeros((count * LANES, width + 2), np.float32)
    lines[: len(rows), 1:-1] = rows
    lines[: len(rows), -1] = (np.abs(rows) if kind == LAPLACIAN else np.square(rows)).sum(axis=1)
    panels = np.zeros((count, width + 2, PITCH), np.float32)
    panels[:, :, :LANES] = lines.reshape(count, LANES, -1).transpose(0, 2, 1)
    return panels.reshape(count, -1)


@compiled(FORMULA, int64, CSR, float32[:, ::1], INDEX, CSR, INDEX, CSR, float32[:, ::1], int64)
def accumulate(
    formula: tuple[int, float, float, int],
    width: int,
    queries: Parts,
    packed: np.ndarray,
    asked: np.ndarray,
    basis: Parts,
    used: np.ndarray,
    coef: Parts,
    out: np.ndarray,
    offset: int,
) -> None:
    """out[o, offset + i] = Σj coef[j, o] · k(queries[asked[i]], basis[used[j]]), written in whole panels.

    Without coefficients, out[j, offset + i] is the kernel value itself. If `packed` has panels, they are the queries.
    """
    kind, gamma, coef0, degree = formula
    starts, _, values = basis
    coef_starts, outputs, weights = coef
    summed = len(out) if len(coef_starts) else 0
    rate = float32(-gamma * LOG2E)
    cells, line_at, features = _panel(queries, asked[: 0 if len(packed) else len(asked)], width)
    if len(packed):
        for feature in range(width):
            line_at[feature] = (feature + 1) * PITCH
    sums, norms, totals = aligned(summed * LANES), aligned(LANES), aligned(GROUP * LANES)
    sizes, point = np.zeros(len(used), np.float32), np.zeros(width + 1 if len(packed) else len(features), np.float32)
    longest = 0
    for j in range(len(used)):
        size, longest = 0.0, max(longest, starts[used[j] + 1] - starts[used[j]])
        for entry in range(uint64(starts[used[j]]), uint64(starts[used[j] + 1])):
            size += _size(kind, values[entry])
        sizes[j] = float32(size) * rate

    for first in range(0, len(asked), LANES):
        panel = (packed[first // LANES] if len(packed) else cells, line_at, features)
        if len(packed):
            lines = width + 1
            store(norms, 0, load(panel[0], lines * PITCH))
        else:
            store(norms, 0, spread(0))
            lines = _pack(kind, queries, asked[first : first + LANES], panel, norms)
        store(norms, 0, load(norms, 0) * rate)
        for output in range(summed):
            store(sums, output * LANES, spread(0))
        for lead in range(0, len(used), GROUP):
            if longest > STRETCH:
                _head_start(kind, basis, used[lead : lead + GROUP], panel, totals)
            for j in range(uint64(lead), uint64(min(lead + GROUP, len(used)))):
                begin, end, total = starts[uint64(used[j])], starts[uint64(used[j] + 1)], spread(0)
                if end - begin > STRETCH:
                    begin, total = end - 1 - (end - 1 - begin) % STRETCH, load(totals, (int64(j) - lead) * LANES)
                total = _overlap(kind, basis, begin, end, panel, total)
                if kind == POLYNOMIAL:
                    k, total = spread(1), fma(total, gamma, coef0)
                    for _power in range(degree):
                        k = k * total
                elif sizes[j] < -FAR:
                    k = exp2(_distances(kind, basis, used[j], panel, point[:lines]) * rate)
                elif kind == RBF:
                    k = exp2(fma(total, float32(-2) * rate, load(norms, 0) + sizes[j]))
                else:
                    k = exp2(fma(total, rate, load(norms, 0)))
                if not summed:
                    store(out, int64(j) * out.shape[1] + offset + first, k)
                    continue
                for entry in range(uint64(coef_starts[j]), uint64(coef_starts[j + uint64(1)])):
                    at = outputs[entry] * LANES
                    store(sums, at, fma(k, weights[entry], load(sums, at)))
        for output in range(summed):
            store(out, output * out.shape[1] + offset + first, load(sums, output * LANES))
        for line in range(1, 0 if len(packed) else lines):
            line_at[features[line]] = 0
