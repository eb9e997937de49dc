"""`tlstream ask`."""

from typing import Annotated

import typer

from tlstream.cli.terminal import OutOption, StoreArgument
from tlstream.store.store import Store


def ask(
    store: StoreArgument,
    n: Annotated[int, typer.Option("-n", help="How many rows.")] = 20,
    out: OutOption = None,
) -> None:
    """List the target rows most worth a label. Fill the label column in, and hand the file to run --labels.

    One row in five is chosen at random and marked so; those keep the score honest.

    Example: tlstream ask runs/wine -n 20 -o todo.csv
    """
    from tlstream.query.ask import ask as choose
    from tlstream.tables.output import write_tables

    write_tables([choose(Store(store), n)], out)
