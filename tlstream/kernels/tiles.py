"""The one loop that evaluates kernels: distance, exponential and weighted sum, fused in registers.

`LANES` query rows at a time lie in a panel, and each basis row visits only the lines of its own non-zero features. So
dense and sparse rows take the same path, zeros cost nothing, and no kernel matrix exists unless it is the result.
"""

from typing import Any

import numpy as np
from numba import float32, int64, types, uint32, uint64

from tlstream.kernels.basis import FAR, STRETCH, Pairs, split_basis
from tlstream.kernels.compiled import CSR, INDEX, compiled, inlined
from tlstream.kernels.lanes import (
    AHEAD,
    LANES,
    LINE_FLOATS,
    absolute,
    aligned,
    exp2,
    fma,
    load,
    prefetch,
    spread,
    store,
)
from tlstream.kernels.panels import FILLED, NARROW, PITCH, Panel, Parts, norm_term, scatter, scratch_panel
from tlstream.kernels.threads import TEAM, Team, claim, finish, join, leave

RBF, LAPLACIAN, POLYNOMIAL = range(3)
LOG2E = 1.4426950408889634
# Rows longer than a stretch are summed in groups of this many, a stretch at a time.
GROUP = 24

Formula = tuple[int, float, float, int]
"""The kind of kernel, γ, coef0 and the degree."""
FORMULA = types.Tuple((int64, types.float64, types.float64, int64))
Output = tuple[Parts, np.ndarray, np.ndarray, int]
"""The coefficients, this panel's sums, the result, and the panel's first column in it."""


@inlined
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


@inlined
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


@inlined
def _distances(kind: int, basis: Parts, row: int, panel: Panel, point: np.ndarray) -> Any:
    """From each row of the panel to a basis row, by subtraction: L1 or squared L2. `point` is zeroed scratch."""
    starts, columns, values = basis
    cells, line_at, _ = panel
    apart = 0.0
    for entry in range(starts[row], starts[row + 1]):
        at = line_at[columns[entry]]
        point[at // PITCH] = values[entry]
        apart += 0.0 if at else norm_term(kind == LAPLACIAN, values[entry])
    total = spread(apart)
    for line in range(1, len(point)):
        gap = load(cells, line * PITCH) - point[line]
        total = total + absolute(gap) if kind == LAPLACIAN else fma(gap, gap, total)
        point[line] = 0
    return total


@inlined
def _emit(output: Output, j: Any, k: Any) -> None:
    """Add basis row j's kernel values `k` to its sums or, without coefficients, write them out."""
    (starts, outputs, weights), sums, out, first = output
    if len(starts):
        for entry in range(uint64(starts[j]), uint64(starts[j + uint64(1)])):
            at = outputs[entry] * LANES
            store(sums, at, fma(k, weights[entry], load(sums, at)))
    else:
        store(out, int64(j) * out.shape[1] + first, k)
        for at in range(0, LANES, LINE_FLOATS):
            prefetch(out, (int64(j) + AHEAD) * out.shape[1] + first + at)


@inlined
def _any_rows(
    formula: Formula, basis: Parts, rows: tuple, panel: Panel, norms: np.ndarray, scratch: tuple, output: Output
) -> None:
    """Any kernel, for basis rows of any length and size. `rows` holds their positions, numbers and exponents."""
    (kind, gamma, coef0, degree), (used, numbers, sizes), (totals, point) = formula, rows, scratch
    starts, rate = basis[0], float32(-gamma * LOG2E)
    for lead in range(0, len(used), GROUP):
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
                k = exp2(_distances(kind, basis, used[j], panel, point) * rate)
            elif kind == RBF:
                k = exp2(fma(total, float32(-2) * rate, load(norms, 0) + sizes[j]))
            else:
                k = exp2(fma(total, rate, load(norms, 0)))
            _emit(output, uint64(numbers[j]), k)


@inlined
def _paired_rows(pairs: Pairs, offsets: np.ndarray, cells: np.ndarray, norms: np.ndarray, output: Output) -> None:
    """The RBF kernel. `offsets` says where the line of each of `pairs.columns` starts.

    Loads limit the speed before the arithmetic does, so the two rows share those of the dense columns.
    """
    table, starts, _, values, numbers, sizes, weights = pairs
    sums, one, two = output[1], np.uint64(1), np.uint64(2)
    for pair in range(uint64(len(starts) - 1)):
        j, k = two * pair, two * pair + one
        first, second = load(norms, 0) + sizes[j], load(norms, 0) + sizes[k]
        for place in range(one, np.uint64(table.shape[1])):
            q = load(cells, offsets[place - one])
            first, second = fma(q, table[j, place], first), fma(q, table[k, place], second)
        entry, end = uint64(starts[pair]), uint64(starts[pair + one])
        while entry < end:
            first = fma(load(cells, offsets[entry]), values[entry], first)
            second = fma(load(cells, offsets[entry + one]), values[entry + one], second)
            entry += two
        first, second = exp2(first), exp2(second)
        if len(sums) == LANES:
            store(sums, 0, fma(second, weights[k], fma(first, weights[j], load(sums, 0))))
        else:
            _emit(output, uint64(numbers[j]), first)
            if k < uint64(len(numbers)):
                _emit(output, uint64(numbers[k]), second)


@inlined
def rbf_row(gamma: float, kept: np.ndarray, rows: Parts, row: int, out: np.ndarray) -> None:
    """out[i] = the RBF kernel of one row, which is not `FAR`, and the i-th row of the filled panels `kept`."""
    starts, columns, values = rows
    entries, rate, size = range(uint64(starts[row]), uint64(starts[row + 1])), float32(-gamma * LOG2E), float32(0)
    for entry in entries:
        size += values[entry] * values[entry]
    for number in range(len(kept)):
        cells, total = kept[number], spread(0)
        for entry in entries:
            total = fma(load(cells, (columns[entry] + 1) * PITCH), values[entry], total)
        store(out, number * LANES, exp2(fma(total, -2, load(cells, len(cells) - PITCH) + size) * rate))


@compiled(FORMULA, int64, CSR, float32[:, ::1], INDEX, CSR, INDEX, CSR, float32[:, ::1], TEAM)
def accumulate(
    formula: Formula,
    width: int,
    queries: Parts,
    kept: np.ndarray,
    asked: np.ndarray,
    basis: Parts,
    used: np.ndarray,
    coef: Parts,
    out: np.ndarray,
    team: Team,
) -> None:
    """out[o, i] = Σj coef[j, o] · k(queries[asked[i]], basis[used[j]]), written in whole panels.

    Without coefficients, out[j, i] is the kernel value itself. If `kept` has panels, they hold the queries, and are
    filled on first use.
    """
    count = out.shape[1] // LANES
    if not join(team, count):
        return leave(team, count)
    kind, rate = formula[0], float32(-formula[1] * LOG2E)
    summed, fixed = len(out) if len(coef[0]) else 0, len(kept) > 0 or width <= NARROW
    cells, line_at, features = scratch_panel(queries, asked[: 0 if len(kept) else len(asked)], width, fixed)
    sums, norms, totals = aligned(summed * LANES), aligned(LANES), aligned(GROUP * LANES)
    pairs, others = split_basis(kind == RBF, kind == LAPLACIAN, rate, basis, used, coef, width)
    point, offsets, lines = np.zeros(len(features), np.float32), np.empty(len(pairs.columns), np.uint32), width + 1

    placed = False
    while True:
        number = claim(team)
        if number >= count:
            return leave(team, count)
        first, panel = number * LANES, (kept[number] if len(kept) else cells, line_at, features)
        if len(kept) and panel[0][FILLED]:
            store(norms, 0, load(panel[0], lines * PITCH))
        else:
            lines = scatter(kind == LAPLACIAN, queries, asked[first : first + LANES], panel, fixed, norms)
            if len(kept):
                store(panel[0], lines * PITCH, load(norms, 0))
                panel[0][FILLED] = 1
        for entry in range(0 if placed else len(offsets)):
            offsets[entry] = line_at[pairs.columns[entry]]
        placed = fixed
        store(norms, 0, load(norms, 0) * rate)
        for line in range(summed):
            store(sums, line * LANES, spread(0))
        _paired_rows(pairs, offsets, panel[0], norms, (coef, sums, out, first))
        _any_rows(formula, basis, others, panel, norms, (totals, point[:lines]), (coef, sums, out, first))
        for line in range(summed):
            store(out, line * out.shape[1] + first, load(sums, line * LANES))
        for line in range(1, 0 if fixed else lines):
            line_at[features[line]] = 0
        finish(team)
