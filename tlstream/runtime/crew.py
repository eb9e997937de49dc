"""The job's Ray actors: calling them, keeping them busy, and replacing those that die."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tlstream.errors import InputError, JobError
from tlstream.runtime.phases import Orders
from tlstream.runtime.reports import Feed, Report

log = logging.getLogger("tlstream")

AHEAD = 2
"""Steps that a shard may run ahead of the driver. This is all the queueing there is."""
MOST_DEATHS = 5


class ActorLost(Exception):
    pass


@ray.remote
class Host:
    """An actor around a plain class, on one thread."""

    def __init__(self, module: str, name: str, environment: dict[str, str]) -> None:
        import pyarrow
        from threadpoolctl import threadpool_limits

        os.environ.update(environment)
        self.guest = getattr(import_module(module), name)()
        threadpool_limits(1)
        pyarrow.set_cpu_count(1)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.guest, method)(*arguments)


def result(call: Any) -> Any:
    """What a call returned. Its own errors come as they were raised; the death of its actor is ActorLost."""
    try:
        return ray.get(call)
    except RayTaskError as error:
        if isinstance(error.cause, InputError | JobError | OSError):
            raise error.cause from None
        raise
    except RayError as error:
        raise ActorLost(str(error).strip().splitlines()[-1]) from error


class Crew:
    def __init__(self, workers: int, private: bool) -> None:
        self.private = private
        # A private Ray starts with a scratch HOME.
        self.environment = {"HOME": os.path.expanduser("~")} if private else {}
        self.learner = self._new_learner()
        self.shards = [self._new_shard(cpus=1) for _ in range(workers)]

    def _new_learner(self) -> Any:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        host: Any = Host
        return host.options(num_cpus=0, scheduling_strategy=here).remote(
            "tlstream.runtime.learner", "Learner", self.environment
        )

    def _new_shard(self, cpus: int) -> Any:
        host: Any = Host
        return host.options(num_cpus=cpus, scheduling_strategy="SPREAD").remote(
            "tlstream.runtime.shard", "Shard", self.environment
        )

    def replace_learner(self) -> None:
        ray.kill(self.learner)
        self.learner = self._new_learner()

    def tell_learner(self, method: str, *arguments: Any) -> Any:
        return self.learner.call.remote(method, *arguments)

    def check_sight(self, feeds: list[Feed]) -> None:
        """Have every worker look at every input."""
        for call in [shard.call.remote("look_at", feeds) for shard in self.shards]:
            # A worker that has died is replaced when it is first asked to read.
            with suppress(ActorLost):
                result(call)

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
            return self.shards[lane].call.remote("step", stopping())

        def begin(lane: int) -> None:
            calls[lane] = deque([self.shards[lane].call.remote("begin", orders(lane))])
            calls[lane].extend(step(lane) for _ in range(AHEAD))

        for lane in range(len(self.shards)):
            begin(lane)
        while calls:
            if awaited := {queue[0]: lane for lane, queue in calls.items() if lane not in heads}:
                ready, _ = ray.wait(list(awaited), timeout=0.05)
                if not ready:
                    yield None
                    continue
                lane = awaited[ready[0]]
                # To the back of the line, so that a busy shard cannot starve the others.
                calls[lane] = calls.pop(lane)
                try:
                    report = result(calls[lane].popleft())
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
        log.warning("worker %d died; a new one goes on from its last report", lane)
        ray.kill(self.shards[lane])
        # After the loss of a node there may be no CPU to claim, and Ray would wait for one for ever.
        self.shards[lane] = self._new_shard(cpus=0)
