"""The alternating Ho-Kashyap iteration for one pair of classes, g(A) = uᵀAv + v₀. It minimises

    J = Σ sᵢ(φᵢ g(Aᵢ) - 1 - bᵢ)² + c(m‖u‖² + n‖v‖²) + λ(γ‖u‖²‖v‖² - R_BC),   b ≥ 0.

R_BC = Σ (uᵀDv)² over a few contrast matrices D, so a contrast is one more row, with the weight -λ and the goal 0.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from tlstream.kernels.lanes import CACHE_LINE

STEP = 0.99  # ρ
SETTLED = 1e-6  # the relative change in J below which it counts as level
STRIP = 32  # float64 values that `_combine` sums at once
LINE = CACHE_LINE // 8  # float64 values
FIRST_U, FIRST_MARGIN = 0.5, 1e-6  # where u and b start
RANK_FLOOR = 1e-12  # a smaller share of the largest singular value is rounding error

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Fitted(NamedTuple):
    u: np.ndarray
    v: np.ndarray
    v0: float
    b: np.ndarray
    objective: float
    rounds: int


def contrasts(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """The fewest flat D with Σ DDᵀ = the mean of ΔΔᵀ over all differences Δ between centres. They are orthogonal.

    That mean is the two sets' covariances plus the outer product of the gap between their means, so k centres a class
    give at most 2k - 1 contrasts in place of k² differences.
    """
    ours, theirs = positive.mean(axis=0), negative.mean(axis=0)
    spreads = (positive - ours) / np.sqrt(len(positive)), (negative - theirs) / np.sqrt(len(negative))
    directions, sizes, _ = np.linalg.svd(np.vstack([*spreads, ours - theirs]).T, full_matrices=False)
    return (directions * sizes).T[sizes > RANK_FLOOR * sizes[0]]


def fit_pair(
    A: np.ndarray, phi: np.ndarray, s: np.ndarray, D: np.ndarray, ridge: float, between: float, tol: float, rounds: int
) -> Fitted:
    """Fit matrices `A` with labels `phi` = ±1 and weights `s`. `D` holds the `contrasts`, if any."""
    gamma = float((D**2).sum(axis=1).max(initial=0.0))
    D, mean = D.reshape(-1, *A.shape[1:]), np.tensordot(s / s.sum(), A, 1)[None]
    # Centring takes the free v₀ out of the solve for v. The mean rides along at weight 0, to recover it.
    by_row = _stripped(np.concatenate([A - mean, D, mean]).transpose(1, 0, 2))
    by_column = _stripped(np.concatenate([A, D, mean]).transpose(2, 0, 1))
    weights = np.concatenate([s, np.full(len(D), -between), [0.0]])
    return Fitted(*_iterate(by_row, by_column, phi, weights, float(ridge), between * gamma, float(tol), int(rounds)))


def _stripped(blocks: np.ndarray) -> np.ndarray:
    """Each block as one row of whole strips, with a spare column for the goals.

    Rows start on cache lines, because a load across two lines costs double.
    """
    count, height, size = blocks.shape
    width = -(-height * (size + 1) // STRIP) * STRIP + LINE  # the odd line keeps a column out of a single cache set
    room = np.zeros(count * width + LINE)
    rows = room[-room.ctypes.data % CACHE_LINE // room.itemsize :][: count * width].reshape(count, width)
    rows[:, : height * (size + 1)].reshape(count, height, size + 1)[:, :, :size] = blocks
    return rows


def _weighted_sum(_: Any, out: Any, weights: Any, scales: Any, rows: Any, count: Any) -> Any:
    """out[j] = Σ_{r < count} weights[r] · scales[r] · rows[r][j] for j < STRIP. Bounds are not checked.

    Each but `count` (1 or more) is (array, flat position of the first entry, step from one r to the next). An
    explicit vector keeps the sums in registers. On rows this short, BLAS and plain loops mostly pay overhead.
    """
    strip, fused = ir.VectorType(ir.DoubleType(), STRIP), ("contract",)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(argument: int, r: Any) -> Any:
            array, first, step = (builder.extract_value(values[argument], item) for item in range(3))
            data = context.make_array(signature.args[argument][0])(context, builder, array).data
            return builder.gep(data, [builder.add(first, builder.mul(r, step))])

        count, before = values[4], builder.block
        loop, after = builder.append_basic_block("loop"), builder.append_basic_block("after")
        builder.branch(loop)
        builder.position_at_end(loop)
        r, earlier = builder.phi(count.type), builder.phi(strip)
        factor = builder.fmul(builder.load(address(1, r)), builder.load(address(2, r)))
        factor = builder.insert_element(strip(None), factor, ir.IntType(32)(0))
        factor = builder.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), STRIP)(None))
        row = builder.load(builder.bitcast(address(3, r), strip.as_pointer()), align=8)
        total = builder.fadd(earlier, builder.fmul(factor, row, flags=fused), flags=fused)
        following = builder.add(r, count.type(1))
        for variable, first, later in ((r, count.type(0), following), (earlier, strip(None), total)):
            variable.add_incoming(first, before)
            variable.add_incoming(later, loop)
        builder.cbranch(builder.icmp_signed("<", following, count), loop, after)
        builder.position_at_end(after)
        builder.store(total, builder.bitcast(address(0, count.type(0)), strip.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(out, weights, scales, rows, types.intp), generate


_combine: Any = intrinsic(_weighted_sum)


@_compiled
def _dot(a: np.ndarray, at: int, b: np.ndarray, start: int, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[np.uint64(at + k)] * b[np.uint64(start + k)]
    return total


@_compiled
def _half_step(blocks: np.ndarray, given: np.ndarray, c: float, extra: float, work: tuple, x: np.ndarray) -> None:
    """Set Y = givenᵀ·blocks, and solve (YᵀWY + (c·len(x) + extra) I) x = YᵀW·goals.

    Gaussian elimination subtracts each pivot row's outer product, so a pivot row is itself one more row of Y, with
    the weight -1/pivot. One weighted sum of rows then both builds and factorises the matrix.
    """
    Y, weights, goals, one = work
    count, size, stride = len(goals), len(x), len(x) + 1
    for at in range(0, count * stride, STRIP):
        _combine((Y, at, 0), (given, 0, 1), (one, 0, 0), (blocks, at, blocks.shape[1]), len(given))
    for row in range(count):
        Y[row * stride + size] = goals[row]
    for i in range(size):
        row = count + i
        for j in range(i // LINE * LINE, stride, STRIP):
            _combine((Y, row * stride + j, 0), (weights, 0, 1), (Y, i, stride), (Y, j, stride), row)
        # Only rounding could take a pivot below the ridge.
        weights[row] = -1 / (max(Y[row * stride + i] + extra, 0.0) + c * size)
    for i in range(size - 1, -1, -1):
        at = (count + i) * stride
        x[i] = (_dot(Y, at + i + 1, x, i + 1, size - i - 1) - Y[at + size]) * weights[count + i]


@_compiled
def _iterate(
    by_row: np.ndarray,
    by_column: np.ndarray,
    phi: np.ndarray,
    s: np.ndarray,
    c: float,
    lambda_gamma: float,
    tol: float,
    rounds: int,
) -> tuple:
    m, n, N, count = len(by_row), len(by_column), len(phi), len(s)
    room = count + max(m, n)
    Y, weights, goals = np.zeros(room * (max(m, n) + 1) + STRIP + LINE), np.zeros(room), np.zeros(count)
    Y = Y[-np.int64(Y.ctypes.data) % CACHE_LINE // Y.itemsize :]
    weights[:count], work = s, (Y, weights, goals, np.ones(1))
    u, v, b, grown = np.full(m, FIRST_U), np.zeros(n), np.full(N, FIRST_MARGIN), np.zeros(N)
    previous, mass, done = np.inf, s[:N].sum(), 0
    while True:
        for i in range(N):
            goals[i] = phi[i] * (1 + b[i])
        uu, level = _dot(u, 0, u, 0, m), _dot(s, 0, goals, 0, N) / mass
        _half_step(by_row, u, c, lambda_gamma * uu, work, v)
        vv, v0 = _dot(v, 0, v, 0, n), level - _dot(Y, (count - 1) * (n + 1), v, 0, n)

        J, moved = c * (m * uu + n * vv) + lambda_gamma * uu * vv, 0.0
        for i in range(N):
            e = phi[i] * (_dot(Y, i * (n + 1), v, 0, n) + level) - 1 - b[i]
            grown[i] = STEP * (e + abs(e))
            J, moved = J + s[i] * e * e, moved + s[i] * grown[i] ** 2
        for i in range(N, count):
            J += s[i] * _dot(Y, i * (n + 1), v, 0, n) ** 2
        done += 1
        if done == rounds or not np.isfinite(J) or (moved <= tol * tol and abs(previous - J) <= SETTLED * J):
            return u, v, v0, b, J, done

        previous = J
        for i in range(N):
            b[i] += grown[i]
            goals[i] = phi[i] * (1 + b[i]) - v0
        _half_step(by_column, v, c, lambda_gamma * vv, work, u)
