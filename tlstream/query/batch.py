"""Predictions for whole files: one output row for each input row, in order."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.blocks import Block, Reject
from tlstream.io.files.base import FileInput
from tlstream.query.predictions import answers, check_interval, encode_queries
from tlstream.tables.cells import cells_of
from tlstream.tables.schema import Schema
from tlstream.tables.summary import warn_of_absent

log = logging.getLogger("tlstream")

NAMED_FAULTS = 5


def predict_files(
    model: Any, files: Sequence[FileInput], names: Sequence[str], interval: float | None = None
) -> Iterator[pa.Table]:
    """Default ids start with the files' `names`. A row that cannot be read keeps its place and id, and is logged."""
    check_interval(model, interval)
    for file in files:
        if file.columns is not None and (schema := getattr(model, "schema_", None)):
            schema.require(file.columns, file.label)
            file.numeric = schema.numeric(file.columns)
            warn_of_absent(schema, file.columns, file.label)
    answered = unanswered = 0
    heading = _id_heading(getattr(model, "schema_", None), files)
    for file, name in zip(files, names, strict=True):
        for block in file.all_blocks():
            table, faults = predict_block(model, block, name, interval)
            for position, reason in faults[: max(0, NAMED_FAULTS - unanswered)]:
                log.warning("no prediction for %s:%d: %s", name, position, reason)
            answered, unanswered = answered + len(table) - len(faults), unanswered + len(faults)
            yield table.rename_columns([heading, *table.column_names[1:]])
    if not answered:
        raise InputError(f"{files[0].label} has no row that can be predicted")
    if unanswered:
        log.warning("%s of %s rows have no prediction", f"{unanswered:,}", f"{answered + unanswered:,}")


def _id_heading(schema: Schema | None, files: Sequence[FileInput]) -> str:
    """Places in a file are none of the user's ids, so alone they do not go under the name of those."""
    if schema is None or schema.roles.id is None:
        return "id"
    lacking = [file for file in files if not schema.has(file.columns or _first_names(file), schema.id_name)]
    for file in lacking[:NAMED_FAULTS]:
        log.warning("%s has no column %r, so its rows go by their place in the file", file.label, schema.id_name)
    return "id" if len(lacking) == len(files) else schema.id_name


def _first_names(file: FileInput) -> list[str]:
    """JSON records have no header."""
    return next((block.table.column_names for block in file.all_blocks()), [])


def predict_block(model: Any, block: Block, name: str, interval: float | None = None) -> tuple[pa.Table, list[Reject]]:
    """One output row for each row and each reject, in order, and why some have no prediction."""
    X, row_ids, bad = encode_queries(model, cells_of(block.table), block.default_ids(name))
    table = pa.table(answers(model, X, row_ids, interval))
    faults = sorted([*block.rejects, *(Reject(block.positions[row], reason) for row, reason in bad.items())])
    if not faults:
        return table, faults
    unread = [reject.position for reject in block.rejects]
    order = np.argsort(np.r_[block.positions, np.array(unread, int)], kind="stable")
    ids = table.column(0).combine_chunks()
    ids = pa.concat_arrays([ids, pa.array([f"{name}:{position}" for position in unread], ids.type)])
    table = table.take(pa.array(order, mask=(order >= len(table)) | np.isin(order, list(bad))))
    return table.set_column(0, table.column_names[0], ids.take(order)), faults
