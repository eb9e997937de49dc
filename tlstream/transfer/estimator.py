"""What `TransferClassifier` and `TransferRegressor` share: scikit-learn's interface, and the one the runtime drives."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import HasMethods, Interval

from tlstream.errors import InputError
from tlstream.kernels.nystroem import draw, stack
from tlstream.kernels.scaling import bounded
from tlstream.methods.domains import check_domains
from tlstream.methods.svm.inputs import one_line_errors
from tlstream.tables.frames import is_table
from tlstream.tables.schema import Schema
from tlstream.transfer.blend.asking import ask
from tlstream.transfer.blend.engine import Engine
from tlstream.transfer.blend.model import MOST_SOURCES
from tlstream.transfer.blend.status import describe
from tlstream.transfer.inputs import NO_LABEL, checked_features, checked_labels, rows_of, settle_schema
from tlstream.transfer.source import SourceSummary, plan_source

PLANNED_ROWS = 50_000
_POSITIVE = Interval(Real, 0, None, closed="neither")


class Expert:
    """One of `experts_`, which answers as the model would if it had no other."""

    def __init__(self, model: "TransferEstimator", role: str) -> None:
        self.model, self.role = model, role

    def predict(self, X: Any) -> np.ndarray:
        return self.model._decoded(self.model._answer(X, self.role))

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.model._task != "classify":
            raise InputError("a regressor's experts have no probabilities; use predict")
        return self.model._answer(X, self.role)


class TransferEstimator(BaseEstimator):
    _task: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [_POSITIVE, None],
        "gamma": [_POSITIVE, None],
        "budget": [Interval(Integral, 4, None, closed="left"), None],
        "learner": [HasMethods(["fit", "predict"]), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        C: float | None = None,
        gamma: float | None = None,
        budget: int | None = None,
        learner: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.C, self.gamma, self.budget, self.learner, self.random_state = C, gamma, budget, learner, random_state

    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Forget everything, and learn from these rows. A target row whose label is None or NaN is unlabelled."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None; "
                "give unlabelled rows to partial_fit"
            )
        self._take(X, y, sample_domain, None, None, None)
        if not self.ready:
            raise InputError(NO_LABEL.format("every row"))
        return self

    def _take(self, X: Any, y: Any, sample_domain: Any, ids: Any, picked: Any, classes: Any) -> Self:
        domains = check_domains(sample_domain, rows_of(X))
        if y is None and (domains >= 0).any():
            raise InputError("source rows need labels; pass y, or sample_domain=-1 for unlabelled target rows")
        given = y
        y, labelled = (np.empty(0), domains > 0) if y is None else checked_labels(y, domains, self._task == "classify")
        ids, picked = _per_row(ids, np.uint64, "ids", len(domains)), _per_row(picked, bool, "picked", len(domains))
        begun = hasattr(self, "engine_")
        schema = self.schema_ if begun else settle_schema(X, given, domains, self._task) if is_table(X) else None
        X = checked_features(X, schema, getattr(self, "width_", None), type(self).__name__)
        names = {f"source {number}" for number in np.unique(domains[domains >= 0])}
        if (count := len(names | (self.engine_.sources.keys() if begun else set()))) > MOST_SOURCES:
            raise InputError(f"sample_domain names {count} sources, and the limit is {MOST_SOURCES}; group them")
        if not begun:
            self.begin(schema)
        self._fix_width(X)
        if len(y):
            y = self._shaped(y)
            self.engine_.admit(y)
        if classes is not None:
            self.engine_.admit(np.asarray(classes), declared=True)
        rows, of = np.flatnonzero(labelled), domains[labelled]
        for number in np.unique(of[of >= 0]):
            self._add_to_source(f"source {number}", X[rows[of == number]], y[of == number])
        if not labelled.all():
            self.engine_.observe(X[~labelled], int((~labelled).sum()))
        if len(rows := rows[of < 0]):
            chosen = np.zeros(len(rows), bool) if picked is None else picked[rows]
            new = self.engine_.learn(X[rows], y[of < 0], None if ids is None else ids[rows], chosen)
            # A job observes every row before its label; here a labelled row may never have come without one.
            self.engine_.observed += new
        self.refresh()
        return self

    def _add_to_source(self, name: str, X: Any, y: np.ndarray) -> None:
        engine = self.engine_
        summary = engine.sources.get(name)
        # A plan that rests on few rows, or on one class, is made again while the pool can still restore the SVM.
        if summary is None or (
            summary.plan.rows < min(summary.pool.size, summary.rows + len(y)) / 2 and self._news(summary, y)
        ):
            known = (X, y) if summary is None else (stack([summary.pool.X, X]), np.concatenate([summary.pool.y, y]))
            rows = draw(len(known[1]), PLANNED_ROWS, np.random.default_rng(0))
            plan = plan_source(known[0][rows], known[1][rows], **engine.settings)
            summary = (
                SourceSummary(plan, engine.settings["random_state"]) if summary is None else summary.replanned(plan)
            )
        summary.update(X, y)
        engine.set_source(name, summary)

    def _news(self, summary: SourceSummary, y: np.ndarray) -> bool:
        """Whether there is anything to tell apart."""
        return self._task == "regress" or len(np.union1d(summary.classes, y)) > 1

    def ask(self, X: Any, n: int = 20) -> np.ndarray:
        """The positions in `X` of the `n` rows most worth a label, best first. The model does not change."""
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"n is {n!r}; ask for a whole number of rows, 0 or more")
        if not hasattr(self, "engine_"):
            raise NotFittedError(f"this {type(self).__name__} has seen no rows; call fit or partial_fit first")
        if not n or not (X.shape[0] if hasattr(X, "shape") else len(X)):
            return np.empty(0, int)
        X, engine = self._features(X), self.engine_
        rng = np.random.default_rng([engine.settings["random_state"], engine.table.count])
        return ask(engine.committee or engine.committee_for(X), X, min(n, X.shape[0]), rng)

    def status(self) -> dict[str, Any]:
        """Held-out scores, the experts' and the sources' weights, and drift, as JSON data (see docs/transfer.md)."""
        if not hasattr(self, "engine_"):
            raise NotFittedError(f"this {type(self).__name__} has seen no rows; call fit or partial_fit first")
        return describe(self.engine_, self.schema_)

    @property
    def experts_(self) -> dict[str, Expert]:
        engine = self.engine_
        roles = [role for role, _ in engine.committee.keys] if engine.committee else ["source"] * bool(engine.sources)
        return {role: Expert(self, role) for role in roles + ["learner"] * bool(engine.stand_in)}

    def begin(self, schema: Schema | None) -> None:
        """Start empty. The methods below take encoded rows; call `refresh` after them and before predicting."""
        with one_line_errors():
            self._validate_params()
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        settings = {"task": self._task, "C": self.C, "gamma": self.gamma, "budget": self.budget, "random_state": seed}
        self.schema_ = schema
        self.engine_: Engine = Engine(settings | {"indicator": schema.indicator if schema else None}, self.learner)
        if schema:
            self.width_, self.n_features_in_ = len(schema.indicator), len(schema.columns)
            self.feature_names_in_ = np.array(schema.columns, object)

    def set_source(self, name: str, summary: SourceSummary) -> None:
        """Add a source, or replace the one of this name."""
        if len(summary.sample):
            self._fix_width(summary.sample.X)
            self._shaped(summary.sample.y[:, 0] if summary.sample.y.shape[1:] == (1,) else summary.sample.y)
            self.engine_.set_source(name or "source", summary)

    def observe(self, X: Any, count: int) -> None:
        """Take a uniform, ordered sample of `count` new unlabelled target rows."""
        if X.shape[0]:
            self._fix_width(X)
            self.engine_.observe(bounded(X).copy(), max(count, X.shape[0]))

    def learn(self, X: Any, y: np.ndarray, ids: np.ndarray | None = None, picked: np.ndarray | None = None) -> int:
        """Take labelled target rows, and return how many were new. A repeated id is ignored, or corrects its label."""
        if not len(y):
            return 0
        self._fix_width(X)
        return self.engine_.learn(
            bounded(X), self._shaped(y), ids, np.zeros(len(y), bool) if picked is None else picked
        )

    def knows(self, ids: np.ndarray) -> np.ndarray:
        return self.engine_.ids.holds(ids)

    def relabel(self, ids: np.ndarray, y: np.ndarray) -> None:
        self.engine_.relabel(ids, self._shaped(y))

    def refresh(self) -> None:
        self.engine_.refresh()

    @property
    def ready(self) -> bool:
        """Whether the model can predict."""
        return hasattr(self, "engine_") and self.engine_.ready

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "engine_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fix_width(self, X: Any) -> None:
        if not hasattr(self, "width_"):
            self.width_ = self.n_features_in_ = X.shape[1]

    def _features(self, X: Any) -> Any:
        return checked_features(X, self.schema_, getattr(self, "width_", None), type(self).__name__)

    def _answer(self, X: Any, role: str | None = None) -> np.ndarray:
        if not self.ready:
            raise NotFittedError(f"this {type(self).__name__} has seen no label yet; fit it to a source or to labels")
        if is_table(X) and not len(X):
            return self.engine_.answer(np.zeros((1, self.width_)), role)[:0]
        return self.engine_.answer(self._features(X), role)

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        """Labels as the engine takes them."""
        raise NotImplementedError

    def _decoded(self, answers: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def _per_row(values: Any, dtype: Any, name: str, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    given = np.asarray(values)
    if given.dtype.kind not in "biu" or given.shape not in ((rows,), () if dtype is bool else (rows,)):
        wanted = "True or False, for all rows or for each" if dtype is bool else "one whole number for each row"
        raise InputError(f"{name} holds {given.dtype} values in the shape {given.shape} for {rows} rows; give {wanted}")
    return np.broadcast_to(given, rows).astype(dtype)
