"""What the routes share: the followed store, the limits, the metrics, and the threads that do the work."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException

from tlstream.serving.bodies import Limits
from tlstream.serving.follower import Follower
from tlstream.serving.metrics import Metrics
from tlstream.store.store import Store

Result = TypeVar("Result")

SMALL_BODY = 4096
"""Up to this many bytes of rows are answered on the event loop: handing them to a thread would cost as much again."""

MOST_WAITING = 64


@dataclass(frozen=True)
class Settings:
    """The options of `tlstream serve` that each worker needs."""

    store: str
    limits: Limits = field(default_factory=Limits)
    token: str | None = field(default=None, repr=False)
    name: str = "model"
    poll: float | None = None
    learn: bool = False


class Lane:
    """A few threads, and a bounded queue before them."""

    def __init__(self, threads: int) -> None:
        self.limiter = CapacityLimiter(threads)

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        if self.limiter.statistics().tasks_waiting >= MOST_WAITING:
            raise HTTPException(
                503, f"{MOST_WAITING} such requests are already waiting; try again", {"Retry-After": "1"}
            )
        return await to_thread.run_sync(work, *arguments, limiter=self.limiter)


class Service:
    """Each kind of work queues apart, and health probes do not queue at all."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits = settings, settings.limits
        self.follower = Follower(Store(settings.store))
        self.metrics = Metrics(self.follower)
        # Much of a batch's work holds the interpreter's lock, and a thread for every core would only fight over it.
        self.batches = Lane(min(4, max(1, (os.cpu_count() or 1) // 2)))
        self.monitoring = Lane(2)
        self.labelling = Lane(2)
        self.slow = Lane(1)
