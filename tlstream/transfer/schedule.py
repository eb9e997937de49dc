"""When each part of the model is due for a refit. Each waits for its inputs to grow by a share, so costs level off."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tlstream.transfer.facts import SAMPLE, Observations
from tlstream.transfer.labels.log import WINDOW, LabelBatch
from tlstream.transfer.model import Model
from tlstream.transfer.training import coded

SOURCE_GROWTH = 1.1  # of any class of a source; its SVM is always current, and the other experts wait for this
SAMPLE_GROWTH, FULL_SAMPLE_GROWTH, UNEVEN_GROWTH = 2.5, 10.0, 1.1  # of the target, at which the panel is rebuilt
TREES_GROWTH = 8  # of the target's sample, at which the sources' trees are grown again with its weights
TREES_LAST = 100_000  # target rows for which the sources' trees are kept through drift
EXPERTS_GROWTH, MOST_UNLEARNED = 0.4, 262_144  # new labels, as a share and at most, at which their experts are refitted
FIT_GROWTH, MOST_STEPS = 1 / 8, 4096  # the same for the correction, which takes Kalman steps in between
EXACT_UNTIL = 512  # labels; up to here, one corrected label refits their experts
RESTLESS, LEAST_PATIENCE, MOST_PATIENCE = 2, 4000, 64_000  # drifts; target rows
FEW_LABELS = 100  # with more, the labels make up for a sample that lacks the latest classes
EDIT_COUNTS = 4  # a corrected label counts for this many new ones, since its experts learned it wrong
CUSTOM_GROWTH = 0.05  # a `learner` takes no Kalman steps, and so is refitted sooner
NOTHING, POSTERIOR, EXPERTS, PANEL = range(4)
"""What is refitted; each includes those before it."""


@dataclass(frozen=True)
class Progress:
    """How far the facts had come when each part of the model was fitted. A pair is a serial and a count of edits."""

    classes: np.ndarray | None = None
    sources: dict[str, dict[Any, int]] = field(default_factory=dict)
    resets: int = 0
    target_rows: int = 0
    has_sites: bool = False
    rebuilt_at: int = 0
    patience: int = 0
    """The rows observed at the last rebuild of the panel, and how many more must come before the next."""
    fades: int = 0
    trees: tuple[int, int] = (0, 0)
    """The size of the sample, and the rows observed."""
    experts: tuple[int, int] = (0, 0)
    posterior: tuple[int, int] = (0, 0)
    serial: int = 0
    """The first label that the model has not taken in."""

    def due(self, seen: Observations, model: Model | None, new: LabelBatch) -> int:
        """`new` are the labels that `model` has not taken in."""
        growth = SAMPLE_GROWTH if self.target_rows < SAMPLE else FULL_SAMPLE_GROWTH
        growth = UNEVEN_GROWTH if seen.uneven and seen.log.count < FEW_LABELS else growth
        grown = seen.target_size >= max(growth * self.target_rows, 1)
        moved_on = (grown or seen.resets != self.resets) and seen.observed >= self.rebuilt_at + self.patience
        if model is None or moved_on or self.sources_grew(seen) or bool(seen.site_moments) > self.has_sites:
            return PANEL
        added, edited = seen.log.next_serial - self.experts[0], seen.edits - self.experts[1]
        enough = np.clip(EXPERTS_GROWTH * (seen.log.count - added), 1, MOST_UNLEARNED)
        if added + EDIT_COUNTS * edited >= enough or (edited and seen.log.count <= EXACT_UNTIL):
            return EXPERTS
        return POSTERIOR if self.posterior_is_due(seen, model, new) else NOTHING

    def posterior_is_due(self, seen: Observations, model: Model, new: LabelBatch) -> bool:
        enough = (CUSTOM_GROWTH if model.custom else FIT_GROWTH) * model.evidence
        # Refitting every site takes as long as there are labels, so it cannot come at a fixed interval.
        by_site = max(enough, EXPERTS_GROWTH * (model.evidence - WINDOW))
        enough = max(by_site if seen.site_moments else min(enough, MOST_STEPS), 1)
        if (
            seen.edits != self.posterior[1]
            or seen.drifts.events != self.fades
            or seen.log.next_serial - self.posterior[0] >= enough
        ):
            return True
        # Labels that were all of one class are so no longer.
        sampling, drawn = model.sampling, new.y[~new.picked]
        if sampling is None or sampling.odds is None or not len(drawn):
            return False
        return not (coded(drawn, model.panel.classes) @ sampling.label_shares).all()

    def sources_grew(self, seen: Observations) -> bool:
        return any(
            not 1 / SOURCE_GROWTH <= self.sources.get(name, {}).get(label, 0) / count <= SOURCE_GROWTH
            for name, summary in seen.sources.items()
            for label, count in summary.sample.counts.items()
        )

    def next_patience(self, seen: Observations) -> int:
        """A target that never stops drifting gets ever rarer rebuilds, and its labels do the following."""
        if seen.drifts.events < RESTLESS or seen.observed - seen.drifts.at_row > MOST_PATIENCE:
            return 0
        return int(np.clip(2 * self.patience, LEAST_PATIENCE, MOST_PATIENCE))

    def keeps_trees(self, seen: Observations, sample_rows: int) -> bool:
        outdated = seen.resets != self.resets and seen.observed - self.trees[1] >= TREES_LAST
        return not (self.sources_grew(seen) or outdated or sample_rows > TREES_GROWTH * self.trees[0])
