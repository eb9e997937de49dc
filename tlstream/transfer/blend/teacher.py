"""The target's own SVM, which takes over when labels are many."""

from typing import Any

import numpy as np

from tlstream.state import stored
from tlstream.transfer.blend.labels import JUDGES, SPARE_JUDGES, LabelTable, Rows, recent
from tlstream.transfer.source import SourcePlan, SourceSummary, plan_source

FIRST = 2 * JUDGES  # labels before there is an SVM
MOST = 2048  # labels between two lessons


@stored("TargetTeacher")
class Teacher:
    """Teaches the labels in growing lessons. Rows that will judge it are put to the SVM before it learns them."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.summary: SourceSummary | None = None
        self.taught = self.planned = self.fitted = 0
        self.tested, self.answers = np.empty(0, int), np.empty((0, 0))
        self.classes: np.ndarray | None = None

    def due(self, labels: int, batch: int) -> bool:
        """Whether a lesson is worth its time. A large `batch` of labels has cost as much already."""
        waiting = labels - self.taught
        return labels >= FIRST and waiting >= np.clip(self.taught // (16 if batch >= JUDGES else 2), JUDGES, MOST)

    def teach(self, rows: Rows, classes: np.ndarray | None, borrowed: SourcePlan | None) -> None:
        """`rows` are the table's, and any that are about to join it."""
        end = int(rows.serial[-1]) + 1
        self._plan(rows[rows.serial < end - JUDGES], end - JUDGES, borrowed)
        few = classes is not None and len(classes) <= SPARE_JUDGES
        judging = recent(
            np.unique(rows.y, return_inverse=True)[1] if few else np.zeros(len(rows)), JUDGES, SPARE_JUDGES
        )
        new = rows.serial >= self.taught
        self._update(rows[new & ~judging])
        assert self.summary
        judges, old = rows[judging], ~new[judging]
        answers = self.summary.answer(judges.X, classes)
        if old.any():
            answers[old] = self.held_out(judges.serial[old], answers[old], classes)
        self.tested, self.answers, self.classes = judges.serial, answers, classes
        self._update(judges[~old])
        self.taught = end

    def forget(self, serials: np.ndarray, table: LabelTable) -> None:
        """Start again if corrected rows were taught and the table still has everything; else teach them once more."""
        if self.summary and len(serials := serials[serials < self.taught]):
            rows = table.rows()
            if len(rows) == table.count:
                self.summary = SourceSummary(self.summary.plan, self.summary.seed)
                serials = np.arange(self.taught)
            self._update(rows[np.isin(rows.serial, serials)])

    def held_out(self, serial: np.ndarray, answers: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        """The SVM's `answers`, with what it said before learning them for the rows that it was tested on."""
        answers, tested = answers.copy(), np.isin(serial, self.tested)
        earlier = self.answers[np.searchsorted(self.tested, serial[tested])]
        answers[tested] = earlier if self.classes is None else earlier @ (self.classes[:, None] == classes)
        return answers

    def _plan(self, rows: Rows, end: int, borrowed: SourcePlan | None) -> None:
        """A source's settings serve until the labels are many; a search of its own needs all of them at hand."""
        search, whole = end >= MOST or not borrowed, len(rows) == end
        if self.summary is None or (search and whole and end >= 3 * self.planned):
            plan = borrowed if borrowed and not search else plan_source(rows.X, rows.y, **self.settings)
            self.summary, self.taught = SourceSummary(plan, self.settings["random_state"]), 0
            self.planned = plan.rows if search else 0
        elif not self.summary.plan.rows and len(np.unique(rows.y)) > 1:
            self.summary = self.summary.replanned(plan_source(rows.X, rows.y, **self.settings))

    def _update(self, rows: Rows) -> None:
        assert self.summary
        self.summary.update(rows.X, rows.y)
        # An SVR is fitted afresh to the pool, which a few more rows hardly change.
        if self.summary.pool.by_class or self.summary.svm is None or self.summary.rows >= 1.1 * self.fitted:
            self.summary.settle()
            self.fitted = self.summary.rows
