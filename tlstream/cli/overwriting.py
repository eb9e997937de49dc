"""Refusing an output file that would take the place of an input, or of labels that exist nowhere else."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.files.open import ReadOptions, open_files
from tlstream.query.labelling.view import View
from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.planning.sides import label_columns
from tlstream.store.store import Manifest, Store
from tlstream.store.waiting.columns import label_table
from tlstream.store.waiting.keys import keys_of


def protect_inputs(out: str, inputs: Iterable[str]) -> None:
    for name in inputs:
        with suppress(OSError):
            if os.path.samefile(out, name):
                raise InputError(f"{out} is an input, and would be overwritten; give -o another name")


def protect_labels(out: str, store: Store) -> None:
    if os.path.isfile(out) and (count := store.read(partial(_unread_labels, out, store), pin=False)):
        raise InputError(
            f"{out} holds labels that the job has not read ({count:,}), and would be overwritten; "
            "give it to run --labels first, or give -o another name"
        )


def _unread_labels(path: str, store: Store, manifest: Manifest) -> int:
    """How many of the file's labels the job has neither read from it, nor got in some other way."""
    if not manifest["job"]:
        return 0
    view, accounts, count = View(store, manifest, None), Ledger.read(store, manifest).accounts, 0
    room, schema = view.room, view.schema
    # A file that cannot be read as labels holds none.
    with suppress(InputError):
        (file,) = open_files(path, ReadOptions(**manifest.get("settings", {}).get("read", {})))
        account = accounts.get(f"labels {file.name}")
        filed = account and room.said(account.edition if account.edited is None else account.edited)
        for block in file.all_blocks():
            rows = schema.encode(label_columns(schema, block.table))
            if rows.ids is not None:
                given = rows.labelled & rows.ids.is_valid().to_numpy(zero_copy_only=False)
                keys = keys_of(rows.ids.filter(given))
                read = set().union(*map(_pairs, (filed, room.labels.find(keys)[1], room.pending.find(keys)[1])))
                count += len(_pairs(label_table(keys, rows.y[given])) - read) + len(rows.bad)
    return count


def _pairs(labels: pa.Table | None) -> set[tuple[int, str]]:
    return set(zip(labels["key"].to_pylist(), map(repr, labels["label"].to_pylist()), strict=True)) if labels else set()
