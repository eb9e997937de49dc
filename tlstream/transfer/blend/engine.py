"""The model's state, and when each part of it is rebuilt. It takes encoded rows; the estimators wrap it."""

from typing import Any

import numpy as np

from tlstream.errors import InputError
from tlstream.state import stored
from tlstream.svm.inputs import all_classes
from tlstream.svm.markov_svc import MOST_CLASSES
from tlstream.transfer.blend.committee import Committee
from tlstream.transfer.blend.drift import IN_ORDER, SPANS, ClassOrder, DriftLog, RowDrift, worse_lately
from tlstream.transfer.blend.labels import HORIZON, JUDGES, KnownIds, LabelTable, Rows
from tlstream.transfer.blend.repeats import Repeats
from tlstream.transfer.blend.scores import Scoreboard
from tlstream.transfer.blend.stand_in import StandIn
from tlstream.transfer.blend.teacher import Teacher
from tlstream.transfer.experts.building import build_panel
from tlstream.transfer.experts.panel import Panel
from tlstream.transfer.nystroem import draw, stack
from tlstream.transfer.pool import Pool
from tlstream.transfer.source import SourceSummary

SAMPLE = 1280  # unlabelled target rows
MOST_SOURCES = 64
TESTED = 512  # of a large batch, this many rows at the end are scored before they are learned
SHUFFLED = 12  # a longer batch is learned in a random order
CHUNK = 1024
FADE = 0.3  # what is left of a label when the rows have moved on
OUTDATED = 6.0  # how many labels all earlier ones count for when the labels have changed meaning


@stored("BlendEngine")
class Engine:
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
            new = np.sort(len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1])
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
        copies = self.repeats.correct(ids, y[::-1][last]) if self.repeats else None
        if len(serials := self.table.correct(ids, y[::-1][last])):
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

    def _teach(self, *arriving: Rows) -> None:
        borrowed = next((summary.plan for summary in self.sources.values() if summary.plan.rows), None)
        self.teacher.teach(Rows.join([*self.table.blocks, *arriving]), self.classes, borrowed)
        self.committee = None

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

    def rarest(self) -> int:
        assert self.committee
        shares = self.committee.expected_shares
        return int(np.where(shares > 0, shares, np.inf).argmin())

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
        if (
            since
            and not (self.order and self.order.evident)
            and (span := worse_lately(self.scores.losses(min(since, 4 * SPANS[-1]))[:, 0]))
        ):
            self.drifts.note(self.observed, self.table.count)
            since = int(self.scores.columns["serial"][-span])
            self.table.fade(since, min(FADE, OUTDATED / self.table.total_weight(since)))
            self.committee, self.scored_at_drift = None, self.scores.count
            if self.repeats:
                self.repeats.forget()
