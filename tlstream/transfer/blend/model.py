"""What the model holds, when each part of it is rebuilt, and how it answers."""

from typing import Any

import numpy as np

from tlstream.errors import InputError
from tlstream.kernels.nystroem import draw, stack
from tlstream.kernels.pool import Pool
from tlstream.methods.svm.inputs import all_classes
from tlstream.methods.svm.markov_svc import MOST_CLASSES
from tlstream.transfer.blend.committee import Committee
from tlstream.transfer.blend.drift import ClassOrder, DriftLog, RowDrift
from tlstream.transfer.blend.labels import KnownIds, LabelTable, Rows
from tlstream.transfer.blend.repeats import Repeats
from tlstream.transfer.blend.scores import Scoreboard
from tlstream.transfer.blend.stand_in import StandIn
from tlstream.transfer.blend.teacher import Teacher
from tlstream.transfer.experts.building import build_panel
from tlstream.transfer.experts.panel import Panel
from tlstream.transfer.source import SourceSummary

SAMPLE = 1280  # unlabelled target rows
MOST_SOURCES = 64
CHUNK = 1024


class Blend:
    repeats: Repeats | None = None  # made with the first label
    order: ClassOrder | None = None  # dropped when a class comes back

    def __init__(self, settings: dict[str, Any], learner: Any) -> None:
        """`settings` are the keywords of `plan_source`."""
        self.settings, self.classify = settings, settings["task"] == "classify"
        self.rng = np.random.default_rng(settings["random_state"])
        self.sources: dict[str, SourceSummary] = {}
        self.declared = self.classes = np.empty(0) if self.classify else None
        self.sample, self.observed = Pool(SAMPLE, by_class=False), 0
        self.table, self.ids = LabelTable(self.classify), KnownIds()
        self.teacher, self.scores = Teacher(settings), Scoreboard(self.classify)
        self.rows_drift, self.drifts, self.scored_at_drift = RowDrift(), DriftLog(), 0
        self.order = ClassOrder(Pool(SAMPLE, by_class=False)) if self.classify else None
        self.stand_in = None if learner is None else StandIn(learner)
        self.panel: Panel | None = None
        self.committee: Committee | None = None
        self.rebuild_at, self.fresh_rows, self.sources_changed = 0, 0, False

    @property
    def ready(self) -> bool:
        return bool(self.sources or self.committee)

    @property
    def labels(self) -> int:
        """Those that the experts learned, and the copies."""
        return self.table.count + (self.repeats.count if self.repeats else 0)

    def set_source(self, name: str, summary: SourceSummary) -> None:
        if name not in self.sources and len(self.sources) >= MOST_SOURCES:
            raise InputError(f"{name} would be source {MOST_SOURCES + 1}, and the limit is {MOST_SOURCES}; group them")
        if len(summary.sample):
            self.admit(summary.sample.y)
            self.sources[name], self.panel, self.sources_changed = summary, None, True

    def admit(self, labels: np.ndarray, declared: bool = False) -> None:
        """Make room for these classes, or refuse them."""
        if self.classes is not None and len(classes := all_classes(self.classes, labels)) > len(self.classes):
            if len(classes) > MOST_CLASSES:
                raise InputError(f"the labels hold {len(classes)} classes, and the limit is {MOST_CLASSES}; group them")
            self.classes, self.panel = classes, None
        if declared and self.classify:
            self.declared = all_classes(self.declared, labels)

    def refresh(self, arriving: Rows | None = None) -> None:
        """Rebuild whatever is out of date. The features of `arriving` rows may be used, but not their labels."""
        for summary in self.sources.values():
            summary.settle()
        seen = max(self.fresh_rows, self.table.count + len(arriving or ()) if len(self.sample) < SAMPLE else 0)
        if seen and (self.sources or self.table.count):
            if self.panel is None or seen >= self.rebuild_at:
                target = self._target_rows(arriving, self.rng)
                seed = self.settings["random_state"]
                self.panel = build_panel(self.sources, target, self.classes, self.settings["indicator"], seed)
                self.committee, self.rebuild_at = None, int(seen * (2.5 if seen < SAMPLE else 10))
            if self.committee is None or self.table.count >= self.committee.expires:
                self.committee = Committee(self.panel, self.sources, self.classes, self.table, self.teacher)
        if self.stand_in is not None and self.ready:
            self.stand_in.refit(list(self.sources.values()), self.table, self.sources_changed)
        self.sources_changed = False

    def committee_for(self, X: Any) -> Committee | None:
        """A committee that takes these rows for the target. The engine does not keep it."""
        if not self.sources:
            return None
        seed = self.settings["random_state"]
        target = X[draw(X.shape[0], SAMPLE, np.random.default_rng(seed))]
        panel = build_panel(self.sources, target, self.classes, self.settings["indicator"], seed)
        return Committee(panel, self.sources, self.classes, self.table, self.teacher)

    def _target_rows(self, arriving: Rows | None, rng: np.random.Generator) -> Any:
        """The sample, filled up with the latest labelled rows if they outnumber it."""
        parts = [self.sample.X] if len(self.sample) else []
        if len(self.sample) < min(SAMPLE // 4, 2 * (self.table.count + len(arriving or ()))) or not parts:
            rows = Rows.join([*self.table.blocks, *([arriving] if arriving else [])])
            parts.append(rows.X[draw(len(rows), SAMPLE - len(self.sample), rng)])
        return stack(parts)

    def answer(self, X: Any, role: str | None = None) -> np.ndarray:
        """Probabilities or outputs: the model's, or those of the experts in one role."""
        if X.shape[0] > CHUNK and self.committee:
            return np.vstack([self.answer(X[start : start + CHUNK], role) for start in range(0, X.shape[0], CHUNK)])
        answers = self._answer(X, role)
        return self.repeats.recall(X, answers, self.classes) if self.repeats and not role else answers

    def _answer(self, X: Any, role: str | None) -> np.ndarray:
        if role in (None, "learner") and self.stand_in:
            return self.stand_in.answer(X, self.classes)
        committee = self.committee
        if committee is None or role == "source":
            return self._sources_say(lambda name: self.sources[name].answer(X, self.classes))
        function = committee.blended
        if role:
            weights = np.array([key[0] == role for key in committee.keys]) * (committee.weights + 1e-9)
            function = committee.function(weights / weights.sum())
        F = committee.blocks(X).apply(function)
        return committee.probabilities(F) if self.classify else F

    def _sources_say(self, answer: Any) -> np.ndarray:
        if len(self.sources) == 1:
            return answer(next(iter(self.sources)))
        return np.asarray(sum(share * answer(name) for name, share in self.source_shares().items()))

    def source_shares(self) -> dict[str, float]:
        total = sum(summary.sample.rows for summary in self.sources.values())
        return {name: summary.sample.rows / total for name, summary in self.sources.items()}

    def weights(self) -> dict[str, dict[str, float]]:
        """The blend's weights, summed by role and by source."""
        shares = self.source_shares()
        if self.stand_in:
            return {"experts": {"learner": 1.0}, "sources": shares}
        if self.committee is None:
            return {"experts": {"source": 1.0} if shares else {}, "sources": shares}
        experts: dict[str, float] = {}
        sources = dict.fromkeys(shares, 0.0)
        for (role, source), weight in zip(self.committee.keys, self.committee.weights.tolist(), strict=True):
            experts[role] = experts.get(role, 0.0) + weight
            if source:
                sources[source] += weight
        pooled = experts.get("tlmpm", 0.0)
        sources = {name: weight + pooled * shares[name] for name, weight in sources.items()}
        return {"experts": experts, "sources": sources}

    def rarest(self) -> int:
        assert self.committee
        shares = self.committee.expected_shares
        return int(np.where(shares > 0, shares, np.inf).argmin())
