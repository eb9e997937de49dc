"""The entry point: it loads only the command that was asked for, and turns errors into one line."""

import atexit
import gc
import logging
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from tlstream.cli.terminal import printable
from tlstream.errors import InputError, JobError

COMMANDS = ("demo", "inspect", "run", "feed", "predict", "status", "ask", "pin", "report", "serve", "submit")
"""Each is the function of that name in the module of that name."""
INTERRUPTED = 130
"""A shell's exit status for Ctrl-C: 128 + SIGINT."""
FULL_COLLECTION_THRESHOLD = 100
"""Ten times Python's own."""


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tlstream"))
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Learn a new place from an old place's labels, and a few of its own.

    Example: tlstream demo
    """


def build(names: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for name in names:
        app.command(name)(getattr(import_module(f"tlstream.cli.{name}"), name))
    return app


class _Lines(logging.Handler):
    """Looks standard error up for each line, because a progress bar swaps it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(self.format(record)), file=sys.stderr, flush=True)


def _collect_garbage_seldom() -> None:
    """Full collections search all that the libraries have loaded, which takes a third of a short command's time."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    if from_shell := arguments is None:
        _collect_garbage_seldom()
    arguments = sys.argv[1:] if arguments is None else arguments
    log, lines = logging.getLogger("tlstream"), _Lines()
    lines.setFormatter(logging.Formatter("%(message)s" if sys.stderr.isatty() else "%(asctime)s %(message)s", "%F %T"))
    log.handlers, log.propagate = [lines], False
    log.setLevel(logging.INFO)
    try:
        build([name for name in arguments[:1] if name in COMMANDS] or list(COMMANDS))(arguments, "tlstream")
    except SystemExit as ending:
        if from_shell and ending.code == INTERRUPTED:
            # The command has tidied up, and Python would now wait for threads that are in the middle of an update.
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
    except (InputError, JobError, OSError) as error:
        print("error:", printable(" ".join(str(error).splitlines())), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
