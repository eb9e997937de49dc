"""A job's progress: a bar on a terminal, and a plain line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

log = logging.getLogger("tlstream")

LINE_SECONDS = 10
"""Often enough to show life in a log, without flooding it."""


@contextmanager
def show_progress() -> Iterator[Callable[[Any, int, int | None], None]]:
    columns = ("{task.description}", progress.BarColumn(), "{task.fields[text]}", progress.TimeElapsedColumn())
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("warming up", total=None, text="")
    current, total, said, said_at = None, None, "", 0.0

    def show(phase: Any, read: int, version: int | None) -> None:
        nonlocal current, total, task, said, said_at
        if phase is not current:
            current, total, said_at = phase, phase.size(), time.monotonic()
            bar.remove_task(task)
            task = bar.add_task(phase.name, total=total, text="")
            if bar.disable:
                log.info("following the topics until stopped" if phase.follow else f"reading the {phase.name}")
        unit = "messages" if any(feed.live for feed in phase.feeds) else "records"
        text = f"{read:,} {unit} read" + (f", version {version}" if version else "")
        bar.update(task, completed=read, text=text)
        if bar.disable and text != said and time.monotonic() - said_at > LINE_SECONDS:
            log.info("%s: %s", phase.name, text)
            said, said_at = text, time.monotonic()

    if bar.disable:
        yield show
    else:
        with bar:
            yield show
