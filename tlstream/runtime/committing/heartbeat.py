"""A job's sign of life, and what a new job makes of the last one's."""

import threading
import time
from contextlib import suppress
from typing import Any

from tlstream.errors import InputError, JobError
from tlstream.s3 import PATIENCE_SECONDS
from tlstream.store.store import Store
from tlstream.store.writer import Writer

PERIOD = 1.0
"""Seconds between beats in a folder."""
BILLED_PERIOD = 12.0
"""On S3 each beat is paid for, and leaves a version behind in a versioned bucket."""
BILLED_BEATS_PER_FENCE_CHECK = 3
"""Every commit checks the fence itself. This only ends an idle job that has been replaced."""
PATIENCE = 2.0
"""How late a beat may be before its job is taken for dead."""
LAST_WORDS_SECONDS = 2.0
"""How long a job that is ending still tries a store that is down."""


def beat_period(store: Store) -> float:
    return BILLED_PERIOD if store.files.billed else PERIOD


class Heartbeat:
    """Beats from a thread of its own, so that a long update does not look like death.

    While it does, the store waits out any outage, until `stop` is set.
    """

    def __init__(self, writer: Writer, stop: threading.Event | None = None) -> None:
        self.writer = writer
        self.lag: dict[str, int] = {}
        self.trouble: str | None = None
        self.fenced = False
        self._stop, self._ended = stop or threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> "Heartbeat":
        files = self.writer.store.files
        files.wait_out_outages(LAST_WORDS_SECONDS, lambda: not (self._stop.is_set() or self._ended.is_set()))
        self._thread.start()
        return self

    def _beat(self) -> None:
        period = beat_period(self.writer.store)
        beats_per_check = BILLED_BEATS_PER_FENCE_CHECK if self.writer.store.files.billed else 1
        beats, due, told = 0, 0.0, None
        while not self._ended.wait(PERIOD):
            if time.monotonic() < due and told == self.trouble:
                continue
            beats, due, told = beats + 1, time.monotonic() + period - PERIOD / 2, self.trouble
            # If the store refuses, the next commit says so.
            with suppress(OSError):
                self.writer.beat("waiting" if told else "running", message=told, lag=self.lag, period=period)
                try:
                    if beats % beats_per_check == 0:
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
        self.writer.store.files.wait_out_outages(PATIENCE_SECONDS)


class Rival:
    """Tells a live job from one that was killed or frozen by watching its heartbeat, and so needs no shared clock."""

    def __init__(self, store: Store) -> None:
        self.store, self.first, self.since = store, store.heartbeat(), time.monotonic()

    def refuse_if_alive(self, *, wait: bool) -> None:
        while (beat := self.store.heartbeat()) and beat["state"] in ("running", "waiting"):
            if beat != self.first:
                raise InputError(f"another job is running on {self.store.uri}; stop it first, or use another --store")
            if not wait or time.monotonic() - self.since > beat.get("period", PERIOD) + PATIENCE:
                return
            time.sleep(beat_period(self.store) / 10)
