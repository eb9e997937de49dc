"""`tlstream predict`."""

from typing import Annotated, Any

import typer

from tlstream.cli.flags import parsed, with_flags
from tlstream.cli.terminal import OutOption, StoreArgument, VersionOption
from tlstream.io.files.open import ReadOptions, open_files


@with_flags(ReadOptions)
def predict(
    store: StoreArgument,
    uris: Annotated[list[str], typer.Argument(metavar="FILE...", help="The rows to predict: files, folders or globs.")],
    out: OutOption = None,
    version: VersionOption = None,
    **flags: Any,
) -> None:
    """Write one prediction for each row of a file, in order. A row that cannot be read gets an empty one.

    Example: tlstream predict runs/wine new.csv -o predictions.csv
    """
    from tlstream.cli.overwriting import spare_inputs
    from tlstream.query.batch import predict_files
    from tlstream.runtime.planning.ids import id_prefixes
    from tlstream.store.models import load
    from tlstream.store.store import Store
    from tlstream.tables.output import write_tables

    options = parsed(ReadOptions, flags)
    files = [file for uri in uris for file in open_files(uri, options)]
    if out:
        spare_inputs(out, (file.name for file in files))
    opened = Store(store)
    write_tables(predict_files(load(opened, version), files, id_prefixes(opened, files, version)), out)
