"""`tlstream status`."""

import shlex
from typing import Annotated, Any

import orjson
import typer

from tlstream.cli.status_text import describe
from tlstream.cli.terminal import StoreArgument, VersionOption, printable
from tlstream.errors import InputError
from tlstream.query.status import status as read_status
from tlstream.store.store import Store


def status(
    store: StoreArgument,
    json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
    rejects: Annotated[bool, typer.Option("--rejects", help="Print the rejected records' positions, as CSV.")] = False,
    sites: Annotated[bool, typer.Option("--sites", help="Print each site's rows, score and drift, as CSV.")] = False,
    version: VersionOption = None,
) -> None:
    """Show how good the model is, and what it has read.

    Example: tlstream status runs/wine
    """
    opened = Store(store)
    if rejects:
        from tlstream.store.parts import read_table
        from tlstream.tables.output import write_tables

        tables = opened.read(lambda m: [read_table(opened, m, "rejects")] if m["job"] else [], version, pin=False)
        write_tables(tables, None)
    elif sites:
        _print_sites(read_status(opened, version, sites=True).get("sites"), store)
    elif json:
        about = read_status(opened, version)
        # Only the model knows every site, and loading it takes a second.
        if (about.get("model") or {}).get("sites"):
            about = read_status(opened, about["version"], sites=True)
        print(orjson.dumps(about, option=orjson.OPT_INDENT_2).decode())
    else:
        print("\n".join(map(printable, describe(read_status(opened, version), shlex.quote(store)))))


def _print_sites(sites: list[dict[str, Any]] | None, store: str) -> None:
    import pyarrow as pa

    from tlstream.tables.output import write_tables

    if not sites:
        raise InputError(f"the model in {store} has no sites; a job learns them from the column that --site names")
    write_tables([pa.Table.from_pylist([site | {"reasons": " ".join(site["reasons"])} for site in sites])], None)
