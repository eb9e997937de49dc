"""Boosting carried on from the sources' opinion, on the target's labels. It takes over as they grow."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tlstream.transfer.experts.learning import HeldOut, LearningExpert, cross_fitted
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.bins import Bins
from tlstream.transfer.features.forest import Binned, Forest
from tlstream.transfer.features.odds import from_log_odds, to_log_odds
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.training import coded

if TYPE_CHECKING:
    from tlstream.transfer.panel import Panel

FEWEST_LABELS = 48  # with fewer, trees of depth 3 have only a few rows in a leaf
LEAST_PROBABILITY = 1e-4  # where boosting starts from a class that the opinion rules out
# Each pair is a setting at the fewest labels, and what each doubling adds: more labels bear a larger model.
ROUNDS, DEPTH, TOTAL_STEP = (30, 12), (3, 0.5), (1.5, 0.8)
DEEPEST = 7  # trees are stored whole, so each level doubles their size
MOST_TREES, FEWEST_ROUNDS = 400, 20  # bounds the time with many classes; too few rounds learn nothing
TREE_ROWS = 8_000_000  # rows times trees, which is the time
HALF_AT, MOST_WEIGHT = 1000, 0.6  # its weight rises with the labels, and is half the most at this many
LEAST_SHARE = 0.1  # of the weight on the experts that go column by column, below which trees are not grown


class TargetTrees(LearningExpert):
    name, uses_source, exact = "target_trees", True, True

    def __init__(self, panel: "Panel", level: np.ndarray, forest: Forest, held_out: HeldOut, weight: float) -> None:
        self.panel, self.level, self.forest, self.held_out, self.weight = panel, level, forest, held_out, weight
        self.least = LEAST_PROBABILITY

    @classmethod
    def fit(cls, panel: "Panel", rows: LabelBatch, batch: Batch, weights: np.ndarray, before: Any) -> Self | None:
        count, classify, share = len(rows), panel.classes is not None, 1 - panel.kernel_share
        if count * max(share, LEAST_SHARE) < FEWEST_LABELS or len(np.unique(rows.y)) < 2:
            return None
        Y, start = coded(rows.y, panel.classes), batch.in_chunks(lambda part: _start(panel, part, LEAST_PROBABILITY))
        said, seen = (
            np.average(A, axis=0, weights=weights)[None] for A in (from_log_odds(start) if classify else start, Y)
        )
        level = to_log_odds(seen + 1 / count) - to_log_odds(said + 1 / count) if classify else seen - said
        start = start + level
        size = np.log2(count / FEWEST_LABELS)
        rounds = int(min(ROUNDS[0] + ROUNDS[1] * size, MOST_TREES / start.shape[1], TREE_ROWS / count / start.shape[1]))
        if rounds < FEWEST_ROUNDS:
            return None
        bins = Bins.fit([rows.X], panel.kinds, Y, sites=True)
        if not len(bins.columns):
            return None
        binned = Binned(batch[bins], Y, weights / weights.mean(), start)
        settings = {"max_depth": int(min(DEPTH[0] + DEPTH[1] * size, DEEPEST)), "rounds": rounds, "subsample": 0.7}
        settings |= {"eta": (TOTAL_STEP[0] + TOTAL_STEP[1] * size) / rounds, "lambda": 5.0, "colsample_bynode": 0.6}
        settings |= {"min_child_weight": 1.0 if classify else 3.0}

        def predict(forest: Forest, at: np.ndarray) -> np.ndarray:
            F = start[at] + forest.leaves(binned.bins[at]) @ forest.values
            return from_log_odds(F) if classify else F

        def fit(at: np.ndarray) -> Forest:
            return Forest.fit(bins, binned.take(at), None, classify, **settings)

        weight = MOST_WEIGHT * count / (count + HALF_AT) * max(share, LEAST_SHARE)
        return cls(panel, level, *cross_fitted(rows, fit, predict, folds=4), weight)

    def scores(self, batch: Batch) -> np.ndarray:
        F = _start(self.panel, batch, self.least) + self.level + self.forest.scores(batch)
        return F if self.panel.classes is None else from_log_odds(F)


def _start(panel: "Panel", batch: Batch, least: float) -> np.ndarray:
    said = panel.answer(batch)
    return said if panel.classes is None else to_log_odds(said + least)
