"""The dual solver behind every SVM here: classification, regression and parameter transfer.

    maximise −½θᵀGθ + targetᵀθ − ε‖θ‖₁    subject to Σθ = 0, lower ≤ θ ≤ upper

There is no kernel cache. A block of rows is solved on its own small matrix, and one fused pass then brings the
other gradients up to date.
"""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tlstream.errors import InputError
from tlstream.kernels.kernel import Kernel
from tlstream.kernels.panels import NO_PANELS
from tlstream.kernels.rows import Rows, as_matrix
from tlstream.methods.svm.gram import Gram, TaskGram
from tlstream.methods.svm.smo import INSIDE, Dual, Levels, find_levels, select_block, solve_block

# A block is solved, and the resting rows are woken, once the widest violation has shrunk this many times.
BLOCK_PROGRESS, WAKE_PROGRESS = 30, 6
# A block among others is solved to this share of the tolerance, since the next ones will disturb it.
BLOCK_INSIDE = 0.6
# Rows on a bound stay active within this share of the widest violation.
SLACK = 0.01
# The cap on steps. It is far above what a well-scaled problem takes, and only ends the hopeless ones.
STEPS_PER_ROW, FEWEST_ROWS = 2000, 1000
# What a step costs in kernel values, and a block in steps.
VALUES_PER_STEP, STEPS_PER_BLOCK = 500, 500
OVERFLOW = "the kernel's values overflow; scale the features, or lower gamma or the degree"


def solve_dual(
    kernel: Kernel,
    X: Any,
    target: Any,
    lower: Any,
    upper: Any,
    *,
    epsilon: float = 0.0,
    tasks: Any = None,
    shared: float = 0.0,
    start: Any = None,
    tol: float = 1e-3,
) -> tuple[np.ndarray, float]:
    """Return θ and the bias b of f = Gθ + b. The bounds must allow 0; `start` need not be feasible.

    G is the kernel matrix of `X` or, with `tasks`, (shared + [tasks[i] == tasks[j]]) K[i, j].

    >>> theta, bias = solve_dual(Kernel("linear"), [[0.0], [2.0]], [-1, 1], [-9, 0], [0, 9])
    >>> theta.tolist(), bias
    ([-0.5, 0.5], -1.0)
    """
    X = as_matrix(X)
    rows, everyone = Rows.of(X, kernel.origin(X)), np.arange(X.shape[0])
    gram = Gram(kernel, rows) if tasks is None else TaskGram(kernel, rows, np.asarray(tasks), shared)
    g, lower, upper = (np.full(len(rows), values, np.float64) for values in (target, lower, upper))
    theta = np.zeros(len(rows))
    if start is not None:
        theta = np.clip(np.asarray(start, np.float64), lower, upper)
        balance(theta, g)
        used = np.flatnonzero(theta)
        g -= gram.times(everyone, used, theta[used])
    return theta, optimise(gram, everyone, (theta, g, lower, upper, float(epsilon)), tol)


def balance(theta: np.ndarray, g: np.ndarray) -> None:
    """Restore Σθ = 0 in place, by zeroing the rows of the heavier sign that gain least from their θ."""
    excess = theta.sum()
    heavy = np.flatnonzero(theta * excess > 0)
    heavy = heavy[np.argsort(g[heavy] * excess)]
    sizes = np.abs(theta[heavy])
    theta[heavy] = np.sign(excess) * np.clip(np.cumsum(sizes) - abs(excess), 0, sizes)


def optimise(gram: Gram, members: np.ndarray, dual: Dual, tol: float) -> float:
    """Improve θ and g = target − Gθ in place until no pair of rows gains more than `tol`; return the bias.

    `members` says which rows of `gram` the problem is about. Rows that rest firmly on a bound sit out, and learn of
    the net change afterwards.
    """
    theta, g, lower, upper, epsilon = dual
    steps = STEPS_PER_ROW * (len(theta) + FEWEST_ROWS)
    if gram.is_one_block(len(theta), complete=True):
        _, (top, bottom, bias) = _descend(gram, members, dual, tol, steps, True)
    else:
        rises, falls = np.empty((2, len(theta)))
        top, bottom, bias = find_levels(dual, rises, falls)
        while top - bottom > tol and steps > 0:
            slack = SLACK * min(top - bottom, 1.0)
            awake = (rises >= bias - slack) | (falls <= bias + slack)
            active, resting = np.flatnonzero(awake), np.flatnonzero(~awake)
            part = (theta[active], g[active], lower[active], upper[active], epsilon)
            goal, whole = max(tol, (top - bottom) / WAKE_PROGRESS), gram.is_one_block(len(active), complete=False)
            steps, _ = _descend(gram, members[active], part, goal, steps - 1, whole)
            change = part[0] - theta[active]
            moved = np.flatnonzero(change)
            theta[active], g[active] = part[:2]
            g[resting] -= gram.times(members[resting], members[active[moved]], change[moved])
            top, bottom, bias = find_levels(dual, rises, falls)
    if math.isnan(bias):
        raise InputError(OVERFLOW)
    if top - bottom > tol:
        warnings.warn("the SVM solver stopped early; scale the features or lower C", ConvergenceWarning, stacklevel=2)
    return bias


def _descend(gram: Gram, members: np.ndarray, dual: Dual, tol: float, steps: int, whole: bool) -> tuple[int, Levels]:
    """Solve block after block, or the `whole` as one. Returns how many of the `steps` are left, and the last levels."""
    g = dual[1]
    rises, falls = np.empty(len(g)), np.empty(len(g))
    moved, changes = np.empty(len(g), np.int64), np.empty(len(g), np.float32)
    block, matrix = np.arange(len(g) if whole else 0), None
    kept = NO_PANELS if whole else gram.room(len(g))
    while True:
        top, bottom, bias = levels = find_levels(dual, rises, falls)
        if steps <= 0 or not top - bottom > tol:
            return steps, levels
        if whole:
            matrix = matrix or gram.matrix(members, whole)
            count, spent = solve_block(dual, block, matrix, bias, INSIDE * tol, True, moved, changes)
        else:
            before, block = block, np.empty(gram.block_size(len(g)), np.int64)
            block = block[: select_block(rises, falls, levels, before, block)]
            goal = max(BLOCK_INSIDE * tol, (top - bottom) / BLOCK_PROGRESS)
            del matrix  # so that the next one takes its memory, which is still in the cache
            matrix = gram.matrix(members[block], whole)
            count, spent = solve_block(dual, block, matrix, bias, goal, False, moved, changes)
            g -= gram.times(members, members[moved[:count]], changes[:count], kept)
        if not count and not np.isfinite(matrix[0][: matrix[1][-1]]).all():
            raise InputError(OVERFLOW)
        # The passes over the block and the gradients count too, so that the cap on steps is a cap on time.
        steps = steps - spent - len(g) * count // VALUES_PER_STEP - STEPS_PER_BLOCK if count else 0
