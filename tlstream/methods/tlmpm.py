"""TL-MPM as an estimator: the feature map, the running moments and the choice of λ around `mpm.Planes`."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tlstream.errors import InputError
from tlstream.kernels.kernel import KINDS, Kernel
from tlstream.kernels.nystroem import CHUNK, Nystroem, default_gamma, stack
from tlstream.methods.class_rows import ClassRows
from tlstream.methods.constraints import Interval, StrOptions, check_parameters
from tlstream.methods.copies import folds
from tlstream.methods.grid_descent import descend
from tlstream.methods.inputs import all_classes, check_classes, check_domains, features, labelled, one_line_errors
from tlstream.methods.matrix.votes import tally, winners
from tlstream.methods.moments import ClassMoments
from tlstream.methods.mpm import Planes

# Where the search starts, and what few labels keep.
START = {"shrinkage": 25.0, "ridge": 0.1, "transfer": 1.0}
GRIDS = {
    "shrinkage": (0.0, 5.0, 25.0, 125.0),
    "ridge": (1e-3, 1e-2, 0.1, 1.0, 10.0),
    "transfer": (0.0, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e3),
}
# The search only ranks settings, so a sample and rough solves do.
FOLDS, SEARCH_ROWS, SEARCH_CLASSES, SEARCH_TOL = 4, 1024, 10, 1e-2
SHARPNESS = 8  # of the smoothed error: a row at its class's mean, half a unit from the plane, counts as 2% wrong
SEARCH_GROWTH = 1.25  # the search runs again once the target has grown by this factor

_SETTING = [Interval(Real, 0, None, closed="left"), None]


class TLMPM(ClassifierMixin, BaseEstimator):
    """The transfer minimax probability machine: a classifier that needs only the moments of each class.

    It finds the hyperplane with the best worst-case accuracy over all distributions that have the target's means and
    covariances, and avoids the directions in which the source's means differ. Many classes vote in pairs.

    Parameters
    ----------
    kernel : {"linear", "rbf", "laplacian", "poly"}, default="linear"
    transfer : float, default=None
        λ, the penalty on the gaps between the domains' class means. None cross-validates it on the target's rows.
    shrinkage : float, default=None
        How many target rows each source class's moments count for (the paper has 0). None cross-validates it.
    ridge : float, default=None
        ρ, as a share of the features' variance. None cross-validates it.
    eta : float, default=0.5
        The later class's share of the transfer term.
    gamma : float, default=None
        The kernel's coefficient. None takes it from the median distance between rows.
    degree : int, default=3
    coef0 : float, default=1
        The polynomial kernel's degree and constant.
    n_components : int, default=256
        Kernels, and rows wider than this, are mapped to at most this many features.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    transfer_, shrinkage_, ridge_ : float
        The values in use.
    alpha_ : ndarray of shape (pairs,)
        The worst-case accuracy of each pair of classes.

    Examples
    --------
    >>> X, y = [[0.0, 0.1], [0.2, 0.9], [2.0, 0.0], [2.2, 1.0]], ["no", "no", "yes", "yes"]
    >>> model = TLMPM().fit(X, y, source_means={"no": [0.1, 3.0], "yes": [2.1, 3.0]})
    >>> model.predict([[0.3, 0.5], [1.9, 0.5]]).tolist()
    ['no', 'yes']
    """

    classes_: np.ndarray
    source_means_: dict[Any, np.ndarray]
    source_: ClassRows
    target_moments_: ClassMoments

    _parameter_constraints: ClassVar[dict] = {
        "kernel": [StrOptions(set(KINDS))],
        "gamma": [Interval(Real, 0, None, closed="neither"), None],
        "degree": [Interval(Integral, 1, None, closed="left")],
        "coef0": [Interval(Real, 0, None, closed="left")],
        **dict.fromkeys(START, _SETTING),
        "eta": [Interval(Real, 0, 1, closed="both")],
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        kernel: str = "linear",
        *,
        transfer: float | None = None,
        shrinkage: float | None = None,
        ridge: float | None = None,
        eta: float = 0.5,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_components: int = 256,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.transfer = transfer
        self.shrinkage = shrinkage
        self.ridge = ridge
        self.eta = eta
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_components = n_components
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None, source_means: Any = None
    ) -> Self:
        """Start again. The source is either rows of `X`, pooled, or `source_means`: {class: its mean row}."""
        self.__dict__.pop("planes_", None)
        self.partial_fit(X, y, None, sample_weight, sample_domain=sample_domain, source_means=source_means)
        check_classes(self.classes_)
        if not self.planes_.normals.any():
            raise InputError("all classes have the same mean, so no plane parts them; try kernel='rbf'")
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        sample_domain: Any = None,
        source_means: Any = None,
    ) -> Self:
        """Learn more rows of either domain. Classes may appear late, and `source_means` replaces the last ones."""
        first = not hasattr(self, "planes_")
        check_parameters(self)
        X, y, weights = labelled(self, X, y, sample_weight, reset=first)
        weights = np.ones(len(y)) if weights is None else weights
        is_target, counted = check_domains(sample_domain, len(y)) < 0, weights > 0
        means = _checked_means(source_means, X.shape[1]) if source_means is not None or first else self.source_means_
        if means and (not is_target.all() or (not first and self.source_.seen)):
            raise InputError("both source rows and source_means were given; give one or the other")
        present = check_classes(np.unique(y[counted]), more_may_come=True)
        named = all_classes(present, list(means), classes, None if first else self.classes_)
        self.classes_ = check_classes(named, more_may_come=True)
        self.source_means_ = means
        if first:
            self.rng_ = np.random.default_rng(self.random_state)
            self.target_, self.source_, self.searched_at_ = ClassRows(), ClassRows(), (0, 0)
        batches = [np.flatnonzero(side & counted) for side in (is_target, ~is_target)]
        self._absorb(X, y, weights, batches, afresh=first or source_means is not None)

        source = self._source_moments(self.target_moments_, self.target_.means)
        sizes = (self.target_.seen, self.source_.seen)
        if source_means is not None or any(
            n > SEARCH_GROWTH * m for n, m in zip(sizes, self.searched_at_, strict=True)
        ):
            self.searched_at_, self.chosen_ = sizes, self._search(source)
        settings = self.chosen_ | self._given()
        self.transfer_, self.shrinkage_, self.ridge_ = settings["transfer"], settings["shrinkage"], settings["ridge"]
        settings["ridge"] = self.ridge_ * self._variances(source)
        self.planes_ = Planes(self.classes_.tolist(), self.target_moments_, source, eta=1 - self.eta, **settings)
        self.alpha_ = self.planes_.alpha
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """aᵀz - b for two classes, positive for the second. For more, each class's one-vs-one votes."""
        check_is_fitted(self, "planes_")
        X = features(self, X)
        planes, decisions = self.planes_, []
        for start in range(0, X.shape[0], CHUNK):
            margins = -planes.margins(self._map(X[start : start + CHUNK]))
            # A class that was only announced loses to every class that has rows.
            margins += np.diff(planes.known[planes.pairs].astype(int)).ravel()
            decisions.append(tally(margins, len(self.classes_)))
        return np.concatenate(decisions)

    def predict(self, X: Any) -> np.ndarray:
        codes = winners(self.decision_function(X))
        return self.classes_[codes]

    def _absorb(self, X: Any, y: np.ndarray, weights: np.ndarray, batches: list[np.ndarray], afresh: bool) -> None:
        """Add the target's and the source's batch to their moments.

        The feature map follows the rows until it has its fill of landmarks, and again when a class appears. Each time
        the moments start again from the kept rows, which are all of them unless a class is large.
        """
        sides = self.target_, self.source_
        filling = [
            len(rows) and (side.seen < 2 * self.n_components or set(np.unique(y[rows]).tolist()) - set(side.pools))
            for side, rows in zip(sides, batches, strict=True)
        ]
        starting = not (self.target_.seen or self.source_.seen)
        remap = starting or (self.features_ is not None and (afresh or any(filling)))
        earlier = [side.sample() if remap else [] for side in sides]
        for side, rows in zip(sides, batches, strict=True):
            side.add(X[rows], y[rows], weights[rows], self.rng_)
        if remap:
            self._choose_map()
            self.target_moments_, self.source_moments_ = map(self._moments, earlier)
        for side, moments, rows in zip(sides, (self.target_moments_, self.source_moments_), batches, strict=True):
            for part in np.split(rows, range(CHUNK, len(rows), CHUNK)) if len(rows) else ():
                moments.update(self._map(X[part]), y[part], weights[part])
            if self.kernel == "linear" and side.seen:
                moments.means = self._map(np.array([side.means[label] for label in moments.classes]))

    def _choose_map(self) -> None:
        """The paper expands over the target's rows. The source's fill the room that those leave."""
        self.features_, self.origin_ = None, None
        if self.kernel == "linear" and self.n_features_in_ <= self.n_components:
            return
        target = [rows for _, rows, _ in self.target_.sample(2 * self.n_components)]
        room = self.n_components - sum(rows.shape[0] for rows in target)
        source = [rows for _, rows, _ in self.source_.sample(room)]
        landmarks = stack([*target, *source, *(mean[None] for mean in self._mean_landmarks())])
        if self.kernel == "linear" and not sparse.issparse(landmarks):
            self.origin_ = landmarks.mean(axis=0)  # float32 products far from the origin would drown the differences
            landmarks = landmarks - self.origin_
        gamma = self.gamma or default_gamma(self.kernel, [stack(rows) for rows in (target, source) if rows], self.rng_)
        self.features_ = Nystroem(Kernel(self.kernel, gamma, self.degree, self.coef0), landmarks, self.n_components)

    def _mean_landmarks(self) -> list[np.ndarray]:
        """The optimum has a part along each gap between means, which the target's rows alone do not span."""
        return [*self.target_.means.values(), *self.source_.means.values(), *self.source_means_.values()]

    def _map(self, X: Any) -> np.ndarray:
        if self.features_ is None:
            return X.toarray() if sparse.issparse(X) else X
        return self.features_.transform(X if self.origin_ is None else np.asarray(X - self.origin_))

    def _moments(self, sample: list[tuple[Any, Any, np.ndarray]]) -> ClassMoments:
        moments = ClassMoments(self.n_features_in_ if self.features_ is None else self.features_.width)
        if not sample:
            return moments
        labels, rows, weights = zip(*sample, strict=True)
        return moments.update(self._map(stack(rows)), np.repeat(labels, list(map(len, weights))), np.hstack(weights))

    def _source_moments(self, target: ClassMoments, target_means: Mapping[Any, np.ndarray]) -> ClassMoments:
        """From means alone, the source is the target moved by φ(x̄s) - φ(x̄t).

        The image of a mean is not the mean of the images, so φ(x̄s) itself would make equal domains look different.
        """
        if not self.source_means_:
            return self.source_moments_
        source = target.aligned(list(self.source_means_))
        source.counts[:] = 1
        source.means += self._map(np.array(list(self.source_means_.values())))
        for code, label in enumerate(source.classes):
            if label in target_means:
                source.means[code] -= self._map(target_means[label][None])[0]
        return source

    def _variances(self, source: ClassMoments) -> np.ndarray | float:
        """What the ridge is a share of: each column's own variance, or, in a feature map, their mean (the form ρK)."""
        sides = (self.target_moments_, source)
        within = np.vstack([np.einsum("kii->ki", side.covariances) for side in sides]).mean(axis=0)
        variances = within + np.vstack([side.means for side in sides]).var(axis=0)
        return variances if self.features_ is None else float(variances.mean())

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in START if getattr(self, name) is not None}

    def _search(self, source: ClassMoments) -> dict[str, Any]:
        """Cross-validate on the target's kept rows, by a smoothed error, which few rows can still tell apart."""
        start = START | ({} if source.classes else {"shrinkage": 0.0, "transfer": 0.0}) | self._given()
        grids = {name: GRIDS[name] for name in (GRIDS if source.classes else ["ridge"]) if name not in self._given()}
        sample = sorted(self.target_.sample(SEARCH_ROWS), key=lambda part: -len(part[2]))[:SEARCH_CLASSES]
        if not grids or len(sample) < 2 or len(sample[0][2]) < 2:
            return start
        labels, rows, shares = zip(*sample, strict=True)
        X, weights, codes = stack(rows), np.hstack(shares), np.repeat(range(len(labels)), list(map(len, shares)))
        Z, y, variances, trials = self._map(X), np.array(labels)[codes], self._variances(source), []
        dealt = folds(X, codes, FOLDS)
        for held in (dealt == fold for fold in np.unique(dealt)):
            target = ClassMoments(Z.shape[1]).update(Z[~held], y[~held], weights[~held])
            members = {label: weights * ~held * (y == label) for label in target.classes}
            means = {label: share @ X / share.sum() for label, share in members.items()}
            trials.append((held, target, self._source_moments(target, means)))

        def loss(ridge: float, **settings: Any) -> float:
            total = 0.0
            for held, ours, theirs in trials:
                planes = Planes(
                    labels, ours, theirs, ridge=ridge * variances, eta=1 - self.eta, tol=SEARCH_TOL, **settings
                )
                margins = planes.worst(planes.margins(Z[held]))[np.arange(held.sum()), codes[held]]
                total += weights[held] @ expit(-SHARPNESS * margins)
            return total

        return descend(loss, start, grids)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@one_line_errors()
def _checked_means(source_means: Any, width: int) -> dict[Any, np.ndarray]:
    if not isinstance(source_means, Mapping | None):
        raise InputError(f"source_means is a {type(source_means).__name__}; give a dict of each class's mean row")
    means = {np.asarray(label).item(): np.array(mean, float).ravel() for label, mean in (source_means or {}).items()}
    for label, mean in means.items():
        if len(mean) != width or not np.isfinite(mean).all():
            raise InputError(f"source_means[{label!r}] is not {width} finite numbers; give one for each column of X")
    return means
