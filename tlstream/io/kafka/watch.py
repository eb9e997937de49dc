"""Keep an eye on a topic from a thread, since a consumer cannot tell a dead broker from a quiet one."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tlstream.errors import UnreachableError
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.continuity import Position, require_same_topic
from tlstream.io.kafka.survey import Survey, survey

PERIOD = 1.0
"""Seconds between surveys of the topic, and so how stale its lag may be."""


class Watch:
    """Surveys the topic each second. After any break, it checks that the topic is the same before `latest` is set."""

    def __init__(self, connection: Connection, mark: Any, positions: Callable[[], Mapping[int, Position]]) -> None:
        self.latest: Survey | None = None
        self.trouble: str | None = None
        self.failure: Exception | None = None
        self.session = 0
        """Counts the connections made, so that a reader notices even a break that it slept through."""
        self.ready = threading.Event()
        self._connection, self._mark, self._positions = connection, mark, positions
        self._closed, self._doubted = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name=f"watch {connection.topic}", daemon=True).start()

    def doubt(self) -> None:
        """The reader has met something odd: hold it until the topic has been checked afresh."""
        self.ready.clear()
        self._doubted.set()

    def close(self) -> None:
        self._closed.set()
        self._doubted.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._follow()
            except UnreachableError as error:
                self.trouble = str(error)
                self._closed.wait(PERIOD / 2)
            except Exception as error:
                self.ready.clear()
                self.failure = error
                return
            self._closed.wait(PERIOD / 10)

    def _follow(self) -> None:
        self._doubted.clear()
        with self._connection.admin() as admin:
            positions, first = self._positions(), survey(self._connection, admin)
            require_same_topic(self._connection, self._mark, positions, first)
            self.latest, self.trouble = first, None
            self.session += 1
            self.ready.set()
            # A failure here is not reported: connecting afresh either mends it or explains it better.
            with suppress(UnreachableError):
                while not self._doubted.wait(PERIOD) and not self._closed.is_set():
                    if (now := survey(self._connection, admin)).identity != first.identity:
                        break
                    self.latest = now
            self.ready.clear()
