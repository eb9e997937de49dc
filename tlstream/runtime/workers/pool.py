"""The job's shards and learner: calling them, keeping them busy, and replacing those that die."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tlstream.errors import JobError
from tlstream.runtime.planning.phases import Orders
from tlstream.runtime.workers.hosts import ActorLost, Hosts
from tlstream.runtime.workers.reports import Feed, Report

log = logging.getLogger("tlstream")

AHEAD = 2
"""Steps that a shard may run ahead of the driver. This is all the queueing there is."""
MOST_DEATHS = 5
"""Of one shard, with no progress between them. More mean that its input kills it."""
PLACEMENT_SECONDS = 8.0
"""How long a replacement waits for a CPU of its own before a stand-in that shares one takes up its work."""


class _Replacement(NamedTuple):
    """A shard that has claimed a CPU and is not yet running. While it waits, an autoscaler sees the demand."""

    host: Any
    first_call: Any
    deadline: float


class WorkerPool:
    def __init__(self, hosts: Hosts, workers: int) -> None:
        self.hosts = hosts
        self.learner = self._new_learner()
        self.shards = [self._new_shard(cpus=1) for _ in range(workers)]
        self._replacements: dict[int, _Replacement] = {}

    def _new_learner(self) -> Any:
        return self.hosts.start("tlstream.runtime.workers.learner", "Learner", cpus=0, spread=False)

    def _new_shard(self, cpus: int) -> Any:
        return self.hosts.start("tlstream.runtime.workers.shard", "Shard", cpus=cpus, spread=True)

    def replace_learner(self) -> None:
        self.hosts.end(self.learner)
        self.learner = self._new_learner()

    def tell_learner(self, method: str, *arguments: Any) -> Callable[[], Any]:
        """Queue a call on the learner. Call what is returned to wait for its result."""
        return partial(self.hosts.result, self.hosts.call(self.learner, method, *arguments))

    def ask_learner(self, method: str, *arguments: Any) -> Any:
        return self.tell_learner(method, *arguments)()

    def check_sight(self, feeds: list[Feed]) -> None:
        """Have every worker that may be on another machine look at every input."""
        for call in [self.hosts.call(shard, "look_at", feeds) for shard in self.shards if self.hosts.remote]:
            # A worker that has died is replaced when it is first asked to read.
            with suppress(ActorLost):
                self.hosts.result(call)

    def reports(
        self,
        orders: Callable[[int], Orders],
        acceptable: Callable[[Report], bool],
        stopping: Callable[[], bool],
        in_order: bool,
    ) -> Iterator[tuple[int, Report] | None]:
        """Yield (lane, report) until every shard has finished, and None now and then while there is none.

        `orders(lane)` follow from the reports accepted so far. A shard starts again from them if it dies, or if its
        report is not `acceptable`. With `in_order`, reports come in the order of their rows in the inputs.
        """
        calls: dict[int, deque[Any]] = {}
        heads: dict[int, Report] = {}
        deaths = [0] * len(self.shards)

        def step(lane: int) -> Any:
            return self.hosts.call(self.shards[lane], "step", stopping())

        def begin(lane: int) -> None:
            calls[lane] = deque([self.hosts.call(self.shards[lane], "begin", orders(lane))])
            calls[lane].extend(step(lane) for _ in range(AHEAD))

        for lane in range(len(self.shards)):
            begin(lane)
        while calls:
            for lane in filter(calls.__contains__, self._moved_shards()):
                heads.pop(lane, None)
                begin(lane)
            if awaited := {queue[0]: lane for lane, queue in calls.items() if lane not in heads}:
                if (ready := self.hosts.first_done(list(awaited), timeout=0.05)) is None:
                    yield None
                    continue
                lane = awaited[ready]
                # To the back of the line, so that a busy shard cannot starve the others.
                calls[lane] = calls.pop(lane)
                try:
                    report = self.hosts.result(calls[lane].popleft())
                except ActorLost as error:
                    deaths[lane] += 1
                    self._replace_shard(lane, deaths[lane], error)
                    begin(lane)
                    continue
                if report is None:
                    continue
                heads[lane] = report
                if report.receipts or not (report.read or any(report.lag.values())):
                    deaths[lane] = 0
                if not report.finished:
                    calls[lane].append(step(lane))
            if heads and (not in_order or len(heads) == len(calls)):
                lane = min(heads, key=lambda lane: heads[lane].order)
                if not acceptable(report := heads.pop(lane)):
                    begin(lane)
                    continue
                if report.finished:
                    del calls[lane]
                yield lane, report

    def _replace_shard(self, lane: int, deaths: int, error: ActorLost) -> None:
        if deaths > MOST_DEATHS:
            raise JobError(f"worker {lane} died {deaths} times without getting further: {error}")
        log.warning("worker %d died (%s); a new one goes on from its last report", lane, error)
        self.hosts.end(self.shards[lane])
        if waiting := self._replacements.get(lane):
            self.hosts.end(waiting.host)
        host = self.shards[lane] = self._new_shard(cpus=1)
        deadline = time.monotonic() + PLACEMENT_SECONDS
        self._replacements[lane] = _Replacement(host, self.hosts.call(host, "look_at", []), deadline)

    def _moved_shards(self) -> list[int]:
        """After the loss of a node there may be no CPU to claim, and Ray would wait for one for ever."""
        moved = []
        for lane, (host, first_call, deadline) in list(self._replacements.items()):
            if self.hosts.first_done([first_call], timeout=0) is not None:
                del self._replacements[lane]
                if self.shards[lane] is not host:
                    log.info("worker %d has a CPU of its own again", lane)
                    self.hosts.end(self.shards[lane])
                    self.shards[lane] = host
                    moved.append(lane)
            elif self.shards[lane] is host and time.monotonic() > deadline:
                log.warning("no CPU is free for worker %d, so it shares one until the cluster grows", lane)
                self.shards[lane] = self._new_shard(cpus=0)
                moved.append(lane)
        return moved
