"""Keep the model up to date with the rows and labels received, and answer from it."""

import copy
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import draw
from tlstream.kernels.pool import ranks
from tlstream.tables.kinds import INCUMBENT
from tlstream.transfer import background
from tlstream.transfer.drift import SPANS, worse_lately
from tlstream.transfer.experts.incumbent import Incumbent
from tlstream.transfer.experts.svm import SourceSVM
from tlstream.transfer.facts import FADE, SAMPLE, Observations
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.design import Design
from tlstream.transfer.fitting import Facts, fit_model
from tlstream.transfer.labels.log import WINDOW, LabelBatch, fingerprints
from tlstream.transfer.model import Model, Tested
from tlstream.transfer.panel import Panel
from tlstream.transfer.schedule import NOTHING, PANEL, POSTERIOR, Progress
from tlstream.transfer.scoring.curve import curve_point
from tlstream.transfer.scoring.validation import NEEDED
from tlstream.transfer.training import Training

TESTED = 256  # of a large batch, this many labels are put to the model that has not seen them
WATCHED = 4 * SPANS[-1]  # the latest losses, in which a change is looked for
OUTDATED = 6.0  # how many labels all earlier ones count for when the labels have changed meaning
COVERAGE, COVERAGE_ROWS = 0.9, 500  # the intervals whose coverage is watched, and on how many labels
POINTS = 200  # of the learning curve
CENSUS_SHARE, CENSUS_ROWS = 0.5, 200  # so many labels, for this share of the rows, are the target
FRESH_ROWS = 5000  # for this long, a drift counts as current


class Engine(Observations):
    """The facts, and the `model` that was fitted to them as far as `progress` says."""

    def __init__(self, settings: dict[str, Any], learner: Any) -> None:
        super().__init__(settings)
        self.learner, self.outputs = learner, max(len(self._incumbent_columns), 1)
        self.learner_design: Design | None = None
        """The columns that `learner` sees, which are settled by the first rows that it is fitted to."""
        self.model: Model | None = None
        self.progress = Progress()
        self.history: list[dict[str, Any]] = []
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
        model = self.model if self._has_the_classes(self.progress) else None
        new = self.log.rows(self.progress.serial)
        tested = self._test(model, new[-TESTED:]) if model and model.posterior and new else None
        due = self.progress.due(self, model, new)
        slow = due > POSTERIOR or (self.site_moments is not None and self.log.count > 2 * WINDOW)
        if due and slow and in_background and model and model.posterior:
            if not self._refit:
                self._refit.append(background.start(self._work(due)))
            due = (
                POSTERIOR if self.site_moments is None and self.progress.posterior_is_due(self, model, new) else NOTHING
            )
        if due:
            self._adopt(*self._work(due)())
        elif model and new:
            self._update(model, new, tested)
        self._attach_sources()

    @property
    def _incumbent_columns(self) -> np.ndarray:
        return np.empty(0, int) if self.kinds is None else np.flatnonzero(self.kinds == INCUMBENT)

    def _incumbent_classes(self) -> np.ndarray:
        assert self.classes is not None
        known = [self.declared, *(summary.classes for summary in self.sources.values())]
        return Incumbent.classes_for(len(self._incumbent_columns), known, self.classes)

    def _classes(self) -> np.ndarray | None:
        """The model's classes."""
        if self.classes is None or not self._incumbent_columns.size:
            return self.classes
        theirs = self._incumbent_classes()
        return theirs if len(self.classes) < len(theirs) else self.classes

    def _has_the_classes(self, progress: Progress) -> bool:
        ours, theirs = self._classes(), progress.classes
        return ours is None or (theirs is not None and np.array_equal(ours, theirs))

    def _representative(self, rows: LabelBatch) -> bool:
        """Labels for most rows are the target. And if labels were fair until the rows moved, their shares moved too."""
        if not (self.classify and len(rows) >= NEEDED and (rows.y != rows.y[0]).any()):
            return False
        census, model = self.log.count >= max(CENSUS_SHARE * self.observed, CENSUS_ROWS), self.model
        was_fair = model and model.sampling and model.sampling.odds is None and model.labels >= NEEDED
        lately = self.observed - self.moved_at < FRESH_ROWS or self.resets != self.progress.resets
        return census or bool(was_fair and self.moved_at and lately)

    def facts(self) -> Facts:
        """As they are now. Later changes do not reach them."""
        rows, classes = self.log.rows(), self._classes()
        if classes is not None and self.classes is not None and not set(self.classes.tolist()) <= set(classes.tolist()):
            rows = LabelBatch.empty()  # until every class is known, no label can be matched to the incumbent's columns
        sources = [copy.copy(summary) for summary in self.sources.values()]
        if self.learner is not None and self.learner_design is None and (sources or rows):
            seen = [summary.sample.X for summary in sources] + [rows.X] * bool(rows)
            self.learner_design = Design.fit(seen, self.kinds)
        labels = rows, self.log.recency(rows.serial), self.log.count, self._representative(rows)
        return Facts(*labels, self.site_moments, sources, self.learner, self.learner_design)

    def _work(self, due: int) -> Callable[[], tuple[Model, Progress]]:
        """A function that makes the next model from the facts as they are now, and may be called on any thread."""
        before, done, facts, now = self.model, self.progress, self.facts(), (self.log.next_serial, self.edits)
        progress = replace(
            done,
            posterior=now,
            serial=now[0],
            fades=self.drifts.events,
            experts=now if due > POSTERIOR else done.experts,
        )
        if self.edits != done.posterior[1] and before:
            before = copy.copy(before)
            before.worth = None
        if before and due < PANEL:
            return lambda: (fit_model(before.panel, facts, before, due > POSTERIOR), progress)
        target, sources = self.target_rows(), dict(zip(self.sources, facts.sources, strict=True))
        size = 0 if target is None else target.shape[0]
        keep_trees = done.keeps_trees(self, size)
        progress = replace(
            progress,
            classes=self._classes(),
            sources={name: dict(summary.sample.counts) for name, summary in sources.items()},
            resets=self.resets,
            has_sites=bool(self.site_moments),
            rebuilt_at=self.observed,
            patience=done.next_patience(self),
            target_rows=self.target_size,
            trees=done.trees if keep_trees else (size, self.observed),
        )
        build = self._panel_builder(sources, target, before.panel.experts if before and keep_trees else {})
        return lambda: (fit_model(build(), facts, before), progress)

    def _panel_builder(self, sources: dict[str, Any], target: Any, kept: dict[Any, Any]) -> Callable[[], Panel]:
        classes, settings, outputs, incumbent = self._classes(), self.settings, self.outputs, None
        if (columns := self._incumbent_columns).size:
            theirs = None if classes is None else self._incumbent_classes()
            incumbent = Incumbent.matching(columns, theirs, classes, outputs)
        given = sources, target, classes, self.kinds, self.site_moments, settings["random_state"], kept
        return lambda: Panel(Training(*given), incumbent, settings, outputs)

    def model_for(self, X: Any) -> Model | None:
        """The model, or before any target row one that takes these rows for the target. The engine does not keep it."""
        if self.model is None or self.model.posterior:
            return self.model
        target = X[draw(X.shape[0], SAMPLE, np.random.default_rng(self.settings["random_state"]))]
        panel = self._panel_builder(self.sources, target, self.model.panel.experts)()
        return fit_model(panel, Facts(LabelBatch.empty(), np.empty(0), 0, False, None, []), None)

    def _adopt(self, model: Model, progress: Progress) -> None:
        if self._has_the_classes(progress):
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
        # One row that is wrong many times is one mistake.
        fresh &= ranks(fingerprints(rows.X), rows.serial) == 0 if len(rows) > 1 else True
        if self.classes is None and fresh.any() and len(model.validation) >= NEEDED:
            bounds = model.bounds(tested.batch, tested.described, tested.F, tested.variance, COVERAGE)
            held = (bounds[:, :, 0] <= rows.y) & (rows.y <= bounds[:, :, 1])
            self.covered = np.r_[self.covered, held[fresh].ravel()][-COVERAGE_ROWS:]
        losses = np.column_stack([rows.serial, model.losses(tested)])[fresh]
        self.tested = np.vstack([self.tested, losses])[-WATCHED:]
        watching = model.fair and self.site_moments is None and not (self.order and self.order.evident)
        if watching and (span := worse_lately(self.tested[:, 1])):
            since = min(int(self.tested[-span, 0]), self.progress.serial)
            weight = self.log.recency(np.arange(max(since - WINDOW, 0), since)).sum()
            self.drifts.note(self.observed, self.log.next_serial)
            self.log.fade(since, min(FADE, OUTDATED / max(weight, OUTDATED)))
            self.copies.forget()
            self.tested = self.tested[-1:]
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
