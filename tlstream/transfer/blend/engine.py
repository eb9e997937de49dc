"""How rows and labels enter the model. It takes encoded rows; the estimators wrap it."""

from typing import Any

import numpy as np

from tlstream.kernels.pool import Pool
from tlstream.methods.svm.inputs import all_classes
from tlstream.state import stored
from tlstream.tables.keys import last_of_each
from tlstream.transfer.blend.drift import IN_ORDER, SPANS, DriftLog, worse_lately
from tlstream.transfer.blend.labels import HORIZON, JUDGES, Rows
from tlstream.transfer.blend.model import SAMPLE, Blend
from tlstream.transfer.blend.repeats import Repeats

TESTED = 512  # of a large batch, this many rows at the end are scored before they are learned
SHUFFLED = 12  # a longer batch is learned in a random order
FADE = 0.3  # what is left of a label when the rows have moved on
OUTDATED = 6.0  # how many labels all earlier ones count for when the labels have changed meaning


@stored("BlendEngine")
class Engine(Blend):
    def observe(self, X: Any, count: int) -> None:
        self.observed += count
        if (moved := self.rows_drift.watch(X)) is not None:
            self.drifts.note(self.observed, self.table.count)
            self.table.fade(self.table.count, FADE)
            if self.order and self.table.count >= IN_ORDER:
                self.order.dropped.merge(self.sample)
            self.sample, self.fresh_rows, self.panel = Pool(SAMPLE, by_class=False), 0, None
            if self.repeats:
                self.repeats.expires = 0
            X, count = moved, count + moved.shape[0] - X.shape[0]
        self.fresh_rows += count
        # A row that stands for w rows gets the least of w exponential keys.
        self.sample.add(X, np.zeros(X.shape[0], bool), self.rng.exponential(X.shape[0] / count, X.shape[0]))

    def learn(self, X: Any, y: np.ndarray, ids: np.ndarray | None, picked: np.ndarray) -> int:
        new = np.arange(len(y))
        if ids is not None:
            new = last_of_each(ids)
            known = self.ids.holds(ids[new])
            self.admit(y[new[~known]])
            self.relabel(ids[new[known]], y[new[known]])
            new = new[~known]
            self.ids.add(ids[new])
        if not len(new):
            return 0
        self.admit(y[new])
        self._watch_order(y[new])
        # A sorted batch would flatter the scores, and leave one class to judge the experts.
        new = self.rng.permutation(new) if len(new) > SHUFFLED else new
        keys = np.zeros(len(new), np.uint64) if ids is None else ids[new]
        self._learn(Rows(X[new], y[new], new, keys, np.full(len(new), ids is not None), picked[new]))
        return len(new)

    def _learn(self, rows: Rows) -> None:
        if self.repeats is None or self.labels + len(rows) > self.repeats.expires:
            self._survey(rows)
        assert self.repeats
        if not (batch := len(rows := self.repeats.sift(rows))):
            return
        rows.serial = self.table.count + np.arange(batch)
        if batch > 3 * TESTED:
            self._teach(rows[:-TESTED])
            self.table.add(rows[np.arange(len(rows) - TESTED)])
            rows = rows[-TESTED:]
        self.refresh(rows)
        done = 0
        while done < len(rows):
            step = int(np.clip(self.table.count // 4, 4, JUDGES))
            step = step if len(rows) - done >= 1.5 * step else len(rows) - done
            self._test_then_learn(rows[np.arange(done, done + step)])
            done += step
            self.refresh(rows[done:])
        if self.teacher.due(self.table.count, batch):
            self._teach()
        self._watch_labels()

    def _survey(self, arriving: Rows | None) -> None:
        repeats = self.repeats = self.repeats or Repeats(self.classify)
        rng = np.random.default_rng(self.labels)
        pools = [summary.sample.X for summary in self.sources.values()]
        repeats.survey(self._target_rows(arriving, rng), pools, self.table, arriving)
        labels = self.labels + len(arriving or ())
        repeats.expires = labels + min(2 * labels, HORIZON // 2)

    def relabel(self, ids: np.ndarray, y: np.ndarray) -> None:
        ids, last = np.unique(ids[::-1], return_index=True)
        y = y[::-1][last]
        copies = self.repeats.correct(ids, y) if self.repeats else None
        if len(serials := self.table.correct(ids, y)):
            rows = self.table.rows()
            self.admit(rows.y)
            self.scores.correct(serials, rows.y[np.isin(rows.serial, serials)])
            self.teacher.forget(serials, self.table)
            self.committee, self.sources_changed = None, True
        if copies or len(serials):
            self._survey(copies)
            if copies:
                self.admit(copies.y)
                self._learn(copies)
            if self.classes is not None:
                self._drop_unused(self.classes)

    def _drop_unused(self, held: np.ndarray) -> None:
        """A mistyped label that has been corrected leaves no class behind."""
        summaries = [*self.sources.values(), *filter(None, [self.teacher.summary])]
        assert self.repeats
        labels = np.array([*self.table.counts, *self.repeats.copies.counts], held.dtype)
        classes = all_classes(self.declared, labels, *(summary.classes for summary in summaries))
        if len(classes) < len(held):
            self.classes, self.panel = classes, None

    def _teach(self, *arriving: Rows) -> None:
        borrowed = next((summary.plan for summary in self.sources.values() if summary.plan.rows), None)
        self.teacher.teach(Rows.join([*self.table.blocks, *arriving]), self.classes, borrowed)
        self.committee = None

    def _test_then_learn(self, rows: Rows) -> None:
        committee = self.committee
        if committee is None:
            self.table.add(rows)
            return
        blocks = committee.blocks(rows.X)
        if (fair := ~rows.picked).any():
            F = self._answer(rows.X, None) if self.stand_in else blocks.apply(committee.blended)
            answers = [
                F,
                self._sources_say(lambda name: blocks["svm", name]) if self.sources else None,
                blocks.apply(committee.target_only()) if self.table.count else None,
                np.tile(self._guess(), (len(rows), 1)),
            ]
            rare = None
            if self.classes is not None:
                rare = (F if self.stand_in else committee.probabilities(F))[fair, self.rarest()]
                answers = [None if A is None else self.classes[A.argmax(axis=1)] for A in answers]
            self.scores.record(rows.serial[fair], rows.y[fair], [None if A is None else A[fair] for A in answers], rare)
        self.table.add(rows)
        committee.learn(rows, blocks)
        if self.scores.due(self.labels):
            self.scores.mark(self.labels, self.weights())

    def _guess(self) -> np.ndarray:
        """What one would say without looking at a row."""
        assert self.committee
        if not self.table.count:
            return self.committee.usual
        return self.committee.shares if self.classify else np.vstack([b.y for b in self.table.blocks]).mean(axis=0)

    def _watch_order(self, y: np.ndarray) -> None:
        """Take the drifts back if the labels before and after them show a target that is sorted by class."""
        if self.order and not self.order.holds(y):
            self.order = None
        order, since = self.order, self.table.count + len(y) - self.drifts.at_label
        if order and order.evident and len(order.dropped) and since >= IN_ORDER:
            self.sample.merge(order.dropped)
            order.dropped, self.table.fades = Pool(SAMPLE, by_class=False), []
            self.drifts, self.panel = DriftLog(), None

    def _watch_labels(self) -> None:
        since = self.scores.count - self.scored_at_drift
        if not since or (self.order and self.order.evident):
            return
        if span := worse_lately(self.scores.losses(min(since, 4 * SPANS[-1]))[:, 0]):
            self.drifts.note(self.observed, self.table.count)
            since = int(self.scores.columns["serial"][-span])
            self.table.fade(since, min(FADE, OUTDATED / self.table.total_weight(since)))
            self.committee, self.scored_at_drift = None, self.scores.count
            if self.repeats:
                self.repeats.forget()
