"""What `TransferClassifier` and `TransferRegressor` share of scikit-learn's interface."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from tlstream.errors import InputError
from tlstream.kernels.nystroem import dense, draw, stack
from tlstream.methods.constraints import HasMethods, Interval, check_parameters
from tlstream.methods.inputs import check_domains, checked_weights
from tlstream.tables.frames import flattened, is_table, to_arrow
from tlstream.tables.kinds import SITE, site_codes
from tlstream.tables.schema import Roles
from tlstream.transfer.asking import labelled_already
from tlstream.transfer.background import one_blas_thread
from tlstream.transfer.driven import DrivenEstimator
from tlstream.transfer.encoder import RowEncoder, incumbent_scores, is_model, named_columns
from tlstream.transfer.facts import with_column
from tlstream.transfer.inputs import NO_LABEL, checked_labels, per_row, rows_of, settle_schema
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.sites.names import check_distinct
from tlstream.transfer.sources.summary import MOST_SOURCES, PLANNED_ROWS, SourceSummary, plan_source

REPLANNED_ROWS = 2048  # the least that a pool holds, so up to here it has every row
_POSITIVE = Interval(Real, 0, None, closed="neither")
_COLUMN = [str, Integral, None]


class Expert:
    """One of `experts_`, which answers alone."""

    def __init__(self, model: "TransferEstimator", name: str) -> None:
        self.model, self.name = model, name

    def predict(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        return self.model._decoded(self.model._answer(X, sample_domain, self.name))

    def predict_proba(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        if self.model._task != "classify":
            raise InputError("a regressor's experts have no probabilities; use predict")
        return self.model._answer(X, sample_domain, self.name)


class TransferEstimator(DrivenEstimator):
    site: Any
    incumbent: Any
    types: dict[str, str] | None
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [_POSITIVE, None],
        "gamma": [_POSITIVE, None],
        "budget": [Interval(Integral, 4, None, closed="left"), None],
        "learner": [HasMethods(["fit", "predict"]), None],
        "site": _COLUMN,
        "incumbent": [*_COLUMN, "array-like", HasMethods(["predict"]), HasMethods(["predict_proba"])],
        "types": [dict, None],
        "random_state": ["random_state"],
    }

    def fit(self, X: Any, y: Any, sample_domain: Any = None, sample_weight: Any = None) -> Self:
        """Forget everything, and learn from these rows. A target row whose label is None or NaN is unlabelled."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        if y is None and self.incumbent is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None; "
                "give unlabelled rows to partial_fit"
            )
        self._take(X, y, sample_domain, sample_weight=sample_weight)
        if not self.ready:
            raise InputError(NO_LABEL.format("every row"))
        return self

    @one_blas_thread
    def _take(
        self,
        X: Any,
        y: Any,
        sample_domain: Any,
        ids: Any = None,
        picked: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        domains = check_domains(sample_domain, rows_of(X))
        if y is None and (domains >= 0).any():
            raise InputError("source rows need labels; pass y, or sample_domain=-1 for unlabelled target rows")
        given = y
        y, labelled = (np.empty(0), domains > 0) if y is None else self._labels(y, domains)
        ids, picked = per_row(ids, np.uint64, "ids", len(domains)), per_row(picked, bool, "picked", len(domains))
        weights = None if sample_weight is None else checked_weights(sample_weight, len(domains))
        if weights is not None and not weights.any():
            raise InputError("every sample_weight is zero; give at least one row a weight above zero")
        sources = {f"source {number}" for number in np.unique(domains[domains >= 0])}
        if (
            count := len(sources | (self.engine_.sources.keys() if hasattr(self, "engine_") else set()))
        ) > MOST_SOURCES:
            raise InputError(f"sample_domain names {count} sources, and the limit is {MOST_SOURCES}; group them")
        rows = self._admit(X, given, y, domains, classes)
        y, counts = self._shaped(y) if len(y) else y, np.ones(len(domains), bool) if weights is None else weights > 0

        def of(column: np.ndarray | None, at: np.ndarray) -> np.ndarray | None:
            return None if column is None else column[at]

        places = np.cumsum(labelled) - 1
        for number in np.unique(domains[counts & (domains >= 0)]):
            at = np.flatnonzero(counts & (domains == number))
            self._add_to_source(f"source {number}", rows[at], y[places[at]], of(weights, at))
        if len(at := np.flatnonzero(counts & ~labelled)):
            self.engine_.observe(rows[at], len(at))
        if len(at := np.flatnonzero(counts & labelled & (domains < 0))):
            batch = LabelBatch.of(rows[at], y[places[at]], of(ids, at), of(picked, at), of(weights, at))
            # A job observes every row before its label; here a labelled row may never have come without one.
            self.engine_.observed += self.engine_.learn(batch, mend=False)
        self.engine_.refresh()
        return self

    def _labels(self, y: Any, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return checked_labels(y, domains, self._task == "classify")

    def _admit(self, X: Any, given: Any, y: np.ndarray, domains: np.ndarray, classes: Any) -> Any:
        """Check the rest, and return the encoded rows. Whatever can be refused comes before the first change."""
        begun = hasattr(self, "engine_")
        encoder = self.encoder_ if begun else self._new_encoder(X, given, domains)
        rows, names = encoder.encode(X, type(self).__name__), encoder.site_names(X)
        if not (begun and self.engine_.site_moments):
            check_distinct([name for name, domain in zip(names, domains, strict=False) if domain < 0])
        width, scores = rows.shape[1], self._incumbent_scores(X)
        if not begun:
            encoder.width = self.n_features_in_ = width
            self._begin(encoder, encoder.kinds(0 if scores is None else scores.shape[1]))
            if encoder.schema:
                self._name_inputs(flattened(to_arrow(X)).column_names)
            if scores is not None:
                self._declare_incumbent(scores)
        engine, rows = self.engine_, rows if scores is None else with_column(rows, scores)
        targets = [] if encoder.has_site else [int(number) for number in np.unique(domains[domains < 0])[::-1]]
        targets = list(dict.fromkeys([*encoder.domains, *targets]))
        sites = engine.site_names.including(map(str, targets) if len(targets) > 1 else names)
        if len(y):
            engine.admit(self._shaped(y))
        if classes is not None:
            engine.admit(np.asarray(classes), declared=True)
        if len(targets) > 1 and not encoder.by_domain:
            engine.add_site_column(rows.shape[1], site_codes(targets[:1])[0])
        encoder.domains, engine.site_names = targets, sites
        return self._with_domains(rows, domains)

    def _new_encoder(self, X: Any, y: Any, domains: np.ndarray) -> RowEncoder:
        check_parameters(self)
        if not is_table(X):
            if self.types:
                raise InputError("types names the columns of a table, and X is an array; pass a table")
            return RowEncoder(None, self.site, self.incumbent)
        columns = flattened(to_arrow(X)).column_names

        def names(given: Any) -> tuple[str, ...]:
            places = range(-len(columns), len(columns))
            return tuple(columns[each] if each in places else str(each) for each in named_columns(given))

        site = next(iter(names(self.site)), None)
        roles = Roles(task=self._task, site=site, incumbent=names(self.incumbent), types=self.types or {})
        return RowEncoder(settle_schema(X, y, domains, roles))

    def _incumbent_scores(self, X: Any) -> np.ndarray | None:
        return incumbent_scores(self.incumbent, X, self._task == "classify") if is_model(self.incumbent) else None

    def _declare_incumbent(self, scores: np.ndarray) -> None:
        """Take the classes or the outputs of a fitted incumbent for the model's."""
        raise NotImplementedError

    def _with_domains(self, rows: Any, domains: np.ndarray | None) -> Any:
        if not self.encoder_.by_domain:
            return rows
        if domains is None:
            return with_column(rows, np.nan)
        numbers, which = np.unique(domains, return_inverse=True)
        return with_column(rows, np.where(numbers < 0, site_codes(numbers.tolist()), np.nan)[which])

    def _add_to_source(self, name: str, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        engine = self.engine_
        summary = engine.sources.get(name)
        # A plan that rests on few rows, or on one class, is made again while the pool can still restore the SVM.
        restorable = summary and summary.plan.rows < min(REPLANNED_ROWS, summary.rows + len(y)) / 2
        if summary is None or (restorable and (self._task == "regress" or len(np.union1d(summary.classes, y)) > 1)):
            known = (X, y) if summary is None else (stack([summary.pool.X, X]), np.concatenate([summary.pool.y, y]))
            rows = draw(len(known[1]), PLANNED_ROWS, np.random.default_rng(0))
            plan = plan_source(known[0][rows], known[1][rows], **engine.settings)
            summary = (
                SourceSummary(plan, engine.settings["random_state"]) if summary is None else summary.replanned(plan)
            )
        summary.update(X, y, weights)
        engine.set_source(name, summary)

    def ask(self, X: Any, n: int = 20, sample_domain: Any = None, site: Any = None) -> np.ndarray:
        """The positions in `X` of the `n` rows most worth a label, best first. The model does not change.

        Rows that have a label are never offered, so there may be fewer. With `site`, all are from that site.
        """
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"n is {n!r}; ask for a whole number of rows, 0 or more")
        engine = self._begun().engine_
        if not n or not (X.shape[0] if hasattr(X, "shape") else len(X)):
            return np.empty(0, int)
        rows = self._features(X, sample_domain)
        wanted = ~labelled_already(engine, rows)
        if site is not None:
            if engine.kinds is None or SITE not in engine.kinds:
                raise InputError(f"site is {site!r}, but this {type(self).__name__} has no sites")
            wanted &= dense(rows[:, engine.kinds == SITE])[:, 0] == site_codes([site])[0]
        return (open_rows := np.flatnonzero(wanted))[self.rank(rows[open_rows], n)]

    @property
    def experts_(self) -> dict[str, Expert]:
        if (model := self.engine_.model) is None:
            return {}
        names = [name for name, _ in model.panel.experts] + [expert.name for expert in model.learners]
        return {name: Expert(self, name) for name in names + ["learner"] * bool(model.custom)}

    def check_storable(self) -> None:
        if is_model(self.incumbent):
            raise InputError(
                f"the incumbent is a {type(self.incumbent).__name__}, which a store cannot hold; "
                "pass its scores as a column, and name that column in incumbent="
            )

    def __sklearn_clone__(self) -> Self:
        """A fitted incumbent is part of the problem, and stays as it is."""
        parameters = self.get_params(deep=False)
        copies = {name: clone(value, safe=False) for name, value in parameters.items() if name != "incumbent"}
        return type(self)(**parameters | copies)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, sample_domain: Any = None) -> Any:
        rows = self.encoder_.encode(X, type(self).__name__)
        if (scores := self._incumbent_scores(X)) is not None:
            rows = with_column(rows, scores)
        return self._with_domains(rows, None if sample_domain is None else check_domains(sample_domain, rows.shape[0]))

    def _ready_rows(self, X: Any, sample_domain: Any) -> tuple[Any, int]:
        """The encoded rows and their number. An empty table gets one row, so that answers have their shape."""
        if not self.ready:
            raise NotFittedError(f"this {type(self).__name__} has seen no label yet; fit it to a source or to labels")
        if is_table(X) and not len(X):
            return np.zeros((1, self.encoder_.width if self.engine_.kinds is None else len(self.engine_.kinds))), 0
        return (rows := self._features(X, sample_domain)), rows.shape[0]

    @one_blas_thread
    def _answer(self, X: Any, sample_domain: Any = None, expert: str | None = None) -> np.ndarray:
        rows, count = self._ready_rows(X, sample_domain)
        return self.engine_.answer(rows, expert)[:count]

    def _decoded(self, answers: np.ndarray) -> np.ndarray:
        raise NotImplementedError
