"""`tlstream run`."""

import logging
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tlstream.cli.flags import given, with_flags
from tlstream.cli.progress import show_progress
from tlstream.errors import InputError
from tlstream.runtime.planning.settings import Job, read_job

log = logging.getLogger("tlstream")


@with_flags(Job)
def run(
    files: Annotated[list[Path] | None, typer.Argument(metavar="JOB.toml", help="Settings; flags override it.")] = None,
    **flags: Any,
) -> None:
    """Learn from files or Kafka topics, or resume.

    With --store alone, it goes on with the inputs last used. Repeat a flag to give several inputs or columns.
    A store keeps the --id, --label, --site and column options of its first run.

    Example: tlstream run --source white.csv --target red.csv --label quality --store runs/wine
    """
    if files and len(files) > 1:
        # Taken as `inspect` takes them, a shell's glob or a later day's file would be learned as the source.
        raise InputError(
            "run takes its inputs by flag, as in --source old.csv --target new.csv; "
            "for several, repeat the flag, or put a glob in quotes"
        )
    job = read_job(files[0] if files else None, given(Job, flags))
    from tlstream.cli.status_text import counts, warnings
    from tlstream.query.status import status
    from tlstream.runtime.runner import Runner
    from tlstream.store.store import Store

    began = time.monotonic()
    with Runner() as runner, show_progress() as show:
        runner.run(job, show)
    store = Store(job.store)
    if not store.versions():
        log.info("stopped before the first snapshot")
        return
    about = status(store, store.latest())
    log.info(
        "version %d is in %s after %.1f s: %s", about["version"], job.store, time.monotonic() - began, counts(about)
    )
    if job.labels and not about["labels"]["received"]:
        log.warning("no late label has been read; --labels takes rows with an id and a label filled in")
    for line in warnings(about, shlex.quote(job.store)):
        log.warning("%s", line)
