"""Learning posted labels while no job holds the store, for `serve --learn`."""

import logging
import threading
from typing import Any

from tlstream.errors import InputError, JobError
from tlstream.query.status import job_state
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.committing.publisher import Publisher
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.workers.hosts import Threads
from tlstream.runtime.workers.pool import WorkerPool
from tlstream.store.backends import Pace
from tlstream.store.store import Store
from tlstream.store.waiting.posts import Posts
from tlstream.store.writer import ClaimLostError, Writer

log = logging.getLogger("tlstream")

LOOK_SECONDS = 0.1
"""Between looks for posts: short enough that a click seems to be learned at once."""
RETRY_SECONDS = 2.0
"""Between tries while the store is in trouble."""


def learn_posted(uri: str, stop: threading.Event) -> None:
    """Learn each post soon after it is made, until `stop` is set. Trouble with the store is logged and waited out."""
    store, said = Store(uri), None
    pace = Pace(store.files, LOOK_SECONDS)
    with Threads() as hosts:
        learner = PostLearner(store, WorkerPool(hosts, workers=0))
        while not stop.wait(LOOK_SECONDS):
            try:
                if pace.due():
                    pace.looked(learner.step())
            except (InputError, JobError, OSError) as error:
                if said != (said := str(error)):
                    log.warning("posted labels are kept, but not learned yet: %s", error)
                stop.wait(RETRY_SECONDS)


class PostLearner:
    """A writer that never stands in a job's way: its heartbeat repeats the last job's end, so the next takes over."""

    def __init__(self, store: Store, pool: WorkerPool) -> None:
        self.store, self.pool, self.posts = store, pool, Posts(store)
        self.publisher: Publisher | None = None
        self.learned = 0
        """The last post known to be in the latest version."""

    def step(self) -> bool:
        """Learn what has been posted, unless a job will. Return whether there was anything."""
        # After a failure the model may be ahead of the store, so it is loaded again.
        publisher, self.publisher = self.publisher, None
        posted = any(self.posts.after(self.learned))
        if publisher:
            publisher.finish_refit()
        if publisher and (posted or publisher.state.changed) and self.store.epoch() != publisher.writer.epoch:
            publisher = None
        if posted and (publisher := publisher or self._take_over()):
            publisher.take_posted()
        if publisher and publisher.state.changed:
            publisher.commit({})
            self.learned = publisher.join.counts.posted
        self.publisher = publisher
        return posted

    def _take_over(self) -> Publisher | None:
        epoch, beat = self.store.epoch(), self.store.heartbeat()
        self.learned = self.store.read(lambda manifest: manifest["status"]["labels"].get("posted", 0), pin=False)
        ended: dict[str, Any] = job_state(beat or {"state": "stopped", "heartbeat_at": 0})
        if ended["state"] not in ("stopped", "dead") or not any(self.posts.after(self.learned)):
            return None
        try:
            writer = Writer(self.store, after=epoch, beat=ended)
        except ClaimLostError:
            return None
        state = Checkpoint(self.store, Job(store=self.store.uri))
        self.pool.ask_learner("begin", state.job, state.schema, state.parts["model"], True)
        return Publisher(state, self.pool, writer)
