"""Running a job from start to end."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from tlstream.errors import JobError, UnreachableError
from tlstream.runtime.checkpoint import Checkpoint
from tlstream.runtime.cluster import choose_workers, joined_ray, local_cpus, private_ray
from tlstream.runtime.heartbeat import Heartbeat, Rival
from tlstream.runtime.phases import Phase
from tlstream.runtime.reports import Feed
from tlstream.runtime.settings import Job
from tlstream.runtime.warmup import WarmUp, warm_up
from tlstream.store.store import Store
from tlstream.store.writer import Writer

if TYPE_CHECKING:
    from tlstream.runtime.crew import Crew
    from tlstream.runtime.session import Meter

log = logging.getLogger("tlstream")

ROWS_FOR_A_WORKER = 50_000
MOST_RESTARTS = 5


class Runner(ExitStack):
    """Holds Ray and the actors from its first job until it is closed, so that further jobs start at once."""

    crew: "Crew | None" = None

    def run(self, job: Job, meter: "Meter" = lambda phase, read, version: None) -> None:
        """Learn until the inputs end or a signal comes. The store is not touched until the input has been checked."""
        store = Store(job.store)
        rival = Rival(store)
        state = Checkpoint(store, job)
        start = warm_up(state)
        rival.refuse_if_alive(wait=False)
        crew = self.crew = self.crew or self._hire(job, store, start.feeds)

        # Only now, because Ray takes its settings from the environment when it is first imported.
        from tlstream.runtime.crew import ActorLost
        from tlstream.runtime.session import Session

        writer, restarts, stop = None, 0, threading.Event()
        with ExitStack() as running:
            while True:
                try:
                    _prepare(crew, state, start)
                    if writer is None:
                        rival.refuse_if_alive(wait=True)
                        running.enter_context(_stopping_on_signals(stop))
                        writer = Writer(store)
                        heart = running.enter_context(Heartbeat(writer))
                    # The last writer may have committed again between the loading and the claim.
                    if writer.version == (state.latest or 0):
                        return Session(state, start.feeds, crew, heart, stop, meter).run()
                except ActorLost as error:
                    progressed = writer is not None and writer.version != (state.latest or 0)
                    restarts = 1 if progressed else restarts + 1
                    if stop.is_set() or restarts > MOST_RESTARTS:
                        raise JobError(f"the learner died ({error}); run the job again to resume") from None
                    log.warning("the learner died; a new one goes on from the last snapshot")
                    crew.replace_learner()
                    if progressed:
                        job = job.model_copy(update={"from_version": None})
                state, start = _reload(store, job, stop)

    def _hire(self, job: Job, store: Store, feeds: list[Feed]) -> "Crew":
        rows = Phase("all", feeds, follow=any(feed.live for feed in feeds)).size()
        useful = 1 + rows // ROWS_FOR_A_WORKER if rows is not None else 2**31
        if address := job.address or os.environ.get("RAY_ADDRESS"):
            cpus = self.enter_context(joined_ray(address, store))
            workers = choose_workers(job.workers, cpus, useful, "the cluster, apart from those in use,")
        else:
            workers = choose_workers(job.workers, local_cpus(), useful, "this machine")
            log.info("starting a private Ray with %d worker%s", workers, "s" * (workers > 1))
            self.enter_context(private_ray(workers + 1))

        from tlstream.runtime.crew import Crew

        return Crew(workers, private=not address)


def _reload(store: Store, job: Job, stop: threading.Event) -> tuple[Checkpoint, WarmUp]:
    """The job is under way, so it waits for a broker that is down."""
    while True:
        try:
            state = Checkpoint(store, job)
            return state, warm_up(state)
        except UnreachableError as error:
            log.warning("waiting: %s", error)
            if stop.wait(5):
                raise


def _prepare(crew: "Crew", state: Checkpoint, start: WarmUp) -> None:
    from tlstream.runtime.crew import result

    result(crew.tell_learner("begin", state.job, state.schema, state.parts.get("model")))
    if start.samples:
        state.parts["seeds"], choices = result(
            crew.tell_learner("seed_sources", start.samples, state.parts.get("seeds"))
        )
        for choice in choices:
            log.info("source %s", choice)
    if not crew.private:
        crew.check_sight(start.feeds)


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first SIGTERM or Ctrl-C asks for a commit and an exit. A second Ctrl-C does not wait for it."""

    def handle(number: int, frame: Any) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT) if main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
