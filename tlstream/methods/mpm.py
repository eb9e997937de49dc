"""The transfer minimax probability machine (TL-MPM), as mathematics on class moments.

For classes x and y, with m = x̄ - ȳ and the rows of U the gaps between the target's and the source's means:

    minimise J(a) = σx + σy + λτ  subject to aᵀm = 1,  where σ = √(aᵀΣa) and τ = ‖Ua‖.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from tlstream.errors import InputError
from tlstream.methods.matrix.votes import class_pairs
from tlstream.methods.moments import ClassMoments

FLOOR = 1e-11  # relative to a feature's own scale; keeps singular covariances factorable
MAX_ROUNDS = 1000  # a cap; a solve ends when a round gains no more than `tol`
NEWTON_STEPS, ON_SPHERE = 50, 1 + 1e-12  # a cap for the multiplier, which is found once ‖ν‖ / λ is within ON_SPHERE
SINGULAR = 1e-14  # a smaller share of a 2 x 2 matrix's scale is rounding error
SAME_MEANS = 1e-13  # means that differ by a smaller share are equal but for rounding
STILL_ALONG = 0.5  # an earlier normal had aᵀm = 1; below this, the means have moved too far to start from it


def worst_case_accuracy(spread: np.ndarray) -> np.ndarray:
    """α = κ² / (1 + κ²), where κ = 1 / (σx + σy + λτ)."""
    return 1.0 / (1.0 + spread**2)


def rounds(
    m: np.ndarray,
    cov_x: np.ndarray,
    cov_y: np.ndarray,
    gaps: np.ndarray,
    transfer: float,
    start: np.ndarray | None = None,
) -> Iterator[tuple[np.ndarray, tuple[float, float, float]]]:
    """Yield ever better `a`, each with (σx, σy, λτ). The covariances must be positive definite.

    A round bounds σ by (aᵀΣa / σ₀ + σ₀) / 2 at the last round's σ₀, and minimises ½aᵀMa + λτ exactly, with
    M = Σx/σx + Σy/σy. Bounding τ in the same way, as the paper does, crawls wherever τ tends to 0. The first
    σ₀ are those of `start`, a guess with aᵀm = 1, or else of m itself.
    """
    sides = np.concatenate([m[None], gaps])
    a = m / (m @ m) if start is None else start
    sigma_x, sigma_y = math.sqrt(a @ cov_x @ a), math.sqrt(a @ cov_y @ a)
    while True:
        M = cov_x * (sigma_y / sigma_x)
        M += cov_y
        _, solved, failed = dposv(M.T, sides.T, lower=True, overwrite_a=True)
        if failed:
            raise InputError("a class's covariance is not positive definite; rescale the features, or raise the ridge")
        solved *= sigma_y
        (mm, mx, my), (_, xx, xy), (_, _, yy) = (sides @ solved).tolist()
        nu_x, nu_y = _multiplier(xx - mx * mx / mm, xy - mx * my / mm, yy - my * my / mm, mx / mm, my / mm, transfer)
        a = solved @ ((1 + nu_x * mx + nu_y * my) / mm, -nu_x, -nu_y)
        along, gap_x, gap_y = (sides @ a).tolist()
        a /= along
        sigma_x, sigma_y = math.sqrt(a @ cov_x @ a), math.sqrt(a @ cov_y @ a)
        yield a, (sigma_x, sigma_y, transfer * math.hypot(gap_x, gap_y) / along)


def _multiplier(xx: float, xy: float, yy: float, ux: float, uy: float, radius: float) -> tuple[float, float]:
    """The dual of a round: maximise νᵀu - ½νᵀSν over ‖ν‖ ≤ λ, for the 2 x 2 matrix S = [[xx, xy], [xy, yy]].

    The answer is ν = (S + sI)⁻¹u for the least s ≥ 0 that fits, which Newton's method on 1/‖ν‖ nears from below.
    """
    if radius == 0 or ux == uy == 0:
        return 0.0, 0.0
    angle = math.atan2(2 * xy, xx - yy) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    middle, half = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    floor = SINGULAR * (abs(middle) + math.hypot(ux, uy) / radius)
    big, small = max(middle + half, floor), max(middle - half, floor)
    u, v = cos * ux + sin * uy, cos * uy - sin * ux
    shift = max(0.0, abs(u) / radius - big, abs(v) / radius - small)
    for _ in range(NEWTON_STEPS):
        p, q = u / (big + shift), v / (small + shift)
        length = math.hypot(p, q)
        if length <= radius * ON_SPHERE:
            break
        shift += (length / radius - 1) * length**2 / (p * p / (big + shift) + q * q / (small + shift))
    return cos * p - sin * q, sin * p + cos * q


def _solve(
    m: np.ndarray, cov_x: np.ndarray, cov_y: np.ndarray, gaps: np.ndarray, transfer: float, tol: float, last: np.ndarray
) -> tuple[np.ndarray, tuple[float, float, float]]:
    """Run `rounds` until one gains at most the share `tol`. After a few new rows, one from the `last` normal may do."""
    if (along := last @ m) > STILL_ALONG:
        a = last / along
        before = math.sqrt(a @ cov_x @ a) + math.sqrt(a @ cov_y @ a) + transfer * math.hypot(*(gaps @ a))
        best = next(rounds(m, cov_x, cov_y, gaps, transfer, a))
        if before <= (1 + tol) * sum(best[1]):
            return best
    previous = math.inf
    for best in islice(rounds(m, cov_x, cov_y, gaps, transfer), MAX_ROUNDS):
        objective = sum(best[1])
        if previous - objective <= tol * objective:
            break
        previous = objective
    return best


class Planes:
    """One TL-MPM hyperplane aᵀz = b for each pair of `classes`, in the order of `class_pairs`.

    A class that one side lacks takes the other's moments. A pair with equal means, or with a class that both lack,
    gets a = 0 and α = 0.

    Parameters
    ----------
    classes : sequence
    target, source : ClassMoments
        The moments of each domain. `source` may be None.
    transfer : float, default=0
        λ, the weight of the gaps between the domains' means.
    shrinkage : float, default=0
        How many target rows a source class's moments count for.
    ridge : float or ndarray of shape (features,), default=0
        ρ, which is added to the covariances' diagonals.
    eta : float, default=0.5
        The first class's share of the transfer term in b.
    tol : float, default=1e-10
        A solve ends when a round lowers the objective by no more than this share.

    Attributes
    ----------
    normals : ndarray of shape (pairs, features)
        a, which points to the pair's first class.
    offsets : ndarray of shape (pairs,)
        b.
    spreads : ndarray of shape (pairs, 3)
        σx, σy and λτ.
    known : ndarray of shape (classes,)
        Whether either domain has rows of the class.

    Examples
    --------
    >>> target = ClassMoments(1).update(np.array([[-3.0], [-1], [1], [3]]), np.array([0, 0, 1, 1]))
    >>> planes = Planes([0, 1], target)
    >>> planes.logits(np.array([[-2.0], [0.5]])).argmax(1).tolist(), planes.alpha.round(3).tolist()
    ([0, 1], [0.8])
    """

    def __init__(
        self,
        classes: Sequence[Any],
        target: ClassMoments,
        source: ClassMoments | None = None,
        *,
        transfer: float = 0.0,
        shrinkage: float = 0.0,
        ridge: float | np.ndarray = 0.0,
        eta: float = 0.5,
        tol: float = 1e-10,
    ) -> None:
        self.classes = list(classes)
        self.transfer, self.shrinkage, self.ridge, self.eta, self.tol = transfer, shrinkage, ridge, eta, tol
        self.pairs = class_pairs(len(classes))
        self.normals = np.zeros((len(self.pairs), target.means.shape[1]))
        self.offsets = np.zeros(len(self.pairs))
        self.spreads = np.full((len(self.pairs), 3), np.inf)
        self.refit(target, source)

    def refit(self, target: ClassMoments, source: ClassMoments | None, changed: Sequence[Any] | None = None) -> None:
        """Solve again the pairs that hold a class in `changed`, or all of them."""
        self.known, means, covariances, gaps = self._moments(target, source)
        stale = np.array([changed is None or label in changed for label in self.classes])
        self.normals, self.offsets, self.spreads = self.normals.copy(), self.offsets.copy(), self.spreads.copy()
        for pair in np.flatnonzero(stale[self.pairs].any(axis=1)).tolist():
            x, y = self.pairs[pair].tolist()
            m = means[x] - means[y]
            if self.known[x] and self.known[y] and (np.abs(m) > SAME_MEANS * np.abs(means[x])).any():
                problem = m, covariances[x], covariances[y], gaps.take((x, y), 0)
                a, spread = _solve(*problem, self.transfer, self.tol, self.normals[pair])
                b = a @ means[x] - (spread[0] + self.eta * spread[2]) / sum(spread)
                self.normals[pair], self.offsets[pair], self.spreads[pair] = a, b, spread
            else:
                self.normals[pair], self.offsets[pair], self.spreads[pair] = 0.0, 0.0, np.inf

    def _moments(self, target: ClassMoments, source: ClassMoments | None) -> tuple[np.ndarray, ...]:
        """Which classes have any rows, and their shrunk means, regularised covariances and gaps to the source."""
        own = target if target.classes == self.classes else target.aligned(self.classes)
        known, means, gaps = own.counts > 0, own.means, np.zeros(own.means.shape)
        if source is None:
            covariances = own.covariances.copy()
        else:
            theirs = source if source.classes == self.classes else source.aligned(self.classes)
            told = theirs.counts > 0
            share = np.divide(own.counts, own.counts + self.shrinkage, out=1.0 - told, where=known & told)[:, None]
            gaps = share * told[:, None] * (means - theirs.means)
            known, means = known | told, np.where(told[:, None], theirs.means + gaps, means)
            covariances = share[:, None] * own.covariances
            covariances += (1 - share[:, None]) * theirs.covariances
        if known.any():
            diagonals = np.einsum("kii->ki", covariances)
            scale = diagonals.max(axis=0) + np.ptp(means[known], axis=0) ** 2 / 4 + (gaps**2).max(axis=0)
            diagonals += self.ridge + FLOOR * np.where(scale > 0, scale, scale.max() or 1.0)
        return known, means, covariances, gaps

    @property
    def alpha(self) -> np.ndarray:
        """Each pair's worst-case accuracy, over all distributions that have these moments."""
        return worst_case_accuracy(self.spreads.sum(axis=1))

    def margins(self, Z: np.ndarray) -> np.ndarray:
        """aᵀz - b for every row and pair. The pair's two means lie 1 apart on this scale."""
        return Z @ self.normals.T - self.offsets

    def worst(self, margins: np.ndarray) -> np.ndarray:
        """For every row and class, its least margin against any other class; -inf for a class with no rows."""
        known, (firsts, seconds) = self.known, self.pairs.T
        pairwise = np.full((len(known), len(known), len(margins)), np.inf)
        pairwise[firsts, seconds], pairwise[seconds, firsts] = margins.T, -margins.T
        if known.all() and len(known) > 1:
            return pairwise.min(axis=1).T
        worst = pairwise[:, known].min(axis=1) if known.sum() > 1 else np.zeros(pairwise.shape[1:])
        return np.where(known, worst.T, -np.inf)

    def logits(self, Z: np.ndarray) -> np.ndarray:
        """Class scores whose softmax is, for two classes, the posterior of equally likely Gaussians along `a`."""
        return self.worst(self.margins(Z) / (2 * self.spreads[:, 0] * self.spreads[:, 1]))
