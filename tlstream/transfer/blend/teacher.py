"""The target's own SVM, which takes over when labels are many."""

from typing import Any

import numpy as np

from tlstream.state import stored
from tlstream.transfer.blend.committee import JUDGES
from tlstream.transfer.blend.labels import HORIZON, LabelTable, Rows
from tlstream.transfer.source import SourcePlan, SourceSummary, plan_source

LEAST, MOST = 256, 2048  # labels in a lesson; in between, half as many as it knows


@stored("TargetTeacher")
class Teacher:
    """Teaches labels in growing lessons, and never the latest ones, which judge the SVM."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.summary: SourceSummary | None = None
        self.taught = 0
        self.planned = 0

    def forget(self, serials: np.ndarray, table: LabelTable) -> None:
        """Start again if corrected rows were taught and the table still has everything; else teach them once more."""
        if self.summary and len(serials := serials[serials < self.taught]):
            rows = table.rows()
            if len(rows) == table.count:
                self.summary, lesson = SourceSummary(self.summary.plan, self.summary.seed), rows.serial < self.taught
            else:
                lesson = np.isin(rows.serial, serials)
            self.summary.update(rows.X[lesson], rows.y[lesson])
            self.summary.settle()

    def teach(self, table: LabelTable, arriving: Rows | None, borrowed: SourcePlan | None) -> bool:
        """Give a lesson if one is due, and say so. `arriving` rows are about to join the table, with more behind."""
        end = table.count + len(arriving) if arriving else table.count - JUDGES
        if end - self.taught < np.clip(self.taught // 2, LEAST, MOST):
            return False
        rows = Rows.join([*table.blocks, arriving] if arriving else table.blocks)
        rows = rows[rows.serial < end]
        whole = len(rows) == end
        # A search of its own is worth its time once the labels are as many as a source's pool.
        if self.summary is None or (whole and end >= 3 * self.planned and (end >= MOST or not borrowed)):
            search = end >= MOST or not borrowed
            plan = plan_source(rows.X, rows.y, **self.settings) if search or not borrowed else borrowed
            self.summary, self.taught = SourceSummary(plan, self.settings["random_state"]), 0
            self.planned = plan.rows if search else 0
        elif not self.summary.plan.rows and len(table.counts) > 1 and end > HORIZON:
            self.summary = self.summary.replanned(plan_source(rows.X, rows.y, **self.settings))
        lesson = rows.serial >= self.taught
        self.summary.update(rows.X[lesson], rows.y[lesson])
        self.summary.settle()
        self.taught = end
        return True
