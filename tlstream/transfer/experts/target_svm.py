"""An SVM of the target's labels alone, which is sharper than the correction's low rank once they are many."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tlstream.kernels.nystroem import draw
from tlstream.transfer.experts.learning import HeldOut, LearningExpert, cross_fitted
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.sources.summary import PLANNED_ROWS, SourceSummary, plan_source

if TYPE_CHECKING:
    from tlstream.transfer.panel import Panel

FEWEST_LABELS = 200  # times the kernels' share
MOST_CLASSES, FEWEST_EACH = 100, 8  # there is a machine for every pair
NOISY_ROWS, FEWEST_ROWS, MOST_ROWS = 4000, 8192, 65_536  # it learns from the latest labels, up to so many
REPLAN_GROWTH = 3  # of the labels, at which C and gamma are searched for again
HALF_AT, MOST_WEIGHT = 1500, 0.8  # its weight rises with the labels, and is half the most at this many


class TargetSVM(LearningExpert):
    name, uses_source, exact = "target_svm", False, True

    def __init__(self, summary: SourceSummary, held_out: HeldOut, classes: np.ndarray | None, weight: float) -> None:
        self.summary, self.held_out, self.classes, self.weight = summary, held_out, classes, weight

    @classmethod
    def fit(cls, panel: "Panel", rows: LabelBatch, batch: Batch, weights: np.ndarray, before: Any) -> Self | None:
        count = len(rows)
        if count * panel.kernel_share < FEWEST_LABELS or (distinct := len(np.unique(rows.y))) < 2:
            return None
        if panel.classes is not None and distinct > min(MOST_CLASSES, count / FEWEST_EACH):
            return None
        planned = draw(count, PLANNED_ROWS, np.random.default_rng(0))
        if before and len(planned) < REPLAN_GROWTH * before.summary.plan.rows:
            plan = before.summary.plan
        else:
            plan = plan_source(rows.X[planned], rows.y[planned], **panel.settings)

        # Noisy rows all become support vectors, and more of them cost far more than they teach.
        taken = rows.window(
            int(np.clip(NOISY_ROWS / (plan.unexplained + 1e-9), FEWEST_ROWS, MOST_ROWS)), panel.classes is not None
        )
        rows, weights = rows[taken], rows.stands_for(taken, weights, panel.classes is not None)

        def fit(at: np.ndarray) -> SourceSummary:
            summary = SourceSummary(plan, panel.settings["random_state"])
            summary.update(rows.X[at], rows.y[at], weights[at] / weights.max())
            summary.settle()
            summary.drop_rows()
            return summary

        summary, held_out = cross_fitted(rows, fit, lambda svm, at: svm.answer(rows.X[at], panel.classes), folds=4)
        return cls(summary, held_out, panel.classes, MOST_WEIGHT * count / (count + HALF_AT) * panel.kernel_share)

    def scores(self, batch: Batch) -> np.ndarray:
        return self.summary.answer(batch.X, self.classes)
