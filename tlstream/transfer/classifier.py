"""`TransferClassifier`."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from tlstream.errors import InputError
from tlstream.transfer.estimator import TransferEstimator

UNLABELLED = -1  # as skada marks a target row


class TransferClassifier(ClassifierMixin, TransferEstimator):
    """Learn a target's classes from labelled sources, its own unlabelled rows and a few labels.

    Experts fitted to the sources give an opinion, which the labels correct. docs/transfer.md has the method.

    Parameters
    ----------
    site : a column, by name or position, that says which site a row is from. Each gets a correction of its own.
    incumbent : the model to start from: a fitted one with `predict_proba`, or the column of its probability of the
        last class. With more than two classes, a list with a column for each.
    costs : what it costs to miss each class, 1 by default. `predict` then gives the class of least expected cost.
    types : for a table's columns, "number", "category", "date" or "duration", where the guess is wrong.
    C, gamma : the SVMs' settings, searched for by default. `gamma` applies to standardised columns.
    budget : the most support vectors in an SVM.
    learner : an estimator that is refitted on the pools and the labels, and answers in this model's place.
    random_state : the seed. The same seed and the same calls give the same model.

    Attributes
    ----------
    classes_ : the classes, sorted.
    experts_ : each expert by name, with its own `predict` and `predict_proba`.
    schema_ : how a table's columns are read; None after an array.
    n_features_in_, feature_names_in_ : the columns that were given first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(size=(500, 2)), rng.normal(size=(500, 2)) + 3
    >>> model = TransferClassifier().fit(source, source[:, 0] > 0, sample_domain=0)
    >>> model = model.partial_fit(target, sample_domain=-1)
    >>> rows = model.ask(target, 16)
    >>> model = model.partial_fit(target[rows], target[rows, 0] > 3, sample_domain=-1, picked=True)
    >>> model.score(target, target[:, 0] > 3) > 0.9
    True
    """

    _task = "classify"
    _parameter_constraints: ClassVar = TransferEstimator._parameter_constraints | {"costs": [dict, None]}

    def __init__(
        self,
        *,
        site: str | int | None = None,
        incumbent: Any = None,
        costs: dict[Any, float] | None = None,
        types: dict[str, str] | None = None,
        C: float | None = None,
        gamma: float | None = None,
        budget: int | None = None,
        learner: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.site, self.incumbent, self.costs, self.types = site, incumbent, costs, types
        self.C, self.gamma, self.budget, self.learner, self.random_state = C, gamma, budget, learner, random_state

    def fit(self, X: Any, y: Any, sample_domain: Any = None, sample_weight: Any = None) -> Self:
        """Forget everything, and learn from these rows. A target row whose label is None or NaN is unlabelled."""
        super().fit(X, y, sample_domain, sample_weight).check_costs()
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_domain: Any = None,
        ids: Any = None,
        picked: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from more rows. Without `y` they are unlabelled; `classes` only reserves columns.

        With whole-number `ids`, a repeated label counts once and a changed one corrects the first. Rows that are
        marked as `picked` by `ask` are learned from, but left out of the score in `status`.
        """
        return self._take(X, y, sample_domain, ids, picked, classes, sample_weight)

    @property
    def classes_(self) -> np.ndarray:
        model = self.engine_.model
        return np.asarray(model.panel.classes if model else self.engine_.classes)

    def predict(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """The likeliest class of each row or, with `costs`, the one of least expected cost."""
        return self.decide(self._answer(X, sample_domain))

    def predict_proba(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """One column for each of `classes_`. Costs do not change them."""
        return self._answer(X, sample_domain)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class of least expected cost for each row of probabilities."""
        return self.classes_[(probabilities * self._costs() if self.costs else probabilities).argmax(axis=1)]

    def check_costs(self) -> None:
        """Refuse a cost for a class that does not exist. Without a source or an incumbent, it may be yet to come."""
        self._costs()
        if self.engine_.sources or len(self.engine_.declared):
            for name in (name for name in self.costs or () if self._place(name) is None):
                known = ", ".join(map(self._spelled, self.classes_.tolist()[:10]))
                raise InputError(f"there is a cost for the class {name!r}, but the classes are {known}")

    def _spelled(self, label: Any) -> str:
        return self.schema_.label_text(label) if self.schema_ else str(label)

    def _place(self, name: Any) -> int | None:
        labels = self.classes_.tolist()
        if name in labels:
            return labels.index(name)
        spellings = [self._spelled(label).casefold() for label in labels]
        return spellings.index(text) if (text := str(name).strip().casefold()) in spellings else None

    def _costs(self) -> np.ndarray:
        costs = np.ones(len(self.classes_))
        for name, cost in (self.costs or {}).items():
            if not isinstance(cost, Real) or not 0 < float(cost) < np.inf:
                raise InputError(f"the cost of {name!r} is {cost!r}; give a number above zero")
            if (place := self._place(name)) is not None:
                costs[place] = cost
        return costs

    def _labels(self, y: Any, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """-1 on a target row means "unlabelled" if the sources' classes are known and it is not among them."""
        y, labelled = super()._labels(y, domains)
        target = domains[labelled] < 0
        if y.dtype.kind in "ifO" and (masked := target & (y == UNLABELLED)).any():
            known = [y[~target]]
            if hasattr(self, "engine_"):
                known += [self.engine_.declared, *(summary.classes for summary in self.engine_.sources.values())]
            if any(map(len, known)) and not any(UNLABELLED in classes.tolist() for classes in known):
                labelled = labelled.copy()
                labelled[np.flatnonzero(labelled)[masked]] = False
                y = y[~masked]
        return y, labelled

    def _declare_incumbent(self, scores: np.ndarray) -> None:
        if (classes := getattr(self.incumbent, "classes_", None)) is not None:
            self.engine_.admit(np.asarray(classes), declared=True)

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        return y

    def _decoded(self, answers: np.ndarray) -> np.ndarray:
        return self.decide(answers)
