"""`tlstream ask`."""

import logging
import shlex
from typing import Annotated

import typer

from tlstream.cli.terminal import OutOption, StoreArgument
from tlstream.store.store import Store

log = logging.getLogger("tlstream")


def ask(
    store: StoreArgument,
    n: Annotated[int, typer.Option("-n", help="How many rows.")] = 20,
    out: OutOption = None,
    site: Annotated[str | None, typer.Option(help="Only rows of this site.")] = None,
) -> None:
    """List the target rows most worth a label. Fill the label column in, and hand the file to run --labels.

    One row in five is chosen at random and marked so; those keep the score honest. Rows that have been
    listed are not listed again for a day, so several people can ask at once.

    Example: tlstream ask runs/wine -n 20 -o todo.csv
    """
    from tlstream.cli.overwriting import protect_labels
    from tlstream.query.ask import ask as choose
    from tlstream.tables.output import write_tables

    opened = Store(store)
    if out:
        protect_labels(out, opened)
    rows = choose(opened, n, site)
    write_tables([rows], out)
    if out:
        labels = ", ".join(map(repr, rows.column_names[1 : rows.column_names.index("chosen")]))
        then = shlex.join(["tlstream", "run", "--labels", out, "--store", store])
        log.info("wrote %d rows; fill in %s, then: %s", len(rows), labels, then)
