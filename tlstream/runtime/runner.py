"""Running a job from start to end."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from tlstream.errors import JobError, UnreachableError
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.committing.heartbeat import Heartbeat, Rival
from tlstream.runtime.committing.session import Meter, Session
from tlstream.runtime.committing.starting import announced
from tlstream.runtime.planning.classes import named_classes
from tlstream.runtime.planning.phases import is_live
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.sizing import choose_workers, local_cpus, needs_ray, unread_rows
from tlstream.runtime.planning.warmup import WarmUp, warm_up
from tlstream.runtime.workers.cluster import joined_ray, private_ray
from tlstream.runtime.workers.hosts import ActorLost, Threads
from tlstream.runtime.workers.pool import WorkerPool
from tlstream.store.store import Store
from tlstream.store.writer import ClaimLostError, Writer

log = logging.getLogger("tlstream")

MOST_RESTARTS = 5
"""Of the learner, with no commit between them."""
RELOAD_SECONDS = 5
"""Between tries to reach the inputs again after a restart."""


class Runner(ExitStack):
    """Holds Ray and the actors from the first job that needs them until it is closed, so later jobs start at once."""

    pool: WorkerPool | None = None

    def run(self, job: Job, meter: Meter = lambda phase, read, version: None) -> None:
        """Learn until the inputs end or a signal comes. The store is not touched until the input has been checked."""
        store = Store(job.store)
        rival = Rival(store)
        state = Checkpoint(store, job)
        writer, restarts, stop = None, 0, threading.Event()
        with ExitStack() as running:
            starting = running.enter_context(ExitStack())
            starting.enter_context(announced(store))
            start = warm_up(state)
            if not start.feeds:
                log.warning(
                    "%s knows of no input to read on in; name it with --source, --target or --labels", store.uri
                )
            rival.refuse_if_alive(wait=False)
            pool = self.pool or self._start_pool(state, start, running)
            while True:
                try:
                    _prepare(pool, state, start)
                    if writer is None:
                        writer = _claim(store, rival)
                        running.enter_context(stopping_on_signals(stop))
                        heart = running.enter_context(Heartbeat(writer, stop))
                        starting.close()
                    # The last writer may have committed again between the loading and the claim.
                    if writer.version == (state.latest or 0):
                        return Session(state, start.feeds, pool, heart, stop, meter).run()
                except ActorLost as error:
                    progressed = writer is not None and writer.version != (state.latest or 0)
                    restarts = 1 if progressed else restarts + 1
                    if stop.is_set() or restarts > MOST_RESTARTS:
                        raise JobError(f"the learner died ({error}); run the job again to resume") from None
                    log.warning("the learner died; a new one goes on from the last snapshot")
                    pool.replace_learner()
                    if progressed:
                        job = job.model_copy(update={"from_version": None})
                state, start = _reload(store, job, stop)

    def _start_pool(self, state: Checkpoint, start: WarmUp, running: ExitStack) -> WorkerPool:
        """Actors stay with the runner, and threads go with the `running` job."""
        job, unread = state.job, unread_rows(state, start.feeds)
        if address := job.address or os.environ.get("RAY_ADDRESS"):
            cpus = self.enter_context(joined_ray(address, state.store, job.workers or 1))
            workers = choose_workers(job.workers, cpus, unread, "the cluster, apart from those in use,")
        else:
            workers = choose_workers(job.workers, local_cpus(), unread, "this machine")
            if not needs_ray(state, workers, unread):
                return WorkerPool(running.enter_context(Threads()), workers=1)
            log.info("starting a private Ray with %d worker%s", workers, "s" * (workers > 1))
            self.enter_context(private_ray(workers + 1))

        from tlstream.runtime.workers.actors import Actors

        self.pool = WorkerPool(Actors(private=not address), workers)
        return self.pool


def _claim(store: Store, rival: Rival) -> Writer:
    """A server that is learning posted labels may get its claim in first, and then gives way."""
    with suppress(ClaimLostError):
        rival.refuse_if_alive(wait=True)
        return Writer(store)
    rival.refuse_if_alive(wait=True)
    return Writer(store)


def _reload(store: Store, job: Job, stop: threading.Event) -> tuple[Checkpoint, WarmUp]:
    """The job is under way, so it waits for a broker that is down."""
    while True:
        try:
            state = Checkpoint(store, job)
            return state, warm_up(state)
        except UnreachableError as error:
            log.warning("waiting: %s", error)
            if stop.wait(RELOAD_SECONDS):
                raise


def _prepare(pool: WorkerPool, state: Checkpoint, start: WarmUp) -> None:
    # Text that can be no class of this label is refused before the store is claimed.
    named_classes(state.job, state.schema)
    pool.ask_learner("begin", state.job, state.schema, state.parts.get("model"), is_live(state.job, start.feeds))
    if start.samples:
        sources = [feed for feed in start.feeds if feed.role == "source"]
        in_one_place = len(pool.shards) == 1 and not any(feed.live for feed in sources)
        rows = unread.total() if in_one_place and (unread := unread_rows(state, sources)) else None
        state.parts["seeds"], choices = pool.ask_learner("seed_sources", start.samples, state.parts.get("seeds"), rows)
        for choice in choices:
            log.info("source %s", choice)
    pool.check_sight(start.feeds)


@contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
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
