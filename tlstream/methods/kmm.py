"""Kernel mean matching: weights that make the source's rows look like the target's."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import brentq
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from tlstream.kernels.kernel import Kernel
from tlstream.kernels.nystroem import Nystroem, draw, median_gamma, stack
from tlstream.methods.constraints import Interval, check_parameters
from tlstream.methods.inputs import features, one_line_errors

SOLVED_ROWS = 50_000  # a larger source is solved on a sample, whose weight function then serves every row
CHECKED_ROWS = 512  # rows a side on which the part of the MMD that the low rank misses is measured
UNEXPLAINED = 0.25  # of the target's squared mean embedding; domains that leave more do not overlap
NEWTON_STEPS, SETTLED = 500, 1e-6  # a cap; the loop ends when no weight changes by more than SETTLED
JITTER, LEAST_JITTER = 1e-6, 1e-14  # the first as a share of the ridge: the Hessian stays definite with no free weight
LINE_TOL = 1e-3  # the relative precision of a step's length, which may be tiny


class NoOverlapWarning(UserWarning):
    """No weighting of the source resembles the target."""


class KMM(BaseEstimator):
    """Kernel mean matching: estimate P_target(x) / P_source(x) at each source row, without labels.

    Minimises MMD² + ridge · (1/nS + 1/nT) · mean((β - 1)²) over weights 0 ≤ β ≤ `bound` with mean 1, in the span of
    `n_components` landmarks. Columns are not rescaled.

    Parameters
    ----------
    gamma : float, default=None
        Of the kernel exp(-gamma‖x - x′‖²). None is 1 / the median squared distance within a domain.
    bound : float, default=1000
        The largest weight.
    ridge : float, default=0.3
        Pulls the weights towards 1.
    n_components : int, default=256
        Landmarks of the Nyström map. With no more rows than this in all, the solution is exact.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    weights_ : ndarray of shape (source rows,)
        β.
    effective_size_ : float
        (Σβ)² / Σβ²: how many evenly weighted rows the source is worth.
    mmd_before_, mmd_after_ : float
        The maximum mean discrepancy (not squared) without and with the weights.
    gamma_ : float
    overlap_ : bool
        False, with a `NoOverlapWarning`, when even the weighted source is far from the target.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(0, 1, (2000, 1)), rng.normal(0.5, 1, (2000, 1))
    >>> kmm = KMM().fit(source, target)
    >>> round(float(np.average(source[:, 0], weights=kmm.weights_)), 1), kmm.overlap_
    (0.5, True)
    """

    _parameter_constraints: ClassVar[dict] = {
        "gamma": [Interval(Real, 0, None, closed="neither"), None],
        "bound": [Interval(Real, 1, None, closed="neither")],
        "ridge": [Interval(Real, 1e-8, None, closed="left")],
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        gamma: float | None = None,
        *,
        bound: float = 1000.0,
        ridge: float = 0.3,
        n_components: int = 256,
        random_state: Any = 0,
    ) -> None:
        self.gamma = gamma
        self.bound = bound
        self.ridge = ridge
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X_source: Any, X_target: Any) -> Self:
        check_parameters(self)
        with one_line_errors():
            validate_data(self, X_source, accept_sparse="csr", ensure_all_finite=False)
        self.match(features(self, X_source), features(self, X_target))
        if not self.overlap_:
            warnings.warn(
                f"the source and the target do not overlap (MMD {self.mmd_before_:.2f}, and {self.mmd_after_:.2f} "
                "after weighting), so the weights are no density ratio; scale each domain, or label more target rows",
                NoOverlapWarning,
                stacklevel=2,
            )
        return self

    def match(self, source: Any, target: Any) -> Self:
        """`fit` for float arrays that are already checked. It leaves the caller to read `overlap_`."""
        rng = np.random.default_rng(self.random_state)
        n_source, n_target = source.shape[0], target.shape[0]
        self.gamma_ = self.gamma or median_gamma([source, target], rng)
        theirs = target[draw(n_target, max(self.n_components // 2, self.n_components - n_source), rng)]
        ours = source[draw(n_source, self.n_components - theirs.shape[0], rng)]
        mapped = Nystroem(Kernel("rbf", self.gamma_), stack([ours, theirs]))
        goal = mapped.total(target, np.full(n_target, 1 / n_target))

        solved = draw(n_source, SOLVED_ROWS, rng)
        ridge = self.ridge * (1 / len(solved) + 1 / n_target)
        direction = _weight_function(mapped, source[solved], goal, ridge, self.bound)
        self.weights_ = _with_mean_one(mapped.dot(source, direction), self.bound)
        self.effective_size_ = float(n_source**2 / (self.weights_ @ self.weights_))

        shares = np.vstack([np.ones(n_source), self.weights_]) / n_source
        spanned = ((mapped.total(source, shares) - goal) ** 2).sum(axis=1)
        before, after = np.maximum(spanned + _residual_mmd(mapped, source, target, shares, rng), 0.0)
        self.mmd_before_, self.mmd_after_ = float(np.sqrt(before)), float(np.sqrt(after))
        # Two samples of one distribution already differ by up to 1/nS + 1/nT.
        self.overlap_ = bool(after <= UNEXPLAINED * (goal @ goal) + 1 / n_source + 1 / n_target)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _weight_function(mapped: Nystroem, X: Any, goal: np.ndarray, ridge: float, bound: float) -> np.ndarray:
    """The `w` for which β = clip(Zw + c, 0, bound) minimises ‖Zᵀβ/n - goal‖² + ridge · mean((β - 1)²) at mean 1.

    Z is the mapped rows. The dual in (w, c) is convex and piecewise quadratic, so Newton's method with an exact line
    search ends on it.
    """
    n, width = X.shape[0], mapped.width
    F = np.ones((n, width + 1))
    centre = mapped.transform(X, out=F[:, :width]).mean(axis=0)
    F[:, :width] -= centre
    wanted, penalty = np.append(goal - centre, 1.0), np.append(np.full(width, ridge), 0.0)
    dual, scores, free, curvature = np.zeros(width + 1), np.ones(n), np.ones(n, bool), F.T @ F / n
    damping = np.diag(penalty + JITTER * ridge + LEAST_JITTER)

    def slope(length: float) -> float:
        weights = np.clip(scores + length * change, 0, bound)
        return weights @ change / n + step @ (penalty * (dual + length * step) - wanted)

    for _ in range(NEWTON_STEPS):
        gradient = np.clip(scores, 0, bound) @ F / n - wanted + penalty * dual
        step = -cho_solve(cho_factor(curvature + damping), gradient)
        change = F @ step
        if np.abs(change).max() < SETTLED or slope(0.0) >= 0:
            break
        length = 1.0 if slope(1.0) <= 0 else brentq(slope, 0.0, 1.0, xtol=1e-300, rtol=LINE_TOL, disp=False)
        dual, scores = dual + length * step, scores + length * change
        was_free, free = free, (scores > 0) & (scores < bound)
        joined, left = F[free & ~was_free], F[was_free & ~free]
        curvature += (joined.T @ joined - left.T @ left) / n
    return dual[:width]


def _with_mean_one(scores: np.ndarray, bound: float) -> np.ndarray:
    shift = brentq(lambda c: np.clip(scores + c, 0, bound).mean() - 1, -scores.max(), 2 - scores.min())
    return np.clip(scores + shift, 0, bound)


def _residual_mmd(
    mapped: Nystroem, source: Any, target: Any, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The squared MMD outside the landmarks' span, for each row of `shares`. It is exact for small domains.

    Weights fitted inside the span would flatter themselves if they were judged there alone.
    """
    rows, coefs, sampled = [], [], []
    for X, side in ((source, shares), (target, np.full((len(shares), target.shape[0]), -1 / target.shape[0]))):
        picked = draw(X.shape[0], CHECKED_ROWS, rng)
        rows.append(X[picked])
        sampled.append(np.full(len(picked), len(picked) / X.shape[0]))
        coefs.append(side[:, picked] / sampled[-1])
    both, coef = stack(rows), np.hstack(coefs)
    Z = mapped.transform(both)
    whole = (mapped.kernel.expand(both, both, coef.T).T * coef).sum(axis=1)
    # Scaling a sample up counts each row's product with itself too often. Where the sample's noise
    # hides the rest, the floor is those products for the rows left out.
    kept = np.concatenate(sampled)
    own = coef**2 * (1 - kept) * (1 - (Z**2).sum(axis=1))
    return np.maximum(whole - ((coef @ Z) ** 2).sum(axis=1) - own.sum(axis=1), own @ kept)
