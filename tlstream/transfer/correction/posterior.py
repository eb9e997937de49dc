"""The correction: the experts' opinion, plus what the labels say is wrong with it."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlstream.transfer.correction.likelihoods import Likelihood, Numbers
from tlstream.transfer.correction.priors import ALONE, TRUSTING, WARY, Belief, belief_odds, block_prior, shared_prior
from tlstream.transfer.correction.solver import Observed, Solution, solve
from tlstream.transfer.experts.learning import LearningExpert
from tlstream.transfer.features.batch import Basis, Batch
from tlstream.transfer.panel import Panel

MOST_GAINS = 128  # then they join the covariance, which a commit has to write again
LEAST_ERROR = 0.01  # squared errors on classes below this differ by luck
WARY_NOISE = 0.25  # of the labels' variance
EVEN_ROWS = 4.0  # for each class, that the labels' shares start from
FREEDOM, FREEDOM_PER_LABEL = 4.0, 0.1  # numbers have Student's noise, so that no one of a few labels rules the fit
WARY_FROM, WARY_UNTIL = 3, 1024  # labels; later, the evidence moves the trusting prior far enough by itself


class Described(NamedTuple):
    """Rows as the correction sees them: the experts' latent scores, the opinion without labels, and the features."""

    scores: np.ndarray
    start: np.ndarray
    features: np.ndarray
    scale: np.ndarray

    def take(self, rows: np.ndarray) -> "Described":
        return Described(*(part[rows] for part in self))


class Labelled(NamedTuple):
    """`offset` is added to these rows' latent scores and to no others'. `fair` is whether their class shares count."""

    Y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    fair: bool

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.Y[rows], self.weights[rows], self.offset[rows], self.fair)


def adapted(panel: Panel, batch: Batch, Y: np.ndarray) -> Likelihood:
    """A copy of the panel's likelihood, with what these labels show of a number's units, sign and spread."""
    likelihood = copy.copy(panel.likelihood)
    if isinstance(likelihood, Numbers) and len(Y):
        if not panel.active:
            likelihood = Numbers.like(Y, likelihood.noise)
        else:
            start = panel.start(batch)
            likelihood.learn_power(start, likelihood.latent(Y, True) - start)
        likelihood.floor = np.where((Y >= 0).all(axis=0), likelihood.floor, -np.inf)
    return likelihood


def _own_features(panel: Panel, start: np.ndarray) -> np.ndarray:
    own = np.ones((len(start), 1 + panel.swaps * start.shape[1]))
    if panel.swaps:
        own[:, 1:] = (start - panel.centre) / (panel.spread or 1.0)
    return own


def _scores(
    panel: Panel, likelihood: Likelihood, learners: Sequence[LearningExpert], batch: Batch, serials: np.ndarray | None
) -> np.ndarray:
    said = [expert.scores(batch) for expert in learners]
    if serials is not None:
        said = [expert.held_out.over(serials, scores) for expert, scores in zip(learners, said, strict=True)]
    latent = [
        likelihood.latent(scores, expert.exact)[:, :, None] for expert, scores in zip(learners, said, strict=True)
    ]
    return np.concatenate([batch[panel], *latent], axis=2)


def describe(
    panel: Panel,
    likelihood: Likelihood,
    learners: Sequence[LearningExpert],
    batch: Batch,
    serials: np.ndarray | None = None,
) -> Described:
    """With the `serials` of labelled rows, experts that have learned them give their held-out scores."""
    start = panel.start(batch)
    features = np.hstack([_own_features(panel, start), *(block.features(batch) for block in panel.blocks.values())])
    scale = likelihood.scale(start)
    return Described(_scores(panel, likelihood, learners, batch, serials), start, features * scale[:, None], scale)


class Fitted(NamedTuple):
    """Under one belief: the weight of each expert's latent scores, a constant, and the solution."""

    experts: np.ndarray
    constant: np.ndarray
    solution: Solution


def fit_belief(
    panel: Panel,
    likelihood: Likelihood,
    learners: Sequence[LearningExpert],
    rows: Described,
    labels: Labelled,
    belief: Belief,
) -> Fitted:
    count, noise, flat = len(panel.active), likelihood.noise or 1.0, panel.usual
    if not belief.trusts and len(labels.Y):
        if panel.classes is None:
            latent = likelihood.latent(labels.Y, True)
            flat = np.average(latent, axis=0, weights=labels.weights)
            noise = WARY_NOISE * (float(latent.var(axis=0).mean()) or noise)
        else:
            shares = (labels.weights @ labels.Y + EVEN_ROWS) / (labels.weights.sum() + EVEN_ROWS * labels.Y.shape[1])
            flat = likelihood.latent((shares if labels.fair else panel.expected)[None], True)[0]
    usable = np.array([belief.uses or not expert.uses_source or not count for expert in learners], bool)
    learning = (
        np.array([expert.weight for expert in learners])
        * usable
        * (belief.trusts or not count or np.array([not e.uses_source for e in learners], bool))
    )
    learning /= max(1.0, learning.sum())
    # Each row of `mixes` is a sum of the experts' scores and, last, of a constant.
    unit, opinion = np.eye(count + len(learners) + 2), np.r_[panel.weights, np.zeros(len(learners) + 2)]
    base = opinion if belief.trusts and count else unit[-1]
    start = (1 - learning.sum()) * base + learning @ unit[count:-2]
    mixes = np.vstack(
        [
            (opinion - unit[-2]) * bool(count),
            np.sqrt(panel.weights)[:, None] * (unit[:count] - opinion),
            usable[:, None] * (unit[count:-2] - base),
        ]
    )
    constants = np.stack([panel.centre, flat], axis=1)
    first = rows.scores @ start[:-2] + constants @ start[-2:] + labels.offset
    shared = rows.scores @ mixes[:, :-2].T + constants @ mixes[:, -2:].T
    observed = Observed(first, shared, rows.features, labels.Y, labels.weights / rows.scale**2)
    priors = (
        block_prior(panel, panel.widths, belief, noise, len(first), labels.fair),
        shared_prior(panel, len(learners), belief),
    )
    solution = solve(
        observed, likelihood, *priors, noise, (FREEDOM + FREEDOM_PER_LABEL * len(first)) * (panel.classes is None)
    )
    total = start + solution.shared @ mixes
    return Fitted(total[:-2], constants @ total[-2:], solution)


class Posterior:
    """F = the experts' latent scores · `experts` + `constant` + features · `weights`.

    Each output's weights have the covariance `covariance` - GᵀG, where G are the `gains` of the labels since the fit.
    """

    def __init__(self, fits: Sequence[Fitted], odds: np.ndarray) -> None:
        self.experts = odds @ np.array([fit.experts for fit in fits])
        self.constant = odds @ np.array([fit.constant for fit in fits])
        self.weights = np.tensordot(odds, [fit.solution.weights for fit in fits], 1)
        likeliest = fits[int(odds.argmax())].solution
        self.covariance, self.noise = likeliest.covariance().astype(np.float32), likeliest.noise
        self.gains = np.empty((0, len(self.weights)), np.float32)

    @classmethod
    def fit(
        cls, panel: Panel, likelihood: Likelihood, learners: Sequence[LearningExpert], rows: Described, labels: Labelled
    ) -> tuple["Posterior", np.ndarray, np.ndarray]:
        """The posterior, and each row's latent scores and their variance with its label left out.

        It is an average over two beliefs, by how well each predicts held-out labels: that the sources are about
        right, and that they are not.
        """
        beliefs = [TRUSTING if panel.active else ALONE]
        beliefs += [WARY] * bool(panel.active and labels.fair and WARY_FROM <= len(labels.Y) <= WARY_UNTIL)
        fits, odds = [fit_belief(panel, likelihood, learners, rows, labels, belief) for belief in beliefs], np.ones(1)
        held_out = np.array([fit.solution.held_out for fit in fits])
        if len(fits) > 1:
            errors = [
                ((likelihood.answer(F, rows.start) - labels.Y) ** 2).sum(axis=1) / rows.scale**2 for F in held_out
            ]
            floor = 1e-300 if panel.classes is None else LEAST_ERROR
            means = np.average(errors, axis=1, weights=labels.weights) + floor
            odds = belief_odds(panel, min(labels.weights.sum(), len(labels.Y)), means)
        return cls(fits, odds), np.tensordot(odds, held_out, 1), fits[int(odds.argmax())].solution.variance

    def latent(self, rows: Described) -> np.ndarray:
        return rows.scores @ self.experts + self.constant + rows.features @ self.weights

    def predict(
        self, panel: Panel, likelihood: Likelihood, learners: Sequence[LearningExpert], batch: Batch
    ) -> np.ndarray:
        """`latent`, without forming the features: each block's weights are folded into its matrix."""
        start = panel.start(batch)
        own = _own_features(panel, start)
        if not self._folded:
            parts = np.split(
                self.weights, np.cumsum([own.shape[1], *(b.matrix.shape[1] for b in panel.blocks.values())])
            )
            blocks = zip(panel.blocks.values(), parts[1:], strict=False)
            self._folded[:] = [(block.basis, block.matrix @ w, block.centre @ w) for block, w in blocks if w.any()]
        change = own @ self.weights[: own.shape[1]]
        for basis, matrix, centre in self._folded:
            change += batch[basis] @ matrix - centre
        F = _scores(panel, likelihood, learners, batch, None) @ self.experts + self.constant
        return F + likelihood.scale(start)[:, None] * change

    @cached_property
    def _folded(self) -> list[tuple[Basis, np.ndarray, np.ndarray]]:
        return []

    @cached_property
    def level_variance(self) -> float:
        return max(float(self.covariance[0, 0] - self.gains[:, 0] @ self.gains[:, 0]), 0.0)

    def times_covariance(self, features: np.ndarray) -> np.ndarray:
        features = features.astype(np.float32)
        return features @ self.covariance - (features @ self.gains.T) @ self.gains

    def updated(self, likelihood: Likelihood, rows: Described, labels: Labelled) -> "Posterior":
        """After a Kalman step on a few more labels. The experts' weights and the variances wait for the next fit."""
        step, curvature = likelihood.step(self.latent(rows) + labels.offset, labels.Y)
        pull = self.times_covariance(rows.features).astype(float)
        noise = self.noise * rows.scale**2 / (labels.weights * curvature)
        # The covariance is float32, so rounding must not make it seem negative.
        values, vectors = np.linalg.eigh(pull @ rows.features.T / np.sqrt(np.outer(noise, noise)))
        whiten = (vectors / np.sqrt(np.maximum(values, 0.0) + 1 + 1e-5 * abs(values[-1]))).T / np.sqrt(noise)
        gains, posterior = whiten @ pull, copy.copy(self)
        for derived in ("_folded", "level_variance"):
            vars(posterior).pop(derived, None)
        posterior.weights = self.weights + gains.T @ (whiten @ step)
        posterior.gains = np.vstack([self.gains, gains], dtype=np.float32)
        if len(gains := posterior.gains) >= MOST_GAINS:
            posterior.covariance, posterior.gains = self.covariance - gains.T @ gains, gains[:0]
        return posterior
