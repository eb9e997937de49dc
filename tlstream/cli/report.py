"""`tlstream report`."""

from pathlib import Path
from typing import Annotated

import typer

from tlstream.cli.terminal import StoreArgument
from tlstream.store.store import Store


def report(
    store: StoreArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write a page on how the model is doing.

    It is one file that works offline, and holds no row's id or values.

    Example: tlstream report runs/wine -o report.html
    """
    from tlstream.report.page import write_report

    write_report(Store(store), out)
    typer.echo(f"Wrote {out}", err=True)
