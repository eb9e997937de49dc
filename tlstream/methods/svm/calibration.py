"""Probabilities from class scores: softmax(slope · scores), with one slope for each winning class.

There is no offset, so the likeliest class is always the predicted one. Separate slopes make up for it when the
classes differ in size.
"""

import copy

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from tlstream.methods.svm.examples import Examples
from tlstream.methods.svm.machines import Machines

# Support vectors are held out a fold at a time, until about ENOUGH_SUPPORT of them have been scored.
FOLDS, ENOUGH_SUPPORT = 5, 600
# Other rows need no refit, so more are scored.
OTHER_ROWS = 4000
# A class that wins fewer rows than this keeps the slope that all share.
FEWEST_WINS = 20
# One slope is too coarse to show an error this small in the held-out models.
FOLD_TOL = 0.2
# The log of a slope is sought between all but even odds and all but certainty, to 1%.
LOG_SLOPES, LOG_SLOPE_TOL = (-5, 7), 0.01


def probabilities(scores: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    odds = np.exp((scores - scores.max(axis=0)) * slopes[scores.argmax(axis=0)])
    return (odds / odds.sum(axis=0)).T


def fit_slopes(machines: Machines, aside: Examples) -> np.ndarray:
    """The slopes that best explain held-out scores. `aside` stands for all rows outside the pool."""
    slopes, present = np.ones(len(machines.present)), np.flatnonzero(machines.present)
    if not machines.support.any():
        return slopes
    scores, labels, weights = (np.concatenate(part, axis=-1) for part in zip(*_held_out(machines, aside), strict=True))
    scores, labels, winners = scores[present], np.searchsorted(present, labels), scores.argmax(axis=0)
    slopes[:] = _slope(scores, labels, weights)
    for label in present:
        if np.count_nonzero(won := winners == label) >= FEWEST_WINS:
            slopes[label] = _slope(scores[:, won], labels[won], weights[won])
    return slopes


def _held_out(machines: Machines, aside: Examples) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Scores, labels and weights of a sample of the stream, each row scored by a model that did not use it."""
    pool, rng = machines.pool, np.random.default_rng(0)
    # Leaving out a row that is not a support vector changes nothing.
    others = Examples.stack([aside, pool.take(np.flatnonzero(~machines.support))])
    share = min(1, OTHER_ROWS / max(1, len(others)))
    odds = np.minimum(1, np.maximum(share, OTHER_ROWS * others.weights / others.weights.sum()))
    sampled = np.flatnonzero(rng.random(len(others)) < odds)
    others = others.take(sampled)
    found = [(machines.scores(others.rows), others.labels, others.weights / odds[sampled])]

    support = rng.permutation(np.flatnonzero(machines.support))
    support = support[np.argsort(pool.labels[support], kind="stable")]
    stride = max(FOLDS, len(support) // ENOUGH_SUPPORT)
    count = min(FOLDS, len(support), max(1, round(ENOUGH_SUPPORT * stride / len(support))))
    folds = [support[start::stride].copy() for start in range(count)]
    for fold in folds:
        without, factors = copy.copy(machines), np.ones(len(pool))
        factors[fold] = 1 - 1 / pool.copies[fold]
        without.reweigh(factors, without.alpha, 1)
        without.solve(without.present, FOLD_TOL, 1)
        weights = pool.weights[fold] * len(support) / sum(map(len, folds))
        found.append((without.scores(pool.rows.take(fold)), pool.labels[fold], weights))
    return found


def _slope(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    # As in Platt's method, n rows without a mistake justify odds of n + 1 and no more.
    doubt = 2 / (len(labels) + 2)
    targets = np.full(scores.shape, doubt / len(scores))
    targets[labels, np.arange(len(labels))] += 1 - doubt
    targets *= weights

    def loss(log_slope: float) -> float:
        return -(targets * log_softmax(scores * np.exp(log_slope), axis=0)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=LOG_SLOPES, method="bounded", options={"xatol": LOG_SLOPE_TOL}).x))
