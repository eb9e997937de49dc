"""A shard: one worker's share of the feeds, read a step at a time."""

from collections import deque

from tlstream.errors import InputError
from tlstream.io.blocks import Block, Reader
from tlstream.runtime.planning.phases import Orders
from tlstream.runtime.workers.reports import Feed, Report
from tlstream.runtime.workers.trainer import Trainer
from tlstream.runtime.workers.triage import Triage
from tlstream.store.parts import unpack

POLL_SECONDS = 0.05
"""The longest that an idle step waits for rows, and so the most that it delays a label or a stop."""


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
        parts = filter(None, (orders.seeds, orders.summaries))
        summaries = {name: summary for part in parts for name, summary in unpack(part).items()}
        self.trainer = Trainer(summaries, orders.job.seed, live=any(feed.live for feed in self.phase.feeds))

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
        self.trainer.hand_over(report)
        return report

    def _take(self, feed: Feed, block: Block, report: Report) -> None:
        triage = Triage(self.orders.job, self.orders.schema, feed, block, self.classes)
        report.read += block.span[1] - block.span[0]
        if feed.role == "source":
            self.trainer.add(triage.source(), triage.receipt())
        else:
            report.arrivals.append(triage.target() if feed.role == "target" else triage.labels())
            report.receipts.append(triage.receipt())

    def _close(self) -> None:
        while self.readers:
            self.readers.popitem()[1].close()
