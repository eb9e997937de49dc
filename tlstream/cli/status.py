"""`tlstream status`."""

import shlex
from typing import Annotated

import orjson
import typer

from tlstream.cli.status_text import describe
from tlstream.cli.terminal import StoreArgument, VersionOption, printable
from tlstream.query.status import status as read_status
from tlstream.store.store import Store


def status(
    store: StoreArgument,
    json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
    rejects: Annotated[bool, typer.Option("--rejects", help="Print the rejected records' positions, as CSV.")] = False,
    version: VersionOption = None,
) -> None:
    """Show how good the model is, what has been read, and which versions are kept.

    Example: tlstream status runs/wine
    """
    opened = Store(store)
    if rejects:
        from tlstream.store.parts import read_table
        from tlstream.tables.output import write_tables

        tables = opened.read(lambda m: [read_table(opened, m, "rejects")] if m["job"] else [], version, pin=False)
        write_tables(tables, None)
    elif json:
        print(orjson.dumps(read_status(opened, version), option=orjson.OPT_INDENT_2).decode())
    else:
        print("\n".join(map(printable, describe(read_status(opened, version), shlex.quote(store)))))
