"""The commit loop: accept the shards' reports, pass them to the learner, and publish versions."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from tlstream.errors import InputError
from tlstream.runtime.committing.batching import Batcher
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.committing.heartbeat import Heartbeat
from tlstream.runtime.committing.merging import Merger
from tlstream.runtime.committing.publisher import Publisher
from tlstream.runtime.committing.watch import RejectGuard
from tlstream.runtime.joining.deadline import Deadline
from tlstream.runtime.joining.files import keys_in, read_labels
from tlstream.runtime.planning.classes import class_named, unknown_class
from tlstream.runtime.planning.phases import Phase, is_live, phases
from tlstream.runtime.planning.settings import seconds
from tlstream.runtime.workers.pool import WorkerPool
from tlstream.runtime.workers.reports import Feed, Report
from tlstream.store.backends import Pace
from tlstream.store.waiting.columns import stacked

log = logging.getLogger("tlstream")

Meter = Callable[[Phase, int, int | None], None]
"""Told the phase, the records read in it so far, and the last version committed."""

LABEL_GAP, LIVE_GAP, FILE_GAP = 0.2, 2.0, 5.0
"""Seconds between commits: after a label on a live stream, otherwise on one, and on files."""
POSTED_GAP, CHORE_GAP = 0.1, 1.0
"""Seconds between looks for posted labels, and for overdue rows and finished refits."""
UNWRITTEN_BYTES = 32 << 20
"""So many bytes of waiting rows in memory call for a commit."""
STOP_SECONDS = 10
"""How long a job that is stopped waits for its shards' last reports."""


class Session:
    def __init__(
        self,
        state: Checkpoint,
        feeds: list[Feed],
        pool: WorkerPool,
        heart: Heartbeat,
        stop: threading.Event,
        meter: Meter,
    ) -> None:
        self.state, self.feeds, self.pool, self.heart, self.stop, self.meter = state, feeds, pool, heart, stop, meter
        self.job, self.ledger, self.join = state.job, state.ledger, state.join
        self.publisher = Publisher(state, pool, heart.writer)
        accepted = {key: account.rows for key, account in self.ledger.accounts.items()}
        self.guard = RejectGuard(self.job.max_rejected, feeds, accepted)
        self.live = is_live(self.job, feeds)
        self.has_source = any(account.role == "source" for account in self.ledger.accounts.values())
        self.merger = Merger(state, pool, live=self.live, has_model=state.latest is not None or not self.has_source)
        self.posted_pace = Pace(state.store.files, POSTED_GAP)
        self.chores_at = 0.0
        self.batcher = Batcher(self.ledger.rows()["target"])
        self.begun: set[str] = set()
        """Feeds with a split that has been read for the first time since the last commit."""
        self.news: dict[int, Report] = {}
        self.lag: dict[str, int] = {}

    def run(self) -> None:
        self.ledger.note_time(self.lag)
        if self.job.unlabelled_as and self.job.after:
            label = class_named(self.state.schema, self.job.unlabelled_as, "--unlabelled-as")
            self.join.deadline = Deadline(self.join.room, label, seconds(self.job.after))
        every = phases(self.feeds, live=self.live, has_rows=self.ledger.rows()["target"] > 0)
        self._run_phases([phase for phase in every if phase.name == "source"])
        # A run that names no source may follow one that was killed, and the target must not meet its draft.
        self.merger.merge(wait=True)
        known = self.ledger.classes if self.has_source and not self.stop.is_set() else None
        if known and (mistake := unknown_class(self.job, self.state.schema, known)):
            raise InputError(mistake)
        # Posts came before whatever this run is given. After going back, they came after the files that are read again.
        if not self.job.from_version:
            self.publisher.take_posted()
        self._run_phases([phase for phase in every if phase.name != "source"])
        if not self.stop.is_set():
            self.publisher.take_posted()
            self._assume_overdue()
        self._commit()
        self.publisher.prune()
        # Without a source, a class that no label has had so far may still come.
        if len(self.ledger.classes) > 1 and (doubt := unknown_class(self.job, self.state.schema, self.ledger.classes)):
            log.warning("so far %s", doubt)

    def _run_phases(self, todo: list[Phase]) -> None:
        label_files = [feed for phase in todo for feed in phase.feeds if feed.role == "labels" and not feed.live]
        if unread := list(filter(self._is_unread, label_files)):
            self.join.expected = cache(partial(keys_in, self.job, self.state.schema, unread))
        for phase in todo:
            if self.stop.is_set():
                return
            last = phase.feeds[-1]
            if last.edited is not None:
                self._read_edited(phase, last)
            else:
                self._read(phase)
            if not self.stop.is_set():
                self.guard.finish()
                if phase.name == "labels":
                    self.join.labels_are_read()
                if label_files and last is label_files[-1]:
                    self.join.expected = None
                    self.join.room.spared.evict()
            self.merger.merge(wait=True)

    def _is_unread(self, feed: Feed) -> bool:
        return self.ledger.accounts[feed.key].positions_read < (feed.input.size(feed.mark) or 0)

    def _read(self, phase: Phase) -> None:
        orders = partial(self.state.orders, phase, len(self.pool.shards))
        read, give_up_at, self.news = 0, None, {}
        for item in self.pool.reports(orders, self.ledger.has_room, self.stop.is_set, phase.in_order):
            if item:
                self._accept(*item)
                read += item[1].read
            if phase.follow:
                self.publisher.take(self.batcher.drain())
            if self.heart.fenced:
                self.heart.writer.check_fence()
            if self.stop.is_set() and give_up_at is None:
                # Whoever asked may not wait long: secure what is here before waiting for the shards' last reports.
                give_up_at = time.monotonic() + STOP_SECONDS
                self._commit()
            elif give_up_at is not None and time.monotonic() > give_up_at:
                break
            elif give_up_at is None and not (item and item[1].finished):
                self._keep_up(phase)
            self.meter(phase, read, self.publisher.version)
        self.publisher.take(self.batcher.drain())

    def _keep_up(self, phase: Phase) -> None:
        """Whatever the clock calls for between two reports."""
        can_have_posts = (self.state.latest or self.publisher.version) and (phase.follow or not self.job.from_version)
        if can_have_posts and self.posted_pace.due():
            self.posted_pace.looked(self.publisher.take_posted())
        # By then every input of labels has been read up to its end at the start.
        rows_from_topics = phase.follow or (phase.name == "target" and phase.feeds[0].live)
        if rows_from_topics and time.monotonic() > self.chores_at:
            self.chores_at = time.monotonic() + CHORE_GAP
            self._assume_overdue()
            self.publisher.finish_refit()
        self.merger.merge(wait=False)
        if self._commit_is_due():
            self._commit()

    def _read_edited(self, phase: Phase, feed: Feed) -> None:
        reports = list(read_labels(self.job, self.state.schema, feed))
        for report in reports:
            self._book(0, report)
        if tables := [late for report in reports if (late := report.arrivals[0].late)]:
            self.join.add_labels(stacked(tables), filed=True, edited=feed.edited)
            self.publisher.teach()
        self.ledger.accounts[feed.key].edited = None
        self.meter(phase, sum(report.read for report in reports), self.publisher.version)

    def _assume_overdue(self) -> None:
        while not self.stop.is_set() and self.join.assume_overdue():
            self.publisher.teach()

    def _book(self, lane: int, report: Report) -> None:
        for receipt in report.receipts:
            self.guard.see(receipt)
            if receipt.split not in self.ledger.accounts[receipt.feed].progress:
                self.begun.add(receipt.feed)
        self.state.accept(lane, report)

    def _accept(self, lane: int, report: Report) -> None:
        self._book(lane, report)
        self.merger.is_stale |= report.summaries is not None
        for arrival in report.arrivals:
            self.publisher.take(self.batcher.add(arrival))
        self.news[lane] = report
        lag: Counter[str] = Counter()
        for news in self.news.values():
            lag.update(news.lag)
        self.heart.lag = self.lag = self.lag | lag
        if report.receipts:
            self.ledger.note_time(self.lag)
        trouble = next((news.trouble for news in self.news.values() if news.trouble), None)
        if trouble != self.heart.trouble:
            log.warning("%s", f"waiting: {trouble}" if trouble else "the input is back; carrying on")
            self.heart.trouble = trouble

    def _commit_is_due(self) -> bool:
        # The clock may not cut a batch short, or runs on the same files would differ.
        if self.batcher.held or self.guard.doubtful:
            return False
        if self.join.room.unwritten_bytes > UNWRITTEN_BYTES:
            return True
        gap = FILE_GAP if not self.live else LABEL_GAP if self.publisher.new_labels else LIVE_GAP
        return time.monotonic() - self.publisher.committed_at > gap

    def _commit(self) -> None:
        if self.state.changed and self.merger.has_model:
            self.publisher.take(self.batcher.drain())
            self._mark_new_partitions()
            self.publisher.commit(self.lag)
            self._publish_offsets()

    def _mark_new_partitions(self) -> None:
        """A partition that was empty at the start has no fingerprint yet, and a recreated topic would pass for it."""
        for feed in self.feeds:
            if feed.live and feed.key in self.begun:
                account = self.ledger.accounts[feed.key]
                # The readers report a broker that is down, or a gap, and the next run marks the topic again.
                with suppress(InputError):
                    account.mark = feed.input.mark(account.mark, account.progress)
        self.begun.clear()

    def _publish_offsets(self) -> None:
        """For lag monitors only: the job reads on from the ledger's."""
        for feed in self.feeds:
            if feed.live and not feed.shared:
                topic: Any = feed.input
                topic.publish_progress(self.ledger.accounts[feed.key].progress, self.job.consumer_group)
