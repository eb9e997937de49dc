"""A shard: one worker's share of the feeds, read a step at a time."""

import time
from collections import defaultdict, deque

from scipy import sparse

from tlstream.errors import InputError
from tlstream.runtime.phases import Orders
from tlstream.runtime.reports import Feed, Receipt, Report, Rows, stacked
from tlstream.runtime.triage import Triage
from tlstream.sources.blocks import Block, Reader
from tlstream.store.models import unpack_learners
from tlstream.store.parts import pack
from tlstream.transfer.source import SourceSummary

FEWEST_ROWS, MOST_ROWS, MOST_BYTES = 32_768, 524_288, 96 << 20
"""Source blocks are gathered for an update. Each ends in an exact solve, so they grow with what has been learned."""
HANDOVER_SECONDS = 4.0
POLL_SECONDS = 0.05
OTHER = "other"


class Shard:
    def __init__(self) -> None:
        self.readers: dict[int, Reader] = {}

    def look_at(self, feeds: list[Feed]) -> None:
        for feed in feeds:
            try:
                feed.input.mark(feed.mark, {})
            except (InputError, OSError) as error:
                raise InputError(
                    f"a worker cannot read {feed.input.name} as the driver does ({error}); "
                    "on a cluster, inputs must be on a disk that every node shares, on s3:// or in Kafka"
                ) from None

    def begin(self, orders: Orders) -> None:
        self._close()
        self.orders, self.phase = orders, orders.phase
        self.classes = set(orders.classes)
        self.unopened = deque(range(len(self.phase.feeds)))
        self.summaries: dict[str, SourceSummary] = {}
        for part in filter(None, (orders.seeds, orders.summaries)):
            self.summaries |= unpack_learners(part)
        self.subsets: dict[str, list[Rows]] = defaultdict(list)
        self.subset_rows = self.subset_bytes = 0
        self.held: list[Receipt] = []
        """Receipts for source rows. They go out with the summaries that hold those rows, and not before."""
        self.next_handover = time.monotonic() + HANDOVER_SECONDS

    def step(self, stop: bool = False) -> Report:
        """Read a bounded number of rows. With `stop`, read none and hand over everything."""
        report = Report()
        if stop:
            self._close()
            self.unopened.clear()
        while self.unopened and (self.phase.follow or not self.readers):
            number = self.unopened.popleft()
            feed = self.phase.feeds[number]
            self.readers[number] = feed.input.reader(
                self.orders.progress[feed.key], self.orders.lane, self.orders.lanes, feed.mark, follow=self.phase.follow
            )
        for number, reader in list(self.readers.items()):
            feed = self.phase.feeds[number]
            if blocks := reader.poll(0.001 if report.read else POLL_SECONDS / len(self.readers)):
                report.order = (number, blocks[0].span[0])
            for block in blocks:
                self._take(feed, block, report)
            if feed.live and (lag := reader.lag()) is not None:
                report.lag[f"{feed.role} {feed.origin}"] = lag
            report.trouble = report.trouble or reader.trouble()
            if reader.finished:
                self.readers.pop(number).close()
        report.finished = not self.readers and not self.unopened
        self._hand_over(report)
        return report

    def _take(self, feed: Feed, block: Block, report: Report) -> None:
        triage = Triage(self.orders.job, self.orders.schema, feed, block, self.classes)
        report.read += block.span[1] - block.span[0]
        if feed.role != "source":
            arrival = triage.target() if feed.role == "target" else triage.labels()
            report.arrivals.append(arrival)
            report.receipts.append(triage.receipt(late=len(arrival.late or ()) if feed.role == "target" else 0))
            return
        for name, (X, y) in triage.source().items():
            self.subsets[name if name in self.summaries else OTHER].append((X, y))
            self.subset_rows += len(y)
            self.subset_bytes += (X.data if sparse.issparse(X) else X).nbytes
        self.held.append(triage.receipt())
        learned = sum(summary.rows for summary in self.summaries.values())
        if self.subset_rows >= min(max(learned // 2, FEWEST_ROWS), MOST_ROWS) or self.subset_bytes >= MOST_BYTES:
            self._update()

    def _update(self) -> None:
        for name, pieces in self.subsets.items():
            if name not in self.summaries:
                self.summaries[name] = SourceSummary(next(iter(self.summaries.values())).plan, self.orders.job.seed)
            self.summaries[name].update(*stacked(pieces))
        self.subsets.clear()
        self.subset_rows = self.subset_bytes = 0

    def _hand_over(self, report: Report) -> None:
        # In a file, the clock may choose when to hand over but never where a subset ends, or runs would differ.
        may_cut = not self.subsets or any(self.phase.feeds[number].live for number in self.readers)
        if self.held and (report.finished or (may_cut and time.monotonic() > self.next_handover)):
            self._update()
            began = time.monotonic()
            report.summaries = pack({name: summary for name, summary in self.summaries.items() if summary.rows})
            report.receipts += self.held
            self.held = []
            self.next_handover = time.monotonic() + max(HANDOVER_SECONDS, 20 * (time.monotonic() - began))

    def _close(self) -> None:
        while self.readers:
            self.readers.popitem()[1].close()
