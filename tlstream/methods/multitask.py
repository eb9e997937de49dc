"""Parameter transfer on a KMM-weighted source: each domain's weights are w₀ + v, with w₀ shared.

    minimise ½(μ‖w₀‖² + Σ‖v‖²) + C Σ sᵢ lossᵢ,  where sᵢ is KMM's βᵢ for a source row and 1 for a target row.

Its dual is an ordinary SVM's, with G[i, j] = (1/μ + [same domain]) k(xᵢ, xⱼ) and one box for each row.
"""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from tlstream.errors import InputError
from tlstream.kernels.kernel import KINDS, Kernel
from tlstream.kernels.nystroem import default_gamma, draw, stack
from tlstream.methods.constraints import Interval, StrOptions, check_parameters
from tlstream.methods.copies import folds
from tlstream.methods.grid_descent import descend
from tlstream.methods.inputs import TARGET, check_domains, checked_weights, features, one_line_errors
from tlstream.methods.kmm import KMM
from tlstream.methods.svm.solver import solve_dual

# A cost is C (1 + 1/μ), the C of the plain SVM that one domain alone would get. It means the same at every μ.
START = {"mu": 0.1, "cost": 3.0, "reweight": 1}
GRIDS = {"mu": (0.01, 0.1, 1.0, 10.0, 100.0), "cost": (0.3, 3.0, 30.0, 300.0), "reweight": (0, 1)}
# The search only ranks settings, so a sample of each side and rough solves do.
FOLDS, SEARCH_ROWS, SEARCH_TOL = 3, 1000, 1e-2
COLUMNS = 64  # of the coefficients, made dense at once

# One dual: its rows, their targets, and their lower and upper bounds in units of C·s.
Problem = tuple[np.ndarray, np.ndarray, Any, Any]
_POSITIVE = Interval(Real, 0, None, closed="neither")


class MultiTaskSVM(BaseEstimator):
    """The weighting, search and solve. A subclass says how labels become duals, and how outputs are scored."""

    _parameter_constraints: ClassVar[dict] = {
        **{name: [_POSITIVE, None] for name in ("C", "mu", "gamma")},
        "kernel": [StrOptions(set(KINDS))],
        "degree": [Interval(Integral, 1, None, closed="left")],
        "coef0": [Interval(Real, 0, None, closed="left")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "reweight": ["boolean", None],
        "tol": [_POSITIVE],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        C: float | None = None,
        *,
        mu: float | None = None,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        reweight: bool | None = None,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.mu = mu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.reweight = reweight
        self.tol = tol
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None, X_unlabelled: Any = None
    ) -> Self:
        """Learn the target's model. `X_unlabelled` holds more target rows, which sharpen the KMM weights."""
        check_parameters(self)
        with one_line_errors():
            several = self.__sklearn_tags__().target_tags.multi_output
            _, y = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite=False, multi_output=several)
            X = features(self, X)
            given = checked_weights(1.0 if sample_weight is None else sample_weight, len(y))
            counted = np.flatnonzero(given)
            if not len(counted):
                raise InputError("every sample_weight is zero; give some row a weight")
            tasks = np.maximum(check_domains(sample_domain, len(y)), TARGET)[counted]
            X, y = X[counted], self._encode(y[counted], given[counted])
        target = X[tasks == TARGET]
        if X_unlabelled is not None:
            target = stack([target, features(self, X_unlabelled)])

        rng = np.random.default_rng(self.random_state)
        gamma = self.gamma or default_gamma(self.kernel, [X[tasks != TARGET], target], rng)
        self.kernel_ = Kernel(self.kernel, gamma, self.degree, self.coef0)
        matched, self.overlap_ = given[counted], {}
        sources = np.unique(tasks[tasks != TARGET]).tolist()
        for source in sources if self.reweight in (True, None) and target.shape[0] else ():
            kmm = KMM(gamma if self.kernel == "rbf" else None, random_state=rng).match(X[tasks == source], target)
            self.overlap_[source] = kmm.overlap_
            if kmm.overlap_:
                matched[tasks == source] *= kmm.weights_

        self.C_, self.mu_, self.reweight_ = self._search(X, y, np.array([given[counted], matched]), tasks, rng)
        weights, self.weights_ = matched if self.reweight_ else given[counted], np.zeros(len(given))
        self.weights_[counted] = weights
        coef, self.intercept_ = self._solve(X, y, weights, tasks, self.C_, self.mu_, self.tol)
        support = np.unique(coef.indices)
        self.support_, self.support_vectors_, self.dual_coef_ = counted[support], X[support], coef[:, support]
        return self

    def _solve(
        self, X: Any, y: np.ndarray, weights: np.ndarray, tasks: np.ndarray, C: float, mu: float, tol: float
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """The target's coefficients θᵢ (1/μ + [i is a target row]), a row for each dual, and their biases."""
        values, columns, biases = [], [], []
        used = np.flatnonzero(weights > 0)
        for members, target, lower, upper in self._problems(y[used]):
            rows, box = used[members], C * weights[used[members]]
            theta, bias = np.zeros(len(rows)), float(target[0]) if len(rows) else 0.0
            if (target != bias).any():
                bounds: tuple[Any, Any] = lower * box, upper * box
                options = {"epsilon": getattr(self, "epsilon", 0.0), "shared": 1 / mu, "tol": tol}
                theta, bias = solve_dual(self.kernel_, X[rows], target, *bounds, tasks=tasks[rows], **options)
            own = (tasks[rows] == TARGET).astype(float)
            if len(rows) and not own.any():
                # With no target row, w₀ alone would be the sources' function shrunk by 1 + μ. Take their mean.
                own += 1 / len(np.unique(tasks[rows]))
            values.append((theta * (1 / mu + own))[theta != 0])
            columns.append(rows[theta != 0])
            biases.append(bias)
        entries = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, values)])
        return sparse.csr_array(entries, shape=(len(biases), len(y))), np.array(biases)

    def _search(
        self, X: Any, y: np.ndarray, weights: np.ndarray, tasks: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float, bool]:
        """C, μ, and whether to reweight: `weights` holds the rows' weights without KMM and with it.

        Those not given are cross-validated on a sample, with only target rows held out.
        """
        sides = [np.flatnonzero(side) for side in (tasks == TARGET, tasks != TARGET)]
        target, source = (rows[draw(len(rows), SEARCH_ROWS, rng)] for rows in sides)
        rows = np.append(rng.permutation(target), source)
        X, y, weights, tasks = X[rows], y[rows], weights[:, rows], tasks[rows]
        dealt = np.append(folds(X[: len(target)], y[: len(target)], FOLDS), np.full(len(source), -1))
        tol = max(self.tol, SEARCH_TOL)

        def settled(mu: float, cost: float, reweight: float) -> tuple[float, float, bool]:
            return self.C or cost / (1 + 1 / mu), mu, bool(reweight and any(self.overlap_.values()))

        def loss(**settings: float) -> float:
            (C, mu, reweight), total = settled(**settings), 0.0
            for held in (dealt == fold for fold in np.unique(dealt[: len(target)])):
                coef, biases = self._solve(X, y, weights[int(reweight)] * ~held, tasks, C, mu, tol)
                total += weights[0, held] @ self._losses(self._expand(X[held], X, coef) + biases, y[held])
            return total

        matters = {"mu": len(source) > 0, "cost": True, "reweight": any(self.overlap_.values())}
        given = {"mu": self.mu, "cost": self.C, "reweight": self.reweight}
        grids = {name: GRIDS[name] for name in GRIDS if matters[name] and given[name] is None}
        start = START | {"mu": self.mu or START["mu"]}
        return settled(**descend(loss, start, grids if len(target) >= 2 * FOLDS else {}))

    def _expand(self, X: Any, basis: Any, coef: sparse.csr_array) -> np.ndarray:
        blocks = (coef[start : start + COLUMNS].toarray().T for start in range(0, coef.shape[0], COLUMNS))
        return np.hstack([self.kernel_.expand(X, basis, block) for block in blocks])

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "dual_coef_")
        return self._expand(features(self, X), self.support_vectors_, self.dual_coef_) + self.intercept_

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _problems(self, y: np.ndarray) -> Iterator[Problem]:
        raise NotImplementedError

    def _losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
