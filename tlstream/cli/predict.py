"""`tlstream predict`."""

from typing import Annotated, Any

import typer

from tlstream.cli.flags import parsed, with_flags
from tlstream.cli.terminal import OutOption, StoreArgument, VersionOption
from tlstream.sources.files.open import ReadOptions, open_files


@with_flags(ReadOptions)
def predict(
    store: StoreArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The rows to predict: a file, folder or glob.")],
    out: OutOption = None,
    version: VersionOption = None,
    **flags: Any,
) -> None:
    """Write one prediction for each row of a file, in order. A row that cannot be read gets an empty one.

    Example: tlstream predict runs/wine new.csv -o predictions.csv
    """
    from tlstream.query.batch import predict_files
    from tlstream.store.models import load
    from tlstream.tables.output import write_tables

    files = open_files(file, parsed(ReadOptions, flags))
    write_tables(predict_files(load(store, version), files), out)
