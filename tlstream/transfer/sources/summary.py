"""What is kept of a source: an SVM of all its rows, and a pool of some. Shards build these, and they merge."""

import copy
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import draw, row_bytes
from tlstream.kernels.pool import Pool
from tlstream.kernels.scaling import bounded, divided, indicators, moments, units
from tlstream.methods.svm.markov_svc import MarkovSVC
from tlstream.transfer.features.design import Design
from tlstream.transfer.labels.outliers import implausible
from tlstream.transfer.sources.search import MOST_WEIGHT, RAISED_SHARE, SEARCH_FROM, search
from tlstream.transfer.sources.svr import PoolSVR

MOST_SOURCES = 64  # each has its own experts, so fitting and answering grow with them
POOL_ROWS, POOL_BYTES, FEWEST_POOL_ROWS = 131_072, 32 << 20, 2048  # trees gain little from more; a commit holds it all
PLANNED_ROWS = 50_000  # the search's largest trial takes about as many
SVR_ROWS = 8192  # an SVR is fitted afresh at each merge, in about a second
ODDS_ROWS, ODDS_STEPS = 4096, 30  # for the fixed-point iteration that undoes the class weights
UPDATE_BYTES = 96 << 20  # of one-hot rows at a time
SCALE_VALUES, FEWEST_SCALE_ROWS = 4_000_000, 1000  # that the columns' scales are estimated from
RARE = 0.04  # of an equal share


@dataclass
class SourcePlan:
    """The settings that every shard of a source must share. `gamma` applies to `design`'s columns divided by `unit`."""

    task: str
    design: Design
    unit: np.ndarray
    C: float
    gamma: float
    budget: int | None
    class_weight: dict[Any, float]
    rows: int
    """How many rows the plan rests on; 0 if they held one class."""
    pool_rows: int
    unexplained: float
    """The share of the labels' variance that such an SVM missed on held-out rows."""


def plan_source(
    X: Any,
    y: np.ndarray,
    *,
    task: str,
    C: float | None = None,
    gamma: float | None = None,
    budget: int | None = None,
    kinds: np.ndarray | None = None,
    random_state: int = 0,
) -> SourcePlan:
    """Settle the scale from a sample, and search for whichever of C and gamma is not given.

    >>> X = np.random.default_rng(0).uniform(size=(600, 1))
    >>> stripes, halves = (plan_source(X, X[:, 0] * bands % 2 < 1, task="classify") for bands in (12, 2))
    >>> stripes.gamma > 5 * halves.gamma
    True
    """
    rng, classify = np.random.default_rng(random_state), task == "classify"
    pool_rows = int(np.clip(POOL_BYTES / row_bytes(X), FEWEST_POOL_ROWS, POOL_ROWS))
    if not classify:
        usable = ~implausible(y := bounded(y.reshape(len(y), -1)))
        X, y = X[usable], y[usable]
    design = Design.fit([X := bounded(X)], kinds)
    X, indicator, missed = design.transform(X), design.indicator, 1.0
    mean, variance = moments(X[draw(len(y), max(FEWEST_SCALE_ROWS, SCALE_VALUES * len(y) // max(1, X.size)), rng)])
    # Columns in one unit, such as pixels or word counts, are often best left as they are.
    options = [units(variance, indicators(mean, variance, indicator)), np.ones(len(variance))][: 1 if gamma else 2]
    scales = [(unit, 1 / (float((variance / unit**2).sum()) or 1.0)) for unit in options]
    classes, counts = np.unique(y if classify else [0, 1], return_counts=True)
    if len(y) >= SEARCH_FROM and len(classes) > 1:
        unit, C, gamma, missed = search(X, y, classify, scales, C, gamma, rng)
    else:
        unit, C, gamma = options[0], C or 4.0, gamma or scales[0][1]
    # The hinge loss gives up on a class that is nowhere the likeliest, and then cannot even rank its rows.
    relative = dict(zip(classes.tolist(), (counts / counts.mean()).tolist(), strict=True))
    weights = {label: min(RAISED_SHARE / share, MOST_WEIGHT) for label, share in relative.items() if share < RARE}
    rows = len(y) * (len(classes) > 1)
    return SourcePlan(task, design, unit, float(C), float(gamma), budget, weights, rows, pool_rows, missed)


class SourceSummary:
    """A bounded summary of a stream of labelled rows.

    >>> X, y = np.arange(8.0)[:, None], np.repeat(["low", "high"], 4)
    >>> shards = [SourceSummary(plan_source(X, y, task="classify"), seed=0) for _ in range(2)]
    >>> shards[0].update(X[:4], y[:4]); shards[1].update(X[4:], y[4:])
    >>> merged = SourceSummary.merge(shards)
    >>> merged.rows, merged.answer(X, np.array(["high", "low"])).argmax(axis=1).tolist()
    (8, [1, 1, 1, 1, 0, 0, 0, 0])
    """

    def __init__(self, plan: SourcePlan, seed: int) -> None:
        self.plan, self.seed = plan, seed
        self.pool = Pool(plan.pool_rows, by_class=plan.task == "classify")
        self.preview: Pool | None = None
        self.svm: Any = None
        self.odds: np.ndarray | None = None
        self.settled, self.weight_unit = False, 1.0
        if plan.task == "classify":
            self.svm = MarkovSVC(C=plan.C, gamma=plan.gamma, class_weight=plan.class_weight or None, random_state=seed)
            self.svm.budget = plan.budget or self.svm.budget

    @property
    def rows(self) -> int:
        return self.pool.rows

    @property
    def sample(self) -> Pool:
        """The pool, or the primed rows for as long as they show more of the source."""
        return self.preview or self.pool

    @property
    def classes(self) -> np.ndarray:
        return self.svm.classes_

    def prime(self, X: Any, y: np.ndarray) -> None:
        """Learn from rows drawn across the whole stream. They will come again, so they are not counted."""
        self.preview = Pool(self.pool.size, self.pool.by_class)
        self._keep(self.preview, X, y)
        if self.pool.by_class:
            self.svm.prime(self.scaled(X), y)

    def update(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        if len(y):
            # C was chosen for rows that weigh about 1.
            if sample_weight is not None:
                self.weight_unit = self.weight_unit if self.rows else float(sample_weight.mean())
                sample_weight = sample_weight / self.weight_unit
            self._teach(X, y, sample_weight)
            self._keep(self.pool, X, y, sample_weight)
            self._retire_preview()

    @classmethod
    def merge(
        cls, summaries: Sequence["SourceSummary"], threads: int = 1, most_rows: int | None = None
    ) -> "SourceSummary":
        """A new, settled summary of all the rows of `summaries`, which must share a plan.

        It does not depend on `threads`. With `most_rows`, its pool keeps no more than that.
        """
        merged = cls(summaries[0].plan, summaries[0].seed)
        for summary in summaries:
            merged.pool.merge(summary.pool)
            merged.preview = merged.preview or copy.copy(summary.preview)
        if merged.pool.by_class:
            svms = [copy.copy(summary.svm).set_params(n_jobs=threads) for summary in summaries]
            merged.svm = MarkovSVC.merge(svms).set_params(n_jobs=None)
        merged._retire_preview()
        if most_rows:
            merged.pool = merged.pool.smaller(most_rows)
        merged.settle()
        return merged

    def replanned(self, plan: SourcePlan) -> "SourceSummary":
        """The same pool, with an SVM of other settings trained on it."""
        summary = SourceSummary(plan, self.seed)
        summary.pool.merge(self.pool)
        summary.weight_unit = self.weight_unit
        stands_for = self.pool.weights * self.pool.sample_weight.mean() * self.rows / len(self.pool)
        summary._teach(self.pool.X, self.pool.y, stands_for)
        return summary

    def settle(self) -> None:
        """Do the work that answering needs and learning does not."""
        if self.settled or not len(self.sample):
            return
        if self.pool.by_class:
            self.svm.calibrate()
            self.odds = self._true_odds() if self.plan.class_weight and len(self.classes) > 1 else None
        else:
            pool = self.sample.smaller(SVR_ROWS)
            rows = ~implausible(pool.y)
            self.svm = PoolSVR(
                self.scaled(pool.X[rows]), pool.y[rows], self.plan.C, self.plan.gamma, pool.weights[rows]
            )
        self.settled = True

    def answer(self, X: Any, classes: np.ndarray | None) -> np.ndarray:
        """The SVM's outputs, or its probabilities of `classes`, which must include all of its own."""
        X = self.scaled(X)
        if classes is None:
            return self.svm.predict(X)
        own = self.svm.predict_proba(X) if len(self.classes) > 1 else np.ones((X.shape[0], 1))
        if self.odds is not None:
            own *= self.odds
            own /= own.sum(axis=1, keepdims=True)
        if len(classes) == len(self.classes):
            return own
        probabilities = np.zeros((len(own), len(classes)))
        probabilities[:, np.searchsorted(classes, self.classes)] = own
        return probabilities

    def drop_rows(self) -> None:
        """Keep only what answering needs. The summary must be settled, and can learn no more."""
        self.pool, self.preview = self.pool.smaller(1), None

    def scaled(self, X: Any) -> Any:
        """Encoded rows as the SVM takes them."""
        return divided(self.plan.design.transform(X), self.plan.unit)

    def _teach(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        step = max(int(UPDATE_BYTES / row_bytes(self.scaled(X[:16]))), 1)
        for start in range(0, len(y) if self.pool.by_class else 0, step):
            rows = slice(start, start + step)
            self.svm.partial_fit(
                self.scaled(X[rows]), y[rows], sample_weight=None if weights is None else weights[rows]
            )

    def _true_odds(self) -> np.ndarray:
        """Factors that undo the weighting of rare classes, as far as it made them seem commoner than they are."""
        pool, odds = self.sample.smaller(ODDS_ROWS), np.ones(len(self.classes))
        said = self.svm.predict_proba(self.scaled(pool.X)) + 1e-300
        true = pool.weights @ (pool.y[:, None] == self.classes)
        least = [1 / self.plan.class_weight.get(label, 1.0) for label in self.classes.tolist()]
        for _ in range(ODDS_STEPS):
            odds = np.clip(true / ((pool.weights / (said @ odds)) @ said), least, 1.0)
        return odds

    def _keep(self, pool: Pool, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> None:
        # Shards start from copies of one summary, so the seed alone would give them all the same keys.
        fingerprint = zlib.crc32(np.asarray(self.scaled(X[:16]).sum(axis=1), float).tobytes())
        keys = np.random.default_rng([self.seed, pool.rows, fingerprint]).random(len(y))
        pool.add(bounded(X), y if pool.by_class else bounded(y.reshape(len(y), -1)), keys, weights)
        self.settled = False

    def _retire_preview(self) -> None:
        if (
            self.preview
            and self.pool.rows >= self.preview.rows
            and self.pool.counts.keys() >= self.preview.counts.keys()
        ):
            self.preview = None
