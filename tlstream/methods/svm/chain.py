"""The Markov chains that decide which rows an update learns from."""

import math

import numpy as np
from numba import boolean, float64, int64, njit

from tlstream.kernels.compiled import INDEX, compiled, reads

# A chain that has rejected this many candidates for each row that it needs is given up.
CANDIDATES_PER_ROW = 100


def tempered_chain(margins: np.ndarray, beta: float, patience: int, rng: np.random.Generator) -> np.ndarray:
    """Walk once over the rows, and return the mask of those accepted.

    A row is accepted with probability min(1, exp(β(ℓ(current) − ℓ(row)))), or after `patience` rejections.
    """
    accepted = np.ones(len(margins), bool)
    if beta > 0:
        _temper(beta * np.maximum(0, 1 - margins), rng.standard_exponential(len(margins)), patience, accepted)
    return accepted


@compiled(reads(float64), reads(float64), int64, boolean[::1])
def _temper(energies: np.ndarray, allowances: np.ndarray, patience: int, accepted: np.ndarray) -> None:
    current, rejected = 0.0, 0
    for i in range(len(energies)):
        accepted[i] = rejected >= patience or energies[i] - current < allowances[i]
        current, rejected = (energies[i], 0) if accepted[i] else (current, rejected + 1)


@njit
def log_acceptance(current: float, candidate: float, same_class: bool, stuck: bool, boost: float) -> float:
    """Step 8 of M-ISVM, for the margins y·f(x) of the current row and the candidate."""
    log_p = min(0.0, max(0.0, 1 - current) - max(0.0, 1 - candidate))
    if stuck:
        return min(0.0, math.log(boost) + log_p)
    if log_p == 0 and same_class:
        return min(0.0, current - candidate)
    return log_p


def paper_chain(
    margins: np.ndarray, labels: np.ndarray, length: int, patience: int, boost: float, rng: np.random.Generator
) -> np.ndarray:
    """Chain(f, pool, N): the positions of `length` rows, drawn with replacement. A chain that crawls ends uniformly."""
    kept, state = rng.integers(len(margins), size=length), np.array([1, 0])
    for _ in range(CANDIDATES_PER_ROW):
        if state[0] >= length:
            break
        candidates, allowances = rng.integers(len(margins), size=length), rng.standard_exponential(length)
        _walk(margins, labels, candidates, allowances, patience, boost, kept, state)
    return kept


@compiled(reads(float64), INDEX, INDEX, reads(float64), int64, float64, int64[::1], int64[::1])
def _walk(
    margins: np.ndarray,
    labels: np.ndarray,
    candidates: np.ndarray,
    allowances: np.ndarray,
    patience: int,
    boost: float,
    kept: np.ndarray,
    state: np.ndarray,
) -> None:
    """`state` holds the number of rows kept and the run of rejections, from one call to the next."""
    for i in range(len(candidates)):
        if state[0] == len(kept):
            return
        current, row = kept[state[0] - 1], candidates[i]
        same_class, stuck = labels[current] == labels[row], state[1] >= patience
        if -log_acceptance(margins[current], margins[row], same_class, stuck, boost) <= allowances[i]:
            kept[state[0]] = row
            state[0], state[1] = state[0] + 1, 0
        else:
            state[1] += 1
