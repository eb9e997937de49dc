"""`tlstream inspect`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from tlstream.cli.flags import given, with_flags
from tlstream.cli.terminal import printable
from tlstream.errors import InputError
from tlstream.runtime.planning.settings import Job, read_job

_SETTINGS = (
    *("source", "target", "label", "id", "task", "features", "ignore", "types", "site", "incumbent"),
    *("domain", "target_domain", "source_domain", "read", "kafka"),
)
_SIDES = ("source", "target")
_PIPED_WIDTH = 10_000
"""Lines that go to a file or a pipe are never folded."""


@with_flags(Job, only=_SETTINGS)
def inspect(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE...]", help="The source, then any targets; or a job file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **flags: Any,
) -> None:
    """Show how each column would be read.

    It also gives each column's gaps and some values, and the task. It needs no store.

    Example: tlstream inspect white.csv red.csv --label quality
    """
    from tlstream.runtime.planning.inspection import inspection

    settings, files = given(Job, flags) | {"store": ""}, list(files or ())
    job_file = Path(files.pop(0)) if files and files[0].endswith(".toml") else None
    if files and "source" not in settings:
        settings["source"] = [files.pop(0)]
    if files:
        settings["target"] = [*settings.get("target", ()), *files]
    if not (job_file or settings.keys() & _SIDES):
        raise InputError("name a file to inspect")
    found = inspection(read_job(job_file, settings))
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        _show(found)


def _show(found: dict[str, Any]) -> None:
    sides = [side for side in _SIDES if side in found]
    lines = [found["summary"], *(line for side in sides for line in _about(side, found[side]))]
    print(*map(printable, lines), "", *_table(found["columns"], sides), sep="\n")
    if notes := [_why_left_out(own, found["task"]) for own in found["columns"] if "left_out" in own]:
        print("", *map(printable, notes), sep="\n")


def _table(columns: list[dict[str, Any]], sides: list[str]) -> list[str]:
    """On a terminal, the example values are cut to the room that is left, so that a column takes a line or two."""
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    fitted = console.is_terminal
    console.width = console.width if fitted else _PIPED_WIDTH
    table = Table(box=None, pad_edge=False, expand=fitted)
    for heading in ("column", "read as"):
        table.add_column(heading, overflow="fold", max_width=console.width // 4)
    for side in sides:
        table.add_column("gaps" if fitted else f"{side} gaps", justify="right")
        table.add_column(f"{side} values", no_wrap=True, ratio=1)
    for column in columns:
        reading = " and ".join(column["read_as"]) or "left out"
        reading += f" ({', '.join(column['details'])})" if column["details"] else ""
        cells = (cell for side in sides for cell in _cells(column[side]))
        table.add_row(*map(printable, (column["name"], reading, *cells)))
    with console.capture() as drawn:
        console.print(table)
    return [line.rstrip() for line in drawn.get().splitlines()]


def _why_left_out(column: dict[str, Any], task: str | None) -> str:
    from tlstream.tables.inference.selection import SOURCE_ONLY

    name, why = column["name"], column["left_out"]
    if task is None and why.startswith(SOURCE_ONLY):
        why = f"{SOURCE_ONLY}; if it is the label, give --label {shlex.quote(name)}"
    return f"left out {name!r}: {why}"


def _cells(contents: dict[str, Any] | None) -> tuple[str, str]:
    if contents is None:
        return "", "(no such column)"
    return "<1%" if 0 < contents["gaps"] < 0.01 else f"{contents['gaps']:.0%}", ", ".join(contents["values"])


def _about(side: str, rows: dict[str, Any]) -> list[str]:
    rejected = [f"  {count:,} would be rejected: {reason}" for reason, count in rows["rejected"].items()]
    return [f"{side}: a sample of {rows['rows']:,} rows, {rows['labelled']:,} of them labelled", *rejected]
