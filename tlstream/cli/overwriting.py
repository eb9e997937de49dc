"""Refusing an output file that would take the place of an input, or of labels that exist nowhere else."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from tlstream.errors import InputError
from tlstream.io.files.open import open_files
from tlstream.runtime.committing.join import find_late
from tlstream.runtime.planning.sides import label_columns
from tlstream.runtime.workers.keys import keys_of
from tlstream.store.parts import read_part, unpack
from tlstream.store.store import Manifest, Store
from tlstream.store.waiting import Log
from tlstream.tables.schema import Schema


def spare_inputs(out: str, inputs: Iterable[str]) -> None:
    for name in inputs:
        with suppress(OSError):
            if os.path.samefile(out, name):
                raise InputError(f"{out} is an input, and would be overwritten; give -o another name")


def spare_labels(out: str, store: Store) -> None:
    if os.path.isfile(out) and (count := store.read(partial(_unread_labels, out, store), pin=False)):
        raise InputError(
            f"{out} holds labels that the job has not read ({count:,}), and would be overwritten; "
            "give it to run --labels first, or give -o another name"
        )


def _unread_labels(path: str, store: Store, manifest: Manifest) -> int:
    if not manifest["job"]:
        return 0
    schema: Schema = unpack(read_part(store, manifest, "schema"))
    received, count = Log(store, manifest["waiting"]["labels"]), 0
    # A file that cannot be read as labels holds none.
    with suppress(InputError):
        for block in open_files(path)[0].all_blocks():
            rows = schema.encode(label_columns(schema, block.table))
            if rows.ids is not None:
                keys = keys_of(rows.ids.filter(rows.labelled).drop_null())
                count += len(keys) - len(find_late(received, keys)[0])
    return count
