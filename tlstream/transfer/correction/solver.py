"""Bayesian ridge regression whose prior variances follow the evidence, and its leave-one-out predictions.

For labelled row i and output o, with features φ in blocks and scores U whose coefficients u all outputs share:

    F[i, o] = start[i, o] + U[i, o] · u + φ[i] · w[:, o],    w ~ N(0, its block's variance),    u likewise.

Each round takes a Newton step and then re-estimates each variance by MacKay's rule, held towards its usual value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri

from tlstream.transfer.correction.likelihoods import Likelihood

ROUNDS = 5  # each costs a factorisation, and the priors keep the variances from moving far
ROUNDING = 1e-9  # of the shared scores' squares, added to keep equal experts apart
NOISE_FIRMNESS = 4.0  # how many labels the usual noise counts for
LONGEST_STEP = 1.5  # in log odds, as a root mean square; Newton's full step can overshoot
LARGEST_VARIANCE = 1e7  # against the noise's, so that labels without noise leave the system solvable


class Observed(NamedTuple):
    """Labelled rows. `weights` divide each row's noise variance."""

    start: np.ndarray
    shared: np.ndarray
    features: np.ndarray
    Y: np.ndarray
    weights: np.ndarray


class Prior(NamedTuple):
    """Each feature's block, and each block's usual variance and how many features' worth of evidence holds it there."""

    blocks: np.ndarray
    variances: np.ndarray
    firmness: np.ndarray
    common_firmness: float = np.inf
    """The same for a factor that all the variances share, so that small blocks learn from the others."""

    def reestimated(self, squares: np.ndarray, determined: np.ndarray) -> np.ndarray:
        """From each feature's squared weights, and how many of them the labels and not the prior have settled."""
        squares, determined = (np.bincount(self.blocks, part, len(self.variances)) for part in (squares, determined))
        determined = np.maximum(determined, 0.0)
        common = 1 + ((squares / self.variances).sum() - determined.sum()) / (determined.sum() + self.common_firmness)
        return (squares + self.firmness * common * self.variances) / (determined + self.firmness)


def _inverse_factor(M: np.ndarray) -> np.ndarray:
    """The lower triangular L with LᵀL = M⁻¹, for a positive definite matrix or each in a stack, in M's place."""
    for each in M.reshape(-1, *M.shape[-2:]) if M.size else ():
        each[:] = dtrtri(dpotrf(each.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    return M


def _lower_times(L: np.ndarray, B: np.ndarray) -> np.ndarray:
    """L @ B. For one triangular matrix, BLAS needs half the work."""
    return L @ B if L.ndim > 2 or not B.size else dtrmm(1.0, L.T, B.T, side=1).T


def _squares(M: np.ndarray) -> np.ndarray:
    """The diagonal of MᵀM."""
    return np.einsum("...ij,...ij->...j", M, M)


class Whitened:
    """r = Aw + e with w and e standard normal, solved through the smaller of AAᵀ and AᵀA. A may be a stack.

    Q = (AAᵀ + I)⁻¹ turns r into the residuals of the fit, and w = AᵀQr.
    """

    def __init__(self, A: np.ndarray) -> None:
        self.A, self.dual = A, A.shape[-2] <= A.shape[-1]
        self._wide = A if self.dual else A.mT
        gram, diagonal = self._wide @ self._wide.mT, np.arange(min(A.shape[-2:]))
        gram[..., diagonal, diagonal] += 1
        self._factor = _inverse_factor(gram)

    def _solved(self, R: np.ndarray) -> np.ndarray:
        return self._factor.mT @ (self._factor @ R)

    @cached_property
    def _half(self) -> np.ndarray:
        """H, for which HᵀH is AᵀQA in the dual form and I - Q in the primal."""
        return _lower_times(self._factor, self._wide)

    def residuals(self, R: np.ndarray) -> np.ndarray:
        return self._solved(R) if self.dual else R - self.A @ self._solved(self.A.mT @ R)

    def determined(self) -> np.ndarray:
        """For each feature, the share of its prior variance that the rows remove."""
        return _squares(self._half) if self.dual else 1 - _squares(self._factor)

    def diagonal(self) -> np.ndarray:
        """Q's: one minus each row's leverage."""
        return np.maximum(_squares(self._factor) if self.dual else 1 - _squares(self._half), 1e-12)

    def covariance(self) -> np.ndarray:
        return np.eye(self.A.shape[-1]) - self._half.mT @ self._half if self.dual else self._factor.mT @ self._factor


@dataclass
class Solution:
    shared: np.ndarray
    weights: np.ndarray
    noise: float
    """The variance at unit weight and curvature."""
    held_out: np.ndarray
    """Each row's F, had its label been left out."""
    variance: np.ndarray
    """The variance of that."""
    system: Whitened
    deviations: np.ndarray

    def covariance(self) -> np.ndarray:
        """Of each output's weights."""
        return self.system.covariance() * np.outer(self.deviations, self.deviations)


def solve(
    observed: Observed, likelihood: Likelihood, prior: Prior, shared_prior: Prior, noise: float, freedom: float = 0.0
) -> Solution:
    """`noise` is the usual variance of a label, if the likelihood has one. With `freedom`, it is Student's."""
    start, U, features, Y, weights = observed
    (rows, outputs), usual_noise, F = start.shape, noise, start
    variances, shared_variances = prior.variances, shared_prior.variances
    for turn in range(ROUNDS if rows else 1):
        step, curvature = likelihood.step(F, Y)
        if freedom and turn:
            curvature = (freedom + 1) / (freedom + weights * (step**2).mean(axis=1) / noise)
        root = np.sqrt(weights * curvature / noise)[:, None]
        deviations = np.sqrt(np.minimum(variances, LARGEST_VARIANCE * noise))[prior.blocks]
        system = Whitened(np.einsum("i,ij,j->ij", root[:, 0], features, deviations))
        shared_deviations = np.sqrt(shared_variances)[shared_prior.blocks]
        wanted, scores = root * (F - start + step), (root[:, :, None] * U * shared_deviations).reshape(-1, U.shape[2])
        left = system.residuals(np.hstack([wanted, scores.reshape(rows, outputs * U.shape[2])]))
        left, scores_left = left[:, :outputs], left[:, outputs:].reshape(scores.shape)
        precision = scores.T @ scores_left + np.diag(1 + ROUNDING * (scores**2).sum(axis=0))
        shared_covariance = np.linalg.inv(precision)
        u = shared_covariance @ (scores_left.T @ wanted.ravel())
        left, u = left - (scores_left @ u).reshape(rows, outputs), shared_deviations * u
        w = deviations[:, None] * (system.A.T @ left)
        if turn == ROUNDS - 1 or not rows:
            break
        change = start + U @ u + features @ w - F
        length = np.sqrt(np.mean(change**2)) / LONGEST_STEP if likelihood.noise is None else 1.0
        F = F + change / max(length, 1.0)
        determined = likelihood.outputs * system.determined()
        shared_determined = 1 - np.diag(shared_covariance)
        variances = prior.reestimated((w * w).sum(axis=1), determined)
        shared_variances = shared_prior.reestimated(u * u, shared_determined)
        if likelihood.noise is not None:
            free = max(min(weights.sum(), rows) * likelihood.outputs - determined.sum() - shared_determined.sum(), 0.0)
            noise = (noise * (left**2).sum() + NOISE_FIRMNESS * usual_noise) / (free + NOISE_FIRMNESS)
    # Leaving a row out changes u too, and that ties its outputs together.
    kept, E = system.diagonal()[:, None, None], scores_left.reshape(U.shape)
    tied = E @ np.linalg.solve(kept * precision - E.mT @ E, E.mT @ left[:, :, None])
    missed = ((left[:, :, None] + tied) / kept)[:, :, 0]
    variance = (1 / kept[:, 0, 0] - 1) / root[:, 0] ** 2
    return Solution(u, w, noise, start + (wanted - missed) / root, variance, system, deviations)
