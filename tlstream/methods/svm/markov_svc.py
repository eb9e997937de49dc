"""`MarkovSVC`: a kernel SVM that learns a stream, one resampled subset at a time."""

import copy
from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from tlstream.errors import InputError
from tlstream.kernels.kernel import KINDS, Kernel
from tlstream.kernels.rows import Rows, middle
from tlstream.methods.constraints import Interval, StrOptions, check_parameters
from tlstream.methods.inputs import all_classes, check_classes, labelled, one_line_errors, undone_on_error
from tlstream.methods.svm.examples import Batch, Examples
from tlstream.methods.svm.fitted import FittedSVC
from tlstream.methods.svm.learner import Learner
from tlstream.methods.svm.machines import Machines
from tlstream.methods.svm.misvm import PaperLearner
from tlstream.methods.svm.scale import check_centred, settle_gamma

WARM_UP_ROWS = 500  # of a stream, which settle gamma="scale" and the origin
_POSITIVE, _COUNT = Interval(Real, 0, None, closed="neither"), Interval(Integral, 1, None, closed="left")


class MarkovSVC(FittedSVC):
    """A kernel support vector classifier that stands in for `sklearn.svm.SVC`, and also learns from a stream.

    Rows are taken in growing subsets, of which only those in or near the margin reach the solver. Once half of `budget`
    is used, a Markov chain thins those too. Many classes are learned one against one.

    Parameters
    ----------
    C : float, default=1
        The cost of a margin violation.
    kernel : {"rbf", "linear", "poly", "laplacian"}, default="rbf"
    degree : int, default=3
        Of the polynomial kernel.
    gamma : float or {"scale", "auto"}, default="scale"
        The kernel's coefficient. "scale" is 1 / (columns · X.var()), and "auto" is 1 / columns.
    coef0 : float, default=0
        The polynomial kernel's constant.
    probability : bool, default=False
        Calibrate while learning. Otherwise the first `predict_proba` after learning does it.
    tol : float, default=0.05
        The solver's stopping gap.
    class_weight : dict or "balanced", default=None
        Multiplies each class's C. "balanced" is for `fit` only.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair.
    budget : int, default=30000
        The most support vectors, over all classes.
    sampler : {"tempered", "m-isvm", "iid", "x-isvm"}, default="tempered"
        How rows are chosen. The last three are the M-ISVM paper's method and its baselines.
    n_subsets, chain_length : int, default=10 and 500
        The paper's number of increments T, and rows in each N.
    patience : int, default=5
        Rejections in a row after which the chain accepts, or in the paper's samplers applies `boost`.
    boost : float, default=1.2
        The paper's factor q on the probability of acceptance.
    n_jobs : int, default=None
        Threads; -1 for all cores. The model does not depend on it.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    support_ : ndarray of shape (vectors,)
        Each support vector's position in the stream, or -1 if it came by `prime` or stands for several rows.
    support_vectors_, n_support_, dual_coef_, intercept_, coef_ : ndarray
        As in `SVC`. `coef_` exists for the linear kernel.
    gamma_ : float
        The value of `gamma` in use.
    n_rows_seen_, n_features_in_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(3000, noise=0.1, random_state=0)
    >>> model = MarkovSVC(C=10, gamma=2.0).fit(X[:1000], y[:1000]).partial_fit(X[1000:2000], y[1000:2000])
    >>> model.score(X[2000:], y[2000:]) > 0.99
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [_POSITIVE],
        "kernel": [StrOptions(set(KINDS))],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "probability": ["boolean"],
        "tol": [_POSITIVE],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "budget": [_COUNT],
        "sampler": [StrOptions({"tempered", "m-isvm", "iid", "x-isvm"})],
        "n_subsets": [_COUNT],
        "chain_length": [_COUNT],
        "patience": [_COUNT],
        "boost": [Interval(Real, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 0.05,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        budget: int = 30_000,
        sampler: str = "tempered",
        n_subsets: int = 10,
        chain_length: int = 500,
        patience: int = 5,
        boost: float = 1.2,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.probability, self.tol, self.class_weight = probability, tol, class_weight
        self.decision_function_shape, self.budget, self.sampler = decision_function_shape, budget, sampler
        self.n_subsets, self.chain_length, self.patience, self.boost = n_subsets, chain_length, patience, boost
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn from these rows."""
        with undone_on_error(self):
            self.__dict__.pop("learner_", None)
            X, y, weights, classes = self._check(X, y, sample_weight, None)
            if len(classes if weights is None else np.unique(y[weights > 0])) < 2:
                raise InputError("the rows with a weight above zero hold only one class; give at least two")
            self._begin(X)
            batch = self._batch(X, y, weights, classes, primed=False)
            self.learner_.fit(batch, effective_n_jobs(self.n_jobs))
            return self._calibrated()

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. A class may appear at any time; `classes` only reserves columns for it."""
        with undone_on_error(*self._parts()):
            X, y, weights, classes = self._check(X, y, sample_weight, classes, stream=True)
            if not hasattr(self, "learner_") or self.warm_up_:
                X, y, weights = self._warm_up(X, y, weights)
            return self._learn(self._batch(X, y, weights, classes, primed=False))

    def prime(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a sample of rows that will come again by `partial_fit`, and will then not count twice.

        A sample from across a sorted stream gives the model every class from the start. Models that were primed
        alike also share their gamma, so they can be merged.
        """
        with undone_on_error(*self._parts()):
            X, y, weights, classes = self._check(X, y, sample_weight, None, stream=True)
            if not hasattr(self, "learner_"):
                self._begin(X)
            self.warm_up_: tuple[Any, ...] = ()
            return self._learn(self._batch(X, y, weights, classes, primed=True))

    def calibrate(self) -> Self:
        """Fit the probabilities now and keep them with the model, as `probability=True` does, until it learns again."""
        check_is_fitted(self)
        self.slopes_ = self.learner_.slopes
        return self

    @classmethod
    def merge(cls, models: Sequence["MarkovSVC"]) -> "MarkovSVC":
        """A new model of all the rows that `models` have learned. They must share C and the kernel."""
        if not models:
            raise InputError("there are no models to merge; give at least one")
        fitted = [copy.deepcopy(model) for model in models if hasattr(model, "learner_")]
        if len(fitted) < 2:
            return fitted[0] if fitted else copy.deepcopy(models[0])
        merged, *others = fitted
        ours = merged._settings()
        for other in others:
            for name, value in other._settings().items():
                if value != ours[name]:
                    raise InputError(f"cannot merge models whose {name} is {ours[name]} and {value}; set it alike")
        classes = all_classes(*(model.classes_ for model in fitted))
        merged._check_room(classes)
        for model in fitted:
            model._widen(classes)
        for other in others:
            other.learner_.convert(partial(merged._adopt, origin=other.origin_))
            merged.n_rows_seen_ += other.n_rows_seen_
        merged.warm_up_ = ()
        merged.learner_.merge([other.learner_ for other in others], effective_n_jobs(merged.n_jobs))
        return merged._calibrated()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _parts(self) -> tuple[object, ...]:
        return (self, *self.learner_.parts) if hasattr(self, "learner_") else (self,)

    def _check(self, X: Any, y: Any, weights: Any, classes: Any, stream: bool = False) -> tuple[Any, Any, Any, Any]:
        """The rows, their labels and weights, and all classes so far."""
        fitted = hasattr(self, "learner_")
        if not fitted:
            check_parameters(self)
        if stream and self.class_weight == "balanced":
            raise InputError("class_weight='balanced' needs all rows at once; give a stream a dict of weights")
        X, y, weights = labelled(self, X, y, weights, reset=not fitted)
        classes = all_classes(y, classes, self.classes_ if fitted else None)
        self._check_room(classes)
        if self.class_weight is not None:
            if stream and isinstance(self.class_weight, dict):
                by_class = np.array([self.class_weight.get(label, 1.0) for label in classes], float)
            else:
                with one_line_errors():
                    by_class = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)
            if not (by_class >= 0).all():
                raise InputError(f"class_weight is {self.class_weight}; give weights of zero or more")
            weights = by_class[np.searchsorted(classes, y)] * (1.0 if weights is None else weights)
        return X, y, weights, classes

    def _check_room(self, classes: np.ndarray) -> None:
        check_classes(classes, more_may_come=True)
        if self.budget < 2 * len(classes):
            raise InputError(f"budget={self.budget} is too small for {len(classes)} classes; allow two rows for each")

    def _begin(self, X: Any) -> None:
        if self.kernel == "poly":
            check_centred(X)
        gamma = 1.0 if self.kernel == "linear" else settle_gamma(self.gamma, X)
        kernel = Kernel(self.kernel, gamma, self.degree, self.coef0)
        seed = self.random_state
        rng = np.random.default_rng(
            int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        )
        settings = (Machines(kernel, self.C, X.shape[1]), self.budget, self.tol, self.patience, rng)
        if self.sampler == "tempered":
            self.learner_ = Learner(*settings)
        else:
            self.learner_ = PaperLearner(
                *settings, sampler=self.sampler, subsets=self.n_subsets, length=self.chain_length, boost=self.boost
            )
        # A linear SVM, unlike its kernel, is the same from any origin.
        self.origin_ = middle(X) if self.kernel == "linear" else kernel.origin(X)
        self.classes_, self.n_rows_seen_, self.sparse_, self.warm_up_ = np.empty(0), 0, sparse.issparse(X), ()

    def _warm_up(self, X: Any, y: np.ndarray, weights: Any) -> tuple[Any, np.ndarray, Any]:
        """Start afresh on all rows so far, while they are too few to settle the origin and gamma for good."""
        if getattr(self, "warm_up_", ()):
            earlier, labels, given = self.warm_up_
            if sparse.issparse(X) or sparse.issparse(earlier):
                X = sparse.vstack([sparse.csr_array(earlier), sparse.csr_array(X)], format="csr")
            else:
                X = np.vstack([earlier, X])
            weights = np.concatenate([given, np.ones(len(y)) if weights is None else weights])
            y = np.concatenate([labels, y])
        self._begin(X)
        if len(y) < WARM_UP_ROWS and self.sampler == "tempered":
            self.warm_up_ = (X.copy(), y.copy(), np.ones(len(y)) if weights is None else weights.copy())
        return X, y, weights

    def _batch(self, X: Any, y: np.ndarray, weights: Any, classes: np.ndarray, primed: bool) -> Batch:
        self._widen(classes)
        labels = (y == classes[1]).astype(np.int64) if len(classes) == 2 else np.searchsorted(classes, y)
        batch = Batch(X, self.origin_, labels, weights, self.n_rows_seen_, primed)
        self.n_rows_seen_ += 0 if primed else len(y)
        return batch

    def _widen(self, classes: np.ndarray) -> None:
        if len(classes) > len(self.classes_):
            numbers = np.searchsorted(classes, self.classes_) if len(self.classes_) else np.empty(0, np.int64)
            self.learner_.renumber(numbers, len(classes))
        self.classes_ = classes

    def _learn(self, batch: Batch) -> Self:
        self.learner_.learn(batch, effective_n_jobs(self.n_jobs))
        return self._calibrated()

    def _calibrated(self) -> Self:
        self.slopes_ = self.learner_.slopes if self.probability else None
        return self

    def _settings(self) -> dict[str, Any]:
        machines = self.learner_.machines
        return {
            "number of columns": self.n_features_in_,
            "sampler": self.sampler,
            "C": machines.C,
            **vars(machines.kernel),
        }

    def _adopt(self, examples: Examples, origin: np.ndarray) -> Examples:
        """Another model's examples, as if they came after the rows seen here."""
        same = np.array_equal(origin, self.origin_)
        rows = examples.rows if same else Rows.of(examples.rows.matrix(origin), self.origin_)
        positions = np.where(examples.positions < 0, -1, examples.positions + self.n_rows_seen_)
        return Examples(rows, examples.labels, positions, examples.tallies)
