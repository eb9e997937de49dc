"""The `Transfer*` estimators as a job drives them: on encoded rows, with `refresh` as a step of its own."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from tlstream.kernels.scaling import bounded
from tlstream.methods.constraints import check_parameters
from tlstream.tables.schema import Schema
from tlstream.transfer.asking import ask
from tlstream.transfer.background import one_blas_thread
from tlstream.transfer.encoder import RowEncoder
from tlstream.transfer.engine import Engine
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.scoring.status import describe
from tlstream.transfer.sites.summary import describe_sites
from tlstream.transfer.sources.summary import SourceSummary


class DrivenEstimator(BaseEstimator):
    """Call `begin`, then any of the methods that take rows or labels, and `refresh` before predicting."""

    _task: ClassVar[str]
    C: float | None
    gamma: float | None
    budget: int | None
    learner: Any
    random_state: Any

    def begin(self, schema: Schema | None) -> None:
        """Start empty. The schema says which columns are the site and the incumbent's."""
        self._begin(RowEncoder(schema), schema.kinds if schema else None)

    def _begin(self, encoder: RowEncoder, kinds: np.ndarray | None) -> None:
        check_parameters(self)
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        settings = {"task": self._task, "C": self.C, "gamma": self.gamma, "budget": self.budget, "random_state": seed}
        self.encoder_, self.schema_ = encoder, encoder.schema
        self.engine_: Engine = Engine(settings | {"kinds": kinds}, self.learner)
        if schema := encoder.schema:
            self._name_inputs([*schema.columns, *schema.optional])
            self.engine_.outputs = len(schema.labels) or self.engine_.outputs

    def _name_inputs(self, names: list[str]) -> None:
        self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)

    def _fix_width(self, X: Any) -> None:
        if self.encoder_.width is None:
            self.encoder_.width = self.n_features_in_ = X.shape[1]

    @one_blas_thread
    def set_source(self, name: str, summary: SourceSummary) -> None:
        """Add a source, or replace the one of this name."""
        if len(summary.sample):
            self._fix_width(summary.sample.X)
            self._shaped(summary.sample.y[:, 0] if summary.sample.y.shape[1:] == (1,) else summary.sample.y)
            self.engine_.set_source(name or "source", summary)

    @one_blas_thread
    def observe(self, X: Any, count: int) -> None:
        """Take a uniform, ordered sample of `count` new unlabelled target rows."""
        if X.shape[0]:
            self._fix_width(X)
            self.engine_.observe(bounded(X).copy(), max(count, X.shape[0]))

    @one_blas_thread
    def learn(self, X: Any, y: np.ndarray, ids: np.ndarray | None = None, picked: np.ndarray | None = None) -> int:
        """Take labelled target rows, and return how many were new. A known id mends its row and its label."""
        if not len(y):
            return 0
        self._fix_width(X)
        return self.engine_.learn(
            LabelBatch.of(bounded(X).copy(), self._shaped(y).copy(), ids, picked, None), mend=True
        )

    def knows(self, ids: np.ndarray) -> np.ndarray:
        return self.engine_.ids.holds(ids)

    @one_blas_thread
    def relabel(self, ids: np.ndarray, y: np.ndarray) -> None:
        self.engine_.relabel(ids, self._shaped(y))

    @one_blas_thread
    def forget(self, ids: np.ndarray) -> None:
        self.engine_.forget(ids)

    def name_sites(self, names: Iterable[str | None]) -> None:
        """Let `status` call these sites by their names, and not by their codes."""
        self.engine_.site_names = self.engine_.site_names.including(names)

    @one_blas_thread
    def refresh(self, background: bool = False) -> None:
        """With `background`, slow refits go to a thread, and a later call takes them up; see `refitting`."""
        self.engine_.refresh(background)

    @property
    def refitting(self) -> bool:
        return self.engine_.busy

    @property
    def ready(self) -> bool:
        """Whether the model can predict."""
        return hasattr(self, "engine_") and self.engine_.model is not None

    @one_blas_thread
    def rank(self, X: Any, n: int) -> np.ndarray:
        """`ask`, for encoded rows that are known to have no label."""
        return (
            ask(self.engine_, bounded(X), min(n, X.shape[0]), self._costs()) if n and X.shape[0] else np.empty(0, int)
        )

    def status(self) -> dict[str, Any]:
        """The score on held-out labels, the weights, drift and warnings as JSON data; see docs/transfer.md."""
        schema = self._begun().schema_

        def origin(column: int) -> str:
            return schema.feature_origins[column] if schema else f"x{column}"

        return describe(self.engine_, schema.label_text if schema else str, origin, self._costs())

    def site_status(self) -> list[dict[str, Any]]:
        """Every site's rows, labels, score and drift, with those first that need attention. See docs/sites.md."""
        engine = self._begun().engine_
        if engine.site_moments is None:
            return []
        effects = engine.model.effects if engine.model else None
        return describe_sites(engine.site_moments, effects, engine.site_names, engine.classify, None)[1]

    def _begun(self) -> "DrivenEstimator":
        if not hasattr(self, "engine_"):
            raise NotFittedError(f"this {type(self).__name__} has seen no rows; call fit or partial_fit first")
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "engine_")

    def _costs(self) -> np.ndarray | None:
        """Of missing each class; None for numbers."""
        return None

    def _shaped(self, y: np.ndarray) -> np.ndarray:
        """Labels as the engine takes them."""
        raise NotImplementedError
