"""The sources, rows and labels received so far, and how new ones enter. Models are fitted from this."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from tlstream.errors import InputError
from tlstream.kernels.nystroem import draw, stack
from tlstream.kernels.pool import Pool
from tlstream.methods.inputs import all_classes, check_classes
from tlstream.tables.keys import last_of_each
from tlstream.tables.kinds import NUMBER, SITE
from tlstream.transfer.drift import IN_ORDER, ClassOrder, DriftLog, RowDrift, changes_class_mix
from tlstream.transfer.features.design import of_kind
from tlstream.transfer.labels.copies import Copies
from tlstream.transfer.labels.log import WINDOW, KnownIds, LabelBatch, LabelLog, fingerprints
from tlstream.transfer.sites.moments import SiteMoments
from tlstream.transfer.sites.names import SiteNames, check_sites
from tlstream.transfer.sources.summary import MOST_SOURCES, SourceSummary

SAMPLE = 1280  # unlabelled target rows
SHUFFLED = 12  # a longer batch is logged in a random order, since the latest labels should not be one class
FADE = 0.3  # what is left of a label when the rows have moved on


def with_column(X: Any, values: np.ndarray | float) -> Any:
    """`X` with one more column, or several."""
    more = np.full((X.shape[0], 1), values) if np.ndim(values) == 0 else np.reshape(values, (X.shape[0], -1))
    return sparse.hstack([X, sparse.csr_matrix(more)], "csr") if sparse.issparse(X) else np.hstack([X, more])


class Observations:
    """`edits` counts the labels that were changed or dropped, and `resets` the times that the sample began afresh.

    `moved_at` is the number of rows observed when they last moved.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        """`settings` are the keywords of `plan_source`."""
        self.settings, self.classify = settings, settings["task"] == "classify"
        self.rng = np.random.default_rng(settings["random_state"])
        self.sources: dict[str, SourceSummary] = {}
        self.declared = np.empty(0)
        self.classes: np.ndarray | None = np.empty(0) if self.classify else None
        self.sample, self.observed, self.fresh_rows = Pool(SAMPLE, by_class=False), 0, 0
        self.log, self.ids, self.copies = LabelLog(self.classify), KnownIds(), Copies(self.classify)
        self.rows_drift, self.drifts = RowDrift(settings["kinds"]), DriftLog()
        self.order = ClassOrder(Pool(SAMPLE, by_class=False)) if self.classify else None
        self.site_moments: SiteMoments | None = None
        self.site_names = SiteNames()
        self.edits = self.resets = self.moved_at = 0
        self.uneven = False
        """Whether the target comes one class after another, so that the sample keeps changing as it grows."""

    @property
    def kinds(self) -> np.ndarray | None:
        return self.settings["kinds"]

    @property
    def labels(self) -> int:
        """Those in the log, and the copies."""
        return self.log.count + self.copies.log.count

    @property
    def target_size(self) -> int:
        """The rows since the last drift, or the labels while those stand in for the sample."""
        return max(self.fresh_rows, self.log.count if len(self.sample) < SAMPLE // 4 else 0)

    def set_source(self, name: str, summary: SourceSummary) -> None:
        if name not in self.sources and len(self.sources) >= MOST_SOURCES:
            raise InputError(f"{name} would be source {MOST_SOURCES + 1}, and the limit is {MOST_SOURCES}; group them")
        if len(summary.sample):
            self.admit(summary.sample.y)
            self.sources[name] = summary

    def admit(self, labels: np.ndarray, declared: bool = False) -> None:
        """Make room for these classes, or refuse them."""
        if self.classes is not None and len(classes := all_classes(self.classes, labels)) > len(self.classes):
            self.classes = check_classes(classes, more_may_come=True)
        if declared and self.classify:
            self.declared = all_classes(self.declared, labels)

    def observe(self, X: Any, count: int) -> None:
        """Take a uniform, ordered sample of `count` unlabelled rows."""
        # A row that stands for w rows gets the least of w exponential keys.
        rate = np.full(X.shape[0], X.shape[0] / count)
        if moments := self._note_sites(X, count):
            # The more rows a site has sent, the less each counts, so that a flood from one does not fill the sample.
            rate *= np.maximum(moments.rows(moments.codes(X)), 1.0)
        elif (moved := self.rows_drift.watch(X)) is not None and self._sorted_by_class(moved[1]):
            self.uneven, self.moved_at = True, self.observed + count
        elif moved is not None:
            self._start_afresh(count)
            self.fresh_rows, X = moved[0].shape[0] - X.shape[0], moved[0]
            rate = np.full(X.shape[0], X.shape[0] / (count + self.fresh_rows))
        self.observed, self.fresh_rows = self.observed + count, self.fresh_rows + count
        self.sample.add(X, np.zeros(X.shape[0], bool), self.rng.exponential(rate))

    def _note_sites(self, X: Any, count: int) -> SiteMoments | None:
        if self.kinds is None or SITE not in self.kinds:
            return None
        numbers, (site,) = (of_kind(self.kinds, X.shape[1], kind) for kind in (NUMBER, SITE))
        moments = self.site_moments or SiteMoments(X, int(site), numbers)
        if count:
            moments = moments.updated(X, count / X.shape[0])
            check_sites(len(moments.table.settled[0]))
        self.site_moments = moments
        return moments

    def _sorted_by_class(self, block: Any) -> bool:
        if not (self.classify and self.sources):
            return False
        before = self.sample.X if len(self.sample) else block
        return changes_class_mix(block, before, next(iter(self.sources.values())).sample, self.kinds)

    def _start_afresh(self, count: int) -> None:
        self.moved_at = self.observed + count
        self.drifts.note(self.moved_at, self.log.next_serial)
        self.log.fade(self.log.next_serial, FADE)
        if self.order and self.log.count >= IN_ORDER:
            self.order.dropped.merge(self.sample)
        self.sample, self.resets, self.copies.expires = Pool(SAMPLE, by_class=False), self.resets + 1, 0

    def learn(self, rows: LabelBatch, mend: bool) -> int:
        """Return how many rows were new. Under a known id, the same features take the new label. Other features
        replace the old row if `mend`, and else are a new row, to which the id passes."""
        self.admit(rows.y)
        self._note_sites(rows.X, 0)
        mended = 0
        if rows.named.any():
            rows, mended = self._by_id(rows, mend)
        if len(rows):
            self._watch_order(rows.y)
            self._log(rows[self.rng.permutation(len(rows))] if len(rows) > SHUFFLED else rows)
        return len(rows) - mended

    def _by_id(self, rows: LabelBatch, mend: bool) -> tuple[LabelBatch, int]:
        """Apply the corrections. Return the rows that are yet to be logged, and how many of them replace others."""
        if len(last := last_of_each(rows.ids)) < len(rows):
            rows = rows[last if mend else last_of_each(rows.ids + fingerprints(rows.X))]
            rows.named = np.isin(np.arange(len(rows)), last_of_each(rows.ids))
        known, other = self.ids.holds(rows.ids), np.zeros(len(rows), bool)
        if known.any():
            held = list(filter(None, (log.find(rows.ids[known]) for log in (self.log, self.copies.log))))
            if held:
                old = LabelBatch.join(held)
                other = np.isin(rows.ids, old.ids) & ~np.isin(
                    rows.ids + fingerprints(rows.X), old.ids + fingerprints(old.X)
                )
            if mend:
                # A row that has left the log is logged again with its new label.
                lost = known & ~np.isin(rows.ids, LabelBatch.join(held).ids if held else [])
                self.log.count, other = self.log.count - int(lost.sum()), other | lost
            self.relabel(rows.ids[known & ~other], rows.y[known & ~other])
        if other.any() and mend:
            self.forget(rows.ids[other])
        elif other.any():
            for log in (self.log, self.copies.log):
                log.release(rows.ids[other])
        self.ids.add(rows.ids[rows.named & (~known | (other & mend))])
        return rows[np.flatnonzero(~known | other)], int(other.sum()) * mend

    def _log(self, rows: LabelBatch) -> None:
        if self.labels + len(rows) > self.copies.expires:
            self._survey(rows)
        if len(rows := self.copies.sift(rows)):
            self.log.add(rows)

    def _survey(self, arriving: LabelBatch) -> None:
        if (target := self.target_rows(arriving)) is not None:
            pools = [summary.sample.smaller(SAMPLE).X for summary in self.sources.values()]
            self.copies.survey(target, pools, self.log, arriving, self.kinds)
        labels = self.labels + len(arriving)
        self.copies.expires = labels + min(2 * labels, WINDOW // 2)

    def target_rows(self, arriving: LabelBatch | None = None) -> Any:
        """The sample, filled up with the latest labelled rows if they outnumber it. None without any target row."""
        parts = [self.sample.X] if len(self.sample) else []
        if len(self.sample) < min(SAMPLE // 4, 2 * (self.log.count + len(arriving or ()))):
            labelled = list(filter(None, [self.log.rows(self.log.next_serial - 16 * WINDOW), arriving]))
            if labelled:
                X = stack([rows.X for rows in labelled])
                parts.append(X[draw(X.shape[0], SAMPLE - len(self.sample), np.random.default_rng(self.labels))])
        return stack(parts) if parts else None

    def relabel(self, ids: np.ndarray, y: np.ndarray) -> None:
        ids, last = np.unique(ids[::-1], return_index=True)
        y = y[::-1][last]
        copies, changed = self.copies.correct(ids, y), self.log.correct(ids, y)
        if changed or copies:
            self.admit(y)
            self.edits += changed
            self._survey(copies)
            if copies:
                self._log(copies)
            self._drop_unused_classes()

    def forget(self, ids: np.ndarray) -> None:
        """Drop the labels of these ids. Rows that were set aside as their copies may now count."""
        removed = self.log.remove(ids)
        if removed + self.copies.log.remove(ids):
            self.edits += removed
            waiting, self.copies.log.blocks = self.copies.log.rows(), []
            self.copies.log.count -= len(waiting)
            self._survey(waiting)
            if waiting:
                self._log(waiting)
            self._drop_unused_classes()
        self.ids.remove(ids)

    def _drop_unused_classes(self) -> None:
        """A mistyped label that has been corrected leaves no class behind."""
        if self.classes is not None:
            used = [block.y for log in (self.log, self.copies.log) for block in log.blocks]
            used += [self.declared, *(summary.classes for summary in self.sources.values())]
            kept = np.isin(self.classes, all_classes(*used))
            self.classes = self.classes if kept.all() else self.classes[kept]

    def _watch_order(self, y: np.ndarray) -> None:
        """Take the drifts back if the labels before and after them show a target that is sorted by class."""
        if self.order and not self.order.holds(y):
            self.order = None
        order, since = self.order, self.log.next_serial + len(y) - self.drifts.at_label
        if order and order.evident and len(order.dropped) and since >= IN_ORDER:
            self.sample.merge(order.dropped)
            order.dropped, self.log.fades = Pool(SAMPLE, by_class=False), []
            self.drifts, self.resets, self.uneven = DriftLog(), self.resets + 1, True
            self.fresh_rows = self.observed

    def add_site_column(self, width: int, code: float) -> None:
        """Give the rows so far, which are `width` wide, a column for the site. The target's were all from `code`."""
        kinds = np.full(width, NUMBER) if self.kinds is None else self.kinds
        self.settings = self.settings | {"kinds": np.append(kinds, SITE).astype(np.int8)}
        for pool, value in [(self.sample, code), *((summary.pool, np.nan) for summary in self.sources.values())]:
            pool.X = with_column(pool.X, value) if len(pool) else None
        for log in (self.log, self.copies.log):
            log.blocks = [replace(block, X=with_column(block.X, code)) for block in log.blocks]
        self.order, self.rows_drift, self.resets, self.copies.expires = None, RowDrift(self.kinds), self.resets + 1, 0
        if (target := self.target_rows()) is not None:
            self._note_sites(target, max(self.observed, target.shape[0]))
