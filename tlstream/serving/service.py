"""What the routes share: the followed store, the limits, the metrics, and the threads that do the work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException

from tlstream.serving.bodies import RETRY_SOON, BodyReader, Limits
from tlstream.serving.follower import Follower
from tlstream.serving.metrics import Metrics
from tlstream.store.store import Store

Result = TypeVar("Result")

SMALL_BODY = 4096
"""Up to this many bytes of rows are answered on the event loop: handing them to a thread would cost as much again."""

MOST_WAITING = 64
"""Each waiting request holds its body, so a longer queue would cost memory and only delay the refusal."""


@dataclass(frozen=True)
class Settings:
    """The options of `tlstream serve` that each worker needs."""

    store: str
    limits: Limits = field(default_factory=Limits)
    token: str | None = field(default=None, repr=False)
    name: str = "model"
    poll: float | None = None
    learn: bool = False
    threads: int = 1
    """How many large requests a worker answers at once."""


class ThreadPool:
    """A few threads, and a bounded queue before them."""

    def __init__(self, threads: int) -> None:
        self.limiter = CapacityLimiter(threads)

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        if self.limiter.statistics().tasks_waiting >= MOST_WAITING:
            raise HTTPException(503, f"{MOST_WAITING} such requests are already waiting; try again", RETRY_SOON)
        return await to_thread.run_sync(work, *arguments, limiter=self.limiter)


class Service:
    """Each kind of work queues apart, and health probes do not queue at all."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits = settings, settings.limits
        self.follower = Follower(Store(settings.store))
        self.metrics = Metrics(self.follower)
        self.bodies = BodyReader(settings.limits)
        self.predicting = ThreadPool(settings.threads)
        self.monitoring = ThreadPool(2)
        self.labelling = ThreadPool(2)
        self.slow = ThreadPool(1)
        """For work that may take seconds, such as choosing rows to label."""
