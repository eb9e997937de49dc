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
    answered = unanswered = 0
    for file, name in zip(files, names, strict=True):
        for block in file.all_blocks():
            table, faults = predict_block(model, block, name, interval)
            for position, reason in faults[: max(0, NAMED_FAULTS - unanswered)]:
                log.warning("no prediction for %s:%d: %s", name, position, reason)
            answered, unanswered = answered + len(table) - len(faults), unanswered + len(faults)
            yield table
    if not answered:
        raise InputError(f"{files[0].label} has no row that can be predicted")
    if unanswered:
        log.warning("%s of %s rows have no prediction", f"{unanswered:,}", f"{answered + unanswered:,}")


def predict_block(model: Any, block: Block, name: str, interval: float | None = None) -> tuple[pa.Table, list[Reject]]:
    """One output row for each row and each reject, in order, and why some have no prediction."""
    X, ids, bad = encode_queries(model, block.table, block.default_ids(name))
    table = pa.table(answers(model, X, ids, interval))
    faults = sorted([*block.rejects, *(Reject(block.positions[row], reason) for row, reason in bad.items())])
    if not faults:
        return table, faults
    unread = [reject.position for reject in block.rejects]
    order = np.argsort(np.r_[block.positions, np.array(unread, int)], kind="stable")
    ids = pa.concat_arrays([ids, pa.array([f"{name}:{position}" for position in unread], ids.type)])
    table = table.take(pa.array(order, mask=(order >= len(table)) | np.isin(order, list(bad))))
    return table.set_column(0, table.column_names[0], ids.take(order)), faults
