"""Following a store: which model answers, swapped whole so that no request sees two."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from operator import itemgetter
from typing import Any

from starlette.exceptions import HTTPException

from tlstream.errors import InputError
from tlstream.query.status import status
from tlstream.serving.bodies import RETRY_SOON
from tlstream.serving.served import Served
from tlstream.store.backends import Pace
from tlstream.store.models import Loader, load
from tlstream.store.store import Store

CACHED_VERSIONS = 4
"""Earlier versions that stay in memory once a request has named them: enough for a canary beside a rollback."""
POLL_SECONDS = 0.5
"""Short enough that a label given on the page shows its effect within a second."""
OUTAGE_SECONDS = 1.0
"""A server answers from memory meanwhile, and its status must not hang when the store does."""
STOP_SECONDS = 5
"""How long a stop waits for a version that is loading."""

log = logging.getLogger("tlstream.serving")


class Follower:
    """Holds the store's current version, or the one given, in `served`. Where it cannot, `problem` says why."""

    def __init__(self, store: Store, version: int | None = None) -> None:
        self.store, self._version = store, version
        store.files.wait_out_outages(OUTAGE_SECONDS)
        self.served: Served | None = None
        self.problem: str | None = "the model is still loading"
        self._loaded: tuple[int, float] | None = None
        self._tried: set[int] = set()
        self._loader = Loader(store)
        self._cached = lru_cache(CACHED_VERSIONS)(self._load)

    def current(self) -> Served:
        """A request takes this once and keeps it to the end."""
        if (served := self.served) is None:
            raise HTTPException(503, f"not ready: {self.problem}", RETRY_SOON)
        return served

    def kept(self, version: int) -> Served:
        """Any version that the store still keeps. This reads the store, so it belongs on a worker thread."""
        if version not in self.store.versions():
            raise HTTPException(404, f"the store keeps no version {version}; the model's metadata lists those it does")
        try:
            return self._cached(*self._identity(version))
        except InputError as error:
            raise HTTPException(503, str(error)) from None

    def status(self) -> dict[str, Any]:
        """The status of the version that answers, or only its number if that cannot be read; and this server's."""
        served, problem = self.served, self.problem
        try:
            found = status(self.store, served.version if served and problem else None)
        except Exception as error:  # The status is needed most when the store is at fault.
            problem = problem or _explain(error)
            if served is None:
                raise HTTPException(503, f"not ready: {problem}", RETRY_SOON) from None
            found = {"version": served.version}
        return {**found, "serving": {"version": served and served.version, "problem": problem}}

    def refresh(self) -> None:
        """Swap to the current version if it is new, and can be read and can predict."""
        problem = None
        try:
            self._swap(self._version)
        except Exception as error:  # Whatever is wrong with the store, the last good model must go on answering.
            problem = _explain(error)
            if self.served is None and self._version is None:
                self._fall_back()
            if self.served:
                problem = f"version {self.served.version} answers, because the current one cannot: {problem}"
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    @contextmanager
    def following(self, seconds: float | None = None) -> Iterator[None]:
        """Refresh now, and then on a thread until the block ends: every `seconds`, or as often as suits the store."""
        stop, pace = threading.Event(), Pace(self.store.files, POLL_SECONDS)

        def follow() -> None:
            while not stop.wait(seconds or pace.seconds):
                before = self.served
                self.refresh()
                pace.looked(news=self.served is not before)

        self.refresh()
        thread = threading.Thread(target=follow, name="follower", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(timeout=STOP_SECONDS)

    def _fall_back(self) -> None:
        """Start from the newest good version. Those after a pinned one were rolled back, so they do not count."""
        try:
            current = self.store.current()
            earlier = [version for version in self.store.versions() if version < current and version not in self._tried]
        except (InputError, OSError):
            return
        for version in reversed(earlier):
            try:
                self._swap(version)
                return
            except Exception as error:
                log.debug("version %d cannot answer either: %s", version, error)
                self._tried.add(version)

    def _swap(self, version: int | None) -> None:
        identity = self._identity(version)
        if identity != self._loaded:
            self.served, self._loaded = Served(identity[0], self._loader.load(identity[0])), identity

    def _identity(self, version: int | None) -> tuple[int, float]:
        """A store that is deleted and made again reuses its numbers, so the time is part of a version's name."""
        return self.store.read(itemgetter("version", "committed_at"), version)

    def _load(self, version: int, _committed_at: float) -> Served:
        return Served(version, load(self.store, version))


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError | OSError) else repr(error)
