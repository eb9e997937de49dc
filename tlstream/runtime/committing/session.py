"""The commit loop: accept the shards' reports, pass them to the learner, and publish versions."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tlstream.errors import InputError, JobError
from tlstream.runtime.committing.batching import Batcher
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.committing.heartbeat import Heartbeat
from tlstream.runtime.committing.watch import RejectGuard
from tlstream.runtime.planning.phases import Phase, phases
from tlstream.runtime.workers.crew import Crew
from tlstream.runtime.workers.reports import Arrival, Feed, Report
from tlstream.store.waiting import features

log = logging.getLogger("tlstream")

Meter = Callable[[Phase, int, int | None], None]
"""Told the phase, the records read in it so far, and the last version committed."""

OBSERVED_ROWS = 4096
LABEL_GAP, LIVE_GAP, FILE_GAP, PRUNE_GAP = 0.2, 2.0, 5.0, 2.0
"""Seconds between commits after a label, on a live stream and otherwise; and between prunings."""
UNWRITTEN_BYTES = 32 << 20
STOP_SECONDS = 10


class Session:
    def __init__(
        self, state: Checkpoint, feeds: list[Feed], crew: Crew, heart: Heartbeat, stop: threading.Event, meter: Meter
    ) -> None:
        self.state, self.feeds, self.crew, self.heart, self.stop, self.meter = state, feeds, crew, heart, stop, meter
        self.job, self.ledger, self.writer = state.job, state.ledger, heart.writer
        accepted = {key: account.rows for key, account in self.ledger.accounts.items()}
        self.guard = RejectGuard(self.job.max_rejected, feeds, accepted)
        self.live = any(feed.live for feed in feeds) and not self.job.until_caught_up
        self.has_model = state.latest is not None or not any(feed.role == "source" for feed in feeds)
        self.changed = self.job.from_version is not None
        self.new_labels = False
        self.version: int | None = None
        self.batcher = Batcher(self.ledger.rows()["target"])
        self.absorbing: Callable[[], int] | None = None
        self.merge_began: float | None = None
        self.merge_is_stale = False
        self.next_merge = self.pruned_at = 0.0
        self.committed_at = time.monotonic()
        self.begun: set[str] = set()
        """Feeds with a split that has been read for the first time since the last commit."""
        self.news: dict[int, Report] = {}
        self.lag: dict[str, int] = {}

    def run(self) -> None:
        self.ledger.note_time(self.lag)
        for phase in phases(self.feeds, self.live):
            if not self.stop.is_set():
                self._read(phase)
                if not self.stop.is_set():
                    self.guard.finish()
                self._merge(wait=True)
        self._commit()
        # Until this writer has committed, the last commit of the one before may still land, and needs its files.
        if self.version:
            self.writer.prune()

    def _read(self, phase: Phase) -> None:
        orders = partial(self.state.orders, phase, len(self.crew.shards))
        read, deadline, self.news = 0, None, {}
        for item in self.crew.reports(orders, self.ledger.has_room, self.stop.is_set, phase.in_order):
            if item:
                self._accept(*item)
                read += item[1].read
            if phase.follow:
                self._teach(self.batcher.drain())
            if self.heart.fenced:
                self.writer.check_fence()
            if self.stop.is_set() and deadline is None:
                # Whoever asked may not wait long: secure what is here before waiting for the shards' last reports.
                deadline = time.monotonic() + STOP_SECONDS
                self._commit()
            elif deadline is not None and time.monotonic() > deadline:
                break
            elif deadline is None and not (item and item[1].finished):
                self._merge(wait=False)
                if self._commit_is_due():
                    self._commit()
            self.meter(phase, read, self.version)
        self._teach(self.batcher.drain())

    def _accept(self, lane: int, report: Report) -> None:
        for receipt in report.receipts:
            self.guard.see(receipt)
            if receipt.split not in self.ledger.accounts[receipt.feed].progress:
                self.begun.add(receipt.feed)
        self.state.accept(lane, report)
        self.changed |= bool(report.receipts)
        self.merge_is_stale |= report.summaries is not None
        for arrival in report.arrivals:
            self._teach(self.batcher.add(arrival))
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

    def _teach(self, arrival: Arrival | None) -> None:
        if arrival is None:
            return
        lessons, sample, count = self.state.join.add(arrival), None, len(arrival.rows or ())
        if arrival.rows:
            # Keys are hashes, so the rows with the smallest are a uniform sample, and the same in every run.
            chosen = np.argpartition(arrival.rows["key"].to_numpy(), min(count, OBSERVED_ROWS) - 1)[:OBSERVED_ROWS]
            sample = features(arrival.rows.take(np.sort(chosen)), self.state.join.width)
        if count or lessons:
            self._settle()
            self.absorbing = self.crew.tell_learner("absorb", sample, count, lessons)
            self.new_labels |= bool(lessons)

    def _settle(self) -> None:
        """Wait for the learner. While it is behind, no report is taken, and so no shard reads on."""
        if self.absorbing is not None:
            self.ledger.labelled += self.absorbing()
            self.absorbing = None

    def _merge(self, *, wait: bool) -> None:
        """Bring the model's sources up to date. Without `wait`, merging takes a tenth of the time at most."""
        untouched = not self.ledger.rows()["target"]
        # A merge that the clock set off must leave no trace in a model that is promised to be repeatable.
        if not (wait or untouched or self.live):
            return
        while not self.ledger.merged:
            if self.merge_began is None or (wait and self.merge_is_stale):
                if not wait and time.monotonic() < self.next_merge:
                    return
                self.merge_began, self.merge_is_stale = time.monotonic(), False
                self.crew.ask_learner("start_merge", self.state.shards())
            if not self.crew.ask_learner("finish_merge", wait, untouched):
                return
            self.next_merge = self.merge_began + 10 * (time.monotonic() - self.merge_began)
            self.merge_began, self.ledger.merged = None, not self.merge_is_stale
            self.has_model = self.changed = True

    def _commit_is_due(self) -> bool:
        # The clock may not cut a batch short, or runs on the same files would differ.
        if self.batcher.held:
            return False
        if self.state.join.rows.unwritten_bytes > UNWRITTEN_BYTES:
            return True
        gap = FILE_GAP if not self.live else LABEL_GAP if self.new_labels else LIVE_GAP
        return time.monotonic() - self.committed_at > gap

    def _commit(self) -> None:
        if not (self.changed and self.has_model):
            return
        # 1. Let the learner finish with every accepted report, so that model and ledger describe the same rows.
        self._teach(self.batcher.drain())
        self._settle()
        self._mark_new_partitions()
        model, about = self.crew.ask_learner("snapshot", set(self.writer.paths))
        # 2. Write the files and then the manifest, which is the moment of commit.
        try:
            self.version = self.state.commit(self.writer, model, about, self.lag)
        except OSError as error:
            raise JobError(
                f"cannot write to the store {self.job.store}: {error.strerror or error}. "
                "The last version stands; mend that and run the job again."
            ) from error
        self.changed = self.new_labels = False
        self.committed_at = time.monotonic()
        # 3. Tell the lag monitors, and tidy up. A crash here loses nothing.
        self._publish_offsets()
        if self.committed_at - self.pruned_at > PRUNE_GAP:
            self.writer.prune()
            self.pruned_at = self.committed_at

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
        for feed in self.feeds:
            if feed.live and not feed.shared:
                topic: Any = feed.input
                topic.publish_progress(self.ledger.accounts[feed.key].progress, self.job.consumer_group)
