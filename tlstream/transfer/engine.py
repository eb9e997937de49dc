"""When each part of the model is refitted, and on which thread."""

import copy
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import draw
from tlstream.state import stored
from tlstream.tables.kinds import INCUMBENT
from tlstream.transfer import background
from tlstream.transfer.drift import SPANS, worse_lately
from tlstream.transfer.experts.incumbent import Incumbent
from tlstream.transfer.experts.svm import SourceSVM
from tlstream.transfer.facts import FADE, SAMPLE, Heard
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.design import Design, of_kind
from tlstream.transfer.fitting import Facts, fit_model
from tlstream.transfer.labels.log import WINDOW, LabelBatch
from tlstream.transfer.model import Model, Tested
from tlstream.transfer.panel import Panel
from tlstream.transfer.scoring.curve import curve_point
from tlstream.transfer.training import Training, coded

SOURCE_GROWTH = 1.1  # of any class of a source; its SVM is always current, and the other experts wait for this
SAMPLE_GROWTH, FULL_SAMPLE_GROWTH = 2.5, 10.0
TREES_LAST = 100_000  # target rows for which the sources' trees are kept through drift
EXPERTS_GROWTH, MOST_UNLEARNED = 0.4, 32_768  # new labels, as a share and at most, at which their experts are refitted
FIT_GROWTH, MOST_STEPS = 1 / 8, 512  # the same for the correction, which takes Kalman steps in between
EXACT_UNTIL = 512  # labels; up to here, one corrected label refits their experts
TESTED = 256  # of a large batch, this many labels are put to the model that has not seen them
OUTDATED = 6.0  # how many labels all earlier ones count for when the labels have changed meaning
COVERAGE, COVERAGE_ROWS = 0.9, 500
POINTS = 200
POSTERIOR, EXPERTS, PANEL = 1, 2, 3


@stored("Progress")
@dataclass(frozen=True)
class Progress:
    """How far the facts had come when each part of the model was fitted. A pair is a serial and a count of edits."""

    classes: np.ndarray | None = None
    sources: dict[str, dict[Any, int]] = field(default_factory=dict)
    resets: int = 0
    target_rows: int = 0
    trees: tuple[int, int] = (0, 0)
    """The size of the sample, and the rows observed."""
    experts: tuple[int, int] = (0, 0)
    posterior: tuple[int, int] = (0, 0)
    serial: int = 0
    """The first label that the model has not taken in."""


@stored("TransferEngine")
class Engine(Heard):
    def __init__(self, settings: dict[str, Any], learner: Any) -> None:
        super().__init__(settings)
        self.learner, self.outputs = learner, max(len(self._incumbent_columns), 1)
        self.learner_design: Design | None = None
        """The columns that `learner` sees, which are settled by the first rows that it is fitted to."""
        self.model: Model | None = None
        self.progress, self.history = Progress(), []
        self.tested = np.empty((0, 2))
        """The serial and loss of the latest labels since the last drift, from the model that had not seen them."""
        self.covered = np.empty(0, bool)

    @cached_property
    def _refit(self) -> list[Future[tuple[Model, Progress]]]:
        return []

    @property
    def busy(self) -> bool:
        """Whether a refit is under way, which a later `refresh` will take up."""
        return bool(self._refit)

    def refresh(self, in_background: bool = False) -> None:
        """Bring the model up to date. Slow refits may be left to a thread, while labels still move the old model."""
        for summary in self.sources.values():
            summary.settle()
        if self._refit and (self._refit[0].done() or not in_background):
            self._adopt(*self._refit.pop().result())
        if not (self.sources or self.log.count or (self._incumbent_columns.size and len(self.sample))):
            self.model, self.progress = None, Progress()
            return
        model = self.model if np.array_equal(self.progress.classes, self._classes()) else None
        new = self.log.rows(self.progress.serial)
        tested = self._test(model, new[-TESTED:]) if model and model.posterior and new else None
        due = self._due(model, new)
        slow = due > POSTERIOR or (self.site_moments is not None and self.log.count > 2 * WINDOW)
        if due and slow and in_background and model and model.posterior:
            if not self._refit:
                self._refit.append(background.start(self._work(due)))
            due = POSTERIOR * (self.site_moments is None and self._posterior_is_due(model, new))
        if due:
            self._adopt(*self._work(due)())
        elif model and new:
            self._update(model, new, tested)
        self._attach_sources()

    def _due(self, model: Model | None, new: LabelBatch) -> int:
        done = self.progress
        growth = SAMPLE_GROWTH if done.target_rows < SAMPLE else FULL_SAMPLE_GROWTH
        moved_on = self.resets != done.resets or self._target_size > growth * done.target_rows - (done.target_rows > 0)
        if (
            model is None
            or moved_on
            or self._sources_grew()
            or (self.site_moments is None) != (model.effects is None or not model.posterior)
            and model.posterior
        ):
            return PANEL
        added, edited = self.log.next_serial - done.experts[0], self.edits - done.experts[1]
        enough = np.clip(EXPERTS_GROWTH * (self.log.count - added), 1, MOST_UNLEARNED)
        if added + 4 * edited >= enough or (edited and self.log.count <= EXACT_UNTIL):
            return EXPERTS
        return POSTERIOR * self._posterior_is_due(model, new)

    def _posterior_is_due(self, model: Model, new: LabelBatch) -> bool:
        serial, edits = self.progress.posterior
        enough = FIT_GROWTH * model.evidence * (0.4 if self.learner is not None else 1)
        enough = max(enough if self.site_moments else min(enough, MOST_STEPS), 1)
        sampling = model.sampling
        first_of_its_class = bool(
            new
            and sampling
            and sampling.odds is not None
            and (coded(new.y, self.classes) @ sampling.label_shares == 0).any()
            and not new.picked.all()
        )
        return bool(self.edits != edits or self.log.next_serial - serial >= enough or first_of_its_class)

    @property
    def _target_size(self) -> int:
        return max(self.fresh_rows, self.log.count if len(self.sample) < SAMPLE // 4 else 0)

    def _sources_grew(self) -> bool:
        before = self.progress.sources
        return any(
            name not in before
            or not before[name].get(label, 0) / SOURCE_GROWTH <= count <= SOURCE_GROWTH * before[name].get(label, 0)
            for name, summary in self.sources.items()
            for label, count in summary.sample.counts.items()
        )

    @property
    def _incumbent_columns(self) -> np.ndarray:
        return np.empty(0, int) if self.kinds is None else of_kind(self.kinds, len(self.kinds), INCUMBENT)

    def _incumbent_classes(self) -> np.ndarray:
        """The classes that the incumbent's columns are for: the user's once enough are known, and else 0, 1, ..."""
        count = max(len(self._incumbent_columns), 2)
        known = [self.declared, *(summary.classes for summary in self.sources.values()), self.classes]
        stand_ins = np.arange(count) if self.classes.dtype.kind != "b" else np.array([False, True])
        return next((classes for classes in known if len(classes) == count), stand_ins)

    def _classes(self) -> np.ndarray | None:
        """The model's classes."""
        if self.classes is None or not self._incumbent_columns.size:
            return self.classes
        theirs = self._incumbent_classes()
        return theirs if len(self.classes) < len(theirs) else self.classes

    def _work(self, due: int) -> Any:
        """A function that makes the next model from the facts as they are now, and may be called on any thread."""
        before, done, classes = self.model, self.progress, self._classes()
        rows, now = self.log.rows(), (self.log.next_serial, self.edits)
        if (
            classes is not None
            and len(classes) > len(self.classes)
            and not set(self.classes.tolist()) <= set(classes.tolist())
        ):
            rows = (
                LabelBatch.empty()
            )  # until every class is known, a label cannot be matched to the incumbent's columns
        sources = {name: copy.copy(summary) for name, summary in self.sources.items()}
        if self.learner is not None and self.learner_design is None:
            seen = [summary.sample.X for summary in sources.values()] + [rows.X] * bool(rows)
            self.learner_design = Design.fit(seen, self.kinds) if seen else None
        facts = Facts(
            rows,
            self.log.recency(rows.serial),
            self.log.count,
            self.observed,
            self.site_moments,
            list(sources.values()),
            self.learner,
            self.learner_design,
        )
        progress = replace(done, posterior=now, serial=now[0], experts=now if due > POSTERIOR else done.experts)
        if due < PANEL:
            assert before
            return lambda: (fit_model(before.panel, facts, before if due == POSTERIOR else None), progress)
        target, kept = self.target_rows(), {}
        size = 0 if target is None else target.shape[0]
        if (
            before
            and not self._sources_grew()
            and size <= 4 * done.trees[0]
            and (self.observed - done.trees[1] < TREES_LAST or self.resets == done.resets)
        ):
            kept = before.panel.experts
        counts = {name: dict(summary.sample.counts) for name, summary in sources.items()}
        trees = done.trees if kept else (size, self.observed)
        progress = replace(
            progress, classes=classes, sources=counts, resets=self.resets, target_rows=self._target_size, trees=trees
        )
        build = self._panel_builder(sources, target, kept)
        return lambda: (fit_model(build(), facts, None), progress)

    def _panel_builder(self, sources: dict[str, Any], target: Any, kept: dict[Any, Any]) -> Any:
        classes, settings, incumbent, moments, outputs = (
            self._classes(),
            self.settings,
            None,
            self.site_moments,
            self.outputs,
        )
        if (columns := self._incumbent_columns).size:
            incumbent = Incumbent.matching(
                columns, None if classes is None else self._incumbent_classes(), classes, outputs
            )
        return lambda: Panel(
            Training(sources, target, classes, settings["kinds"], moments, settings["random_state"], kept),
            incumbent,
            settings,
            outputs,
        )

    def model_for(self, X: Any) -> Model | None:
        """The model, or before any target row one that takes these rows for the target. The engine does not keep it."""
        if self.model is None or self.model.posterior:
            return self.model
        target = X[draw(X.shape[0], SAMPLE, np.random.default_rng(self.settings["random_state"]))]
        panel = self._panel_builder(self.sources, target, self.model.panel.experts)()
        return fit_model(panel, Facts(LabelBatch.empty(), np.empty(0), 0, 0, None, []), None)

    def _adopt(self, model: Model, progress: Progress) -> None:
        if np.array_equal(progress.classes, self._classes()):
            self.model, self.progress = model, progress
            self._attach_sources()
            self._mark()

    def _attach_sources(self) -> None:
        """Let the sources' SVMs be the latest ones, whatever the rest of the panel was fitted to."""
        if self.model is not None:
            experts = self.model.panel.experts
            for name, summary in self.sources.items():
                expert = experts.get(("source", name))
                if isinstance(expert, SourceSVM) and expert.summary is not summary:
                    experts["source", name] = SourceSVM(summary, expert.classes)

    def _test(self, model: Model, rows: LabelBatch) -> Tested | None:
        """Put new labels to the model before it learns them, and let old labels fade if it now does clearly worse."""
        if model.panel.classes is not None and not np.isin(rows.y, model.panel.classes).all():
            return None
        if not len(rows := rows[np.flatnonzero(model.plausible(rows))]):
            return None
        tested = model.test(rows, self.site_moments)
        fresh = ~rows.picked & (rows.serial > self.tested[-1:, 0].max(initial=-1))
        if self.classes is None and fresh.any():
            low, high = model.bounds(tested.batch, tested.described, tested.F, tested.doubt, COVERAGE).transpose(
                2, 0, 1
            )
            self.covered = np.r_[self.covered, ((low <= rows.y) & (rows.y <= high))[fresh].ravel()][-COVERAGE_ROWS:]
        self.tested = np.vstack([self.tested, np.column_stack([rows.serial, model.losses(tested)])[fresh]])[
            -4 * SPANS[-1] :
        ]
        watching = model.fair and self.site_moments is None and not (self.order and self.order.evident)
        if watching and (span := worse_lately(self.tested[:, 1])):
            since = min(int(self.tested[-span, 0]), self.progress.serial)
            weight = self.log.recency(np.arange(max(since - WINDOW, 0), since)).sum()
            self.drifts.note(self.observed, self.log.next_serial)
            self.log.fade(since, min(FADE, OUTDATED / max(weight, OUTDATED)))
            self.copies.forget()
            self.tested, self.edits = self.tested[-1:], self.edits + since
        return tested

    def _update(self, model: Model, new: LabelBatch, tested: Tested | None) -> None:
        taken = 0
        for start in range(0, len(new), TESTED):
            rows = new[start : start + TESTED]
            if len(new) > TESTED:
                rows = rows[np.flatnonzero(model.plausible(rows))]
                tested = model.test(rows, self.site_moments) if rows else None
            if tested:
                model, taken = model.updated(tested), taken + len(tested.rows)
        if moments := self.site_moments:
            codes = moments.codes(new.X)
            model = model.with_sites_refitted(
                self.log.select(lambda block: np.isin(moments.codes(block.X), codes)), moments
            )
        if taken < len(new) and self.classes is None:
            model = copy.copy(model)
            model.set_aside += len(new) - taken
        self.model, self.progress = model, replace(self.progress, serial=self.log.next_serial)

    def _mark(self) -> None:
        """Add a point to the learning curve. When it is full, every other point goes."""
        if self.model and (point := curve_point(self.model, self.labels)):
            earlier = [old for old in self.history if old["labels"] < point["labels"]]
            self.history = [*(earlier[::2] if len(earlier) >= POINTS else earlier), point]

    def answer(self, X: Any, expert: str | None = None) -> np.ndarray:
        """Probabilities or outputs: the model's, or those of the experts of one name."""
        model, batch = self.model, Batch(X, self.site_moments)
        assert model
        if expert:
            return batch.in_chunks(lambda part: model.alone(expert, part))
        return self.copies.recall(X, batch.in_chunks(model.answer), model.panel.classes)

    def interval(self, X: Any, coverage: float) -> np.ndarray:
        model = self.model
        assert model
        bounds = Batch(X, self.site_moments).in_chunks(lambda part: model.interval(part, coverage))
        if not self.copies.log.count:
            return bounds
        remembered = self.answer(X)
        return np.stack([np.minimum(bounds[:, :, 0], remembered), np.maximum(bounds[:, :, 1], remembered)], axis=2)
