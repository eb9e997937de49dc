"""A quick search for an SVM's scale, C and gamma. Effort is counted in rows, not seconds, so it repeats exactly."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit

from tlstream.kernels.pool import ranks
from tlstream.kernels.scaling import divided
from tlstream.methods.copies import originals
from tlstream.methods.svm.markov_svc import MarkovSVC
from tlstream.transfer.features.ridge import unexplained
from tlstream.transfer.sources.svr import PoolSVR

SEARCH_FROM = 30  # rows; fewer cannot tell settings apart
TRAINED = 2000  # rows, and twice as many judge
MOST_TRAINED = 16_000  # rows, for the closer look
WORK = 2.5e9  # rows × support vectors × (values in a row + 30), for one fit of the closer look
MOST_STEPS = 8  # of one descent
LEAST_GAIN = 0.995  # a step must take the loss below this share of what it was
LEAST_LOG_C, MOST_LOG_C = -3, 8  # beyond these a fit is flat, or slow
RAISED_SHARE, MOST_WEIGHT = 0.2, 50.0  # a rare class is weighted up to this much of an equal share, by this at most
MANY_CLASSES = 64  # a fit has a machine for every pair, so beyond this only one setting is searched
Setting = tuple[int, float, float]  # which scale, log2 C, log2 gamma


class Trial:
    """Scores settings on fixed folds. Rare classes are drawn more often and weigh more, so that "never" cannot win."""

    def __init__(
        self, X: Any, y: np.ndarray, classify: bool, units: Sequence[np.ndarray], trained: int, rng: np.random.Generator
    ) -> None:
        self.classify, self.support = classify, 0
        groups = np.unique(y, return_inverse=True)[1] if classify else np.zeros(len(y), int)
        counts, room = np.bincount(groups), 3 * trained
        quota = np.ceil(room * np.maximum(counts / len(y), RAISED_SHARE / len(counts)))
        places = ranks(groups, rng.random(len(y)))
        rows = np.flatnonzero(places < quota[groups])
        self.y, self.views = (groups if classify else y)[rows], [divided(X[rows], unit) for unit in units]
        self.stands_for = (counts / np.minimum(counts, quota))[groups[rows]] * len(rows) / len(y)
        raised = RAISED_SHARE * len(rows) / len(counts) / np.minimum(counts, quota)
        self.weights = np.clip(raised, 1, MOST_WEIGHT)[groups[rows]]
        # A row and its copies are judged in the same fold.
        firsts, family = np.unique(originals(self.views[0], self.y), return_inverse=True)
        if len(firsts) < SEARCH_FROM:
            firsts = family = np.arange(len(rows))
        firsts = rows[firsts]
        turn = ((ranks(groups[firsts], places[firsts]) + 0.5) / np.bincount(groups[firsts])[groups[firsts]])[family]
        judged = max(0.25, 1 - trained / len(firsts))
        starts = np.arange(4) / 4 if len(firsts) <= trained / 2 else np.arange(2) / 2 if judged < 0.4 else [0.0]
        self.folds = [(turn >= start) & (turn < start + judged) for start in starts]
        self.loss = cache(self._loss)

    def _loss(self, setting: Setting) -> float:
        X, C, gamma = self.views[setting[0]], 2.0 ** setting[1], 2.0 ** setting[2]
        judge = self._errors if self.classify else self._distances
        return float(np.concatenate([judge(X, out, C, gamma) for out in self.folds if 0 < out.sum() < len(out)]).mean())

    def _errors(self, X: Any, out: np.ndarray, C: float, gamma: float) -> np.ndarray:
        svm = MarkovSVC(C=C, gamma=gamma).partial_fit(X[~out], self.y[~out], np.unique(self.y), self.weights[~out])
        self.support = int(svm.n_support_.sum())
        scores, y = svm.decision_function(X[out]), self.y[out]
        margins = scores * (2 * y - 1) if scores.ndim == 1 else scores[np.arange(len(y)), y]
        # A softened error tells settings apart even when they make the same few mistakes.
        return self.weights[out] * expit(-12 * margins)

    def _distances(self, X: Any, out: np.ndarray, C: float, gamma: float) -> np.ndarray:
        svr = PoolSVR(X[~out], self.y[~out], C, gamma, np.ones((~out).sum()))
        self.support = len(svr.coef)
        return np.linalg.norm(svr.predict(X[out]) - self.y[out], axis=1)

    def unexplained(self, setting: Setting) -> float:
        """The held-out share of the labels' variance that an SVM with this setting misses."""
        X, C, gamma, out = self.views[setting[0]], 2.0 ** setting[1], 2.0 ** setting[2], self.folds[0]
        if not 0 < out.sum() < len(out):
            return 1.0
        if not self.classify:
            said = PoolSVR(X[~out], self.y[~out], C, gamma, self.stands_for[~out]).predict(X[out])
            return unexplained(said, self.y[out], self.stands_for[out])
        classes = np.unique(self.y)
        said = MarkovSVC(C=C, gamma=gamma).partial_fit(X[~out], self.y[~out], classes).predict_proba(X[out])
        said *= np.bincount(self.y, self.stands_for) / np.bincount(self.y)
        said /= said.sum(axis=1, keepdims=True)
        return unexplained(said, np.eye(len(classes))[self.y[out]], self.stands_for[out])


def descend(loss: Callable[[Setting], float], start: Setting, moves: Sequence[tuple[float, float]]) -> Setting:
    """Walk in the first direction that helps, for as long as it does."""
    best, moves = start, list(moves)
    for _ in range(MOST_STEPS):
        for move in moves:
            tried = (best[0], best[1] + move[0], best[2] + move[1])
            if (not move[0] or LEAST_LOG_C <= tried[1] <= MOST_LOG_C) and loss(tried) < LEAST_GAIN * loss(best):
                best = tried
                moves.insert(0, moves.pop(moves.index(move)))
                break
        else:
            break
    return best


def search(
    X: Any,
    y: np.ndarray,
    classify: bool,
    scales: Sequence[tuple[np.ndarray, float]],
    C: float | None,
    gamma: float | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float, float, float]:
    """The best units, C and gamma, and the share of the labels' variance that they leave unexplained.

    `scales` offers units, each with a first guess at gamma. A given value is kept.
    """
    units = [unit for unit, _ in scales]
    starts = [
        (i, math.log2(C or (4 if classify else 1)), math.log2(gamma or guess)) for i, (_, guess) in enumerate(scales)
    ]
    moves = [(0.0, 1.5), (0.0, -1.5)] * (gamma is None) + [(2.0, 0.0), (-2.0, 0.0)] * (C is None)
    moves += [(2.0, -1.5), (-2.0, 1.5)] * (C is None and gamma is None)
    if classify and len(np.unique(y)) > MANY_CLASSES:
        starts, moves = starts[:1], moves[:2]
    trial = Trial(X, y, classify, units, TRAINED, rng)
    best = descend(trial.loss, min(starts, key=lambda start: trial.loss(start) * (1 + 0.03 * start[0])), moves)
    # More rows bear a sharper kernel, so look again with as many as can be afforded.
    cost = (
        trial.support
        / TRAINED
        * (X.size / len(y) + 30)
        * (math.sqrt(len(np.unique(y)) / 2) if classify else 4 * y.shape[1])
    )
    closer = int(min(math.sqrt(WORK / max(cost, 1.0)), MOST_TRAINED, 0.75 * len(y)))
    if closer > 1.5 * TRAINED:
        trial = Trial(X, y, classify, units, closer, rng)
        best = descend(trial.loss, best, moves)
    return units[best[0]], C or 2.0 ** best[1], gamma or 2.0 ** best[2], trial.unexplained(best)
