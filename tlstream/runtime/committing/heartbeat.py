"""A job's sign of life, and what a new job makes of the last one's."""

import threading
import time
from contextlib import suppress
from typing import Any

from tlstream.errors import InputError, JobError
from tlstream.store.store import Store
from tlstream.store.writer import Writer

PERIOD = 1.0
PATIENCE = 3.0


class Heartbeat:
    """Beats from a thread of its own, so that a long update does not look like death."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.lag: dict[str, int] = {}
        self.trouble: str | None = None
        self.fenced = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> "Heartbeat":
        self._thread.start()
        return self

    def _beat(self) -> None:
        while not self._ended.wait(PERIOD):
            # If the store is out of reach, the next commit says so.
            with suppress(OSError):
                self.writer.beat("waiting" if self.trouble else "running", message=self.trouble, lag=self.lag)
                try:
                    self.writer.check_fence()
                except JobError:
                    self.fenced = True

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._ended.set()
        self._thread.join()
        failed = isinstance(error, Exception)
        with suppress(OSError):
            self.writer.beat(
                "dead" if failed else "stopped", message="it ended with an error" if failed else None, lag=self.lag
            )


class Rival:
    """Tells a live job from one that was killed or frozen by watching its heartbeat, and so needs no shared clock."""

    def __init__(self, store: Store) -> None:
        self.store, self.first, self.since = store, store.heartbeat(), time.monotonic()

    def refuse_if_alive(self, *, wait: bool) -> None:
        while (beat := self.store.heartbeat()) and beat["state"] in ("running", "waiting"):
            if beat != self.first:
                raise InputError(f"another job is running on {self.store.uri}; stop it first, or use another --store")
            if not wait or time.monotonic() - self.since > PATIENCE:
                return
            time.sleep(0.1)
