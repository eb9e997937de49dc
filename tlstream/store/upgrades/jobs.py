"""A job's ledger, waiting rows, labels and offers, from formats 1 and 2.

There an id named one row for good, so a row's number is its id's key, which is also what the old model knew it by.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from tlstream.store.manifest import Manifest, PartEntry, SegmentEntry
from tlstream.store.parts import Part, from_ipc, table_part
from tlstream.store.store import DamagedError, Store
from tlstream.store.waiting.columns import (
    features,
    label_table,
    label_values,
    row_table,
    split_code,
    stacked,
    with_columns,
)
from tlstream.store.waiting.keys import fingerprints
from tlstream.store.waiting.log import Log
from tlstream.tables.keys import last_of_each

LAST_OLD_FORMAT = 2


def upgrade_logs(
    store: Store,
    manifest: Manifest,
    read_ledger: Callable[[Manifest], dict[str, Any]],
    width: int,
    reencode: Callable[[Any], Any],
    labelled: np.ndarray,
) -> tuple[dict[str, list[SegmentEntry]], Part]:
    """A version's logs in today's form, as files in the store's overlay; and its ledger.

    `read_ledger` gives an old version's ledger as plain data. `reencode` takes rows of the old `width`, and gives their
    new features. `labelled` are the keys that the old model had a label for.
    """
    ledger = read_ledger(manifest)
    rows, labels, lost = _old_logs(store, manifest, ledger, read_ledger)
    offers = _old_offers(store)
    picked = offers["key"].to_numpy()[offers["picked"].to_numpy()] if offers else np.empty(0, np.uint64)

    def converted(old: pa.Table) -> pa.Table:
        keys, X = old["key"].to_numpy(), reencode(features(old, width))
        new = row_table(old["id"], keys, fingerprints(keys, X), X, labelled=old["labelled"].to_numpy())
        return with_columns(new, row=keys, picked=np.isin(keys, picked))

    tables, waiting = {}, np.empty(0, np.uint64)
    if rows:
        tables["rows"] = converted(rows.take(last_of_each(rows["key"].to_numpy())))
        waiting = tables["rows"]["key"].to_numpy()
    is_newest = _newest_old(store, manifest)["version"] == manifest["version"]
    if is_newest and offers and (offers := offers.filter(~np.isin(offers["key"].to_numpy(), waiting))):
        tables["spared"] = converted(offers)
    if labels and "carried" in labels.column_names:
        labels = labels.filter(labels["carried"].is_null())
    pending = 0
    if labels:
        keys, late = labels["key"].to_numpy(), _late_labels(labels)
        met = np.isin(keys, waiting) | np.isin(keys, labelled)
        late = with_columns(late, row=np.where(met, keys, late["row"].to_numpy()))
        tables |= {"labels": late.filter(met), "pending": late.filter(~met)}
        tables["filed"] = late.select(["key", "row", "label", "split"]).filter(late["sent"].to_numpy() == 0)
        pending = len(np.unique(keys[~met]))

    logs = {name: _segments(store, table) for name, table in tables.items()}
    return logs, table_part(ledger_table(ledger, pending, lost))


def _newest_old(store: Store, manifest: Manifest) -> Manifest:
    for version in reversed(store.versions()):
        with suppress(DamagedError, FileNotFoundError):
            if (newest := store.manifest(version))["format"] <= LAST_OLD_FORMAT:
                return newest
    return manifest


def _old_logs(
    store: Store, manifest: Manifest, ledger: dict[str, Any], read_ledger: Callable[[Manifest], dict[str, Any]]
) -> tuple[pa.Table | None, pa.Table | None, int]:
    """Only the newest version kept its logs, so an earlier one's are those, less what has been added since.

    Also return how many rows are gone.
    """
    newest, since = _newest_old(store, manifest), {"rows": 0, "labels": 0}
    if newest["version"] != manifest["version"]:
        since["rows"] = newest["status"]["rows"]["target"] - manifest["status"]["rows"]["target"]
        with suppress(DamagedError):
            since["labels"] = read_ledger(newest)["labels_logged"] - ledger["labels_logged"]
    tables, lost = {}, {}
    for name, added in since.items():
        log = Log(store, newest["waiting"].get(name, ()))
        lost[name] = log.drop_unreadable(and_older=False)
        whole = stacked([segment.table() for segment in log.segments]) if log.segments else None
        tables[name] = whole and whole.slice(0, max(len(whole) - added, 0))
    return tables["rows"], tables["labels"], lost["rows"]


def _old_offers(store: Store) -> pa.Table | None:
    names = sorted(name for name in store.files.names("asked") if name.endswith(".arrow"))
    offers = stacked([from_ipc(store.files.read(f"asked/{name}")) for name in names]) if names else None
    return offers and offers.take(last_of_each(offers["key"].to_numpy()))


def _late_labels(old: pa.Table) -> pa.Table:
    """Format 1 has no record of where a label came from, or when."""
    split, sent = (
        old[name].fill_null(0).to_numpy() if name in old.column_names else np.zeros(len(old), np.int64)
        for name in ("split", "sent")
    )
    return with_columns(label_table(old["key"].to_numpy(), label_values(old), sent=sent), split=split.astype(np.uint32))


def ledger_table(old: dict[str, Any], pending: int, lost: int) -> pa.Table:
    ledger = {name: value for name, value in old.items() if not name.startswith("labels_")}
    ledger["accounts"] = {
        key: account | {"edition": split_code(key.partition(" ")[2]) if _is_label_file(account) else 0}
        for key, account in old["accounts"].items()
    }
    matched = min(old["labels_matched"], old["labels_received"])
    ledger["join"] = {"matched": matched, "pending": pending, "lost_rows": lost}
    text = orjson.dumps(ledger, default=sorted, option=orjson.OPT_SERIALIZE_NUMPY)
    return pa.table({"json": pa.array([text], pa.large_string())})


def _is_label_file(account: dict[str, Any]) -> bool:
    return account["role"] == "labels" and "hash" in account["mark"]


def _segments(store: Store, table: pa.Table) -> list[SegmentEntry]:
    log = Log(store)
    log.append(table)
    entries: list[SegmentEntry] = []
    for segment in log.segments:
        (file,) = overlaid(store, table_part(segment.table()))["files"].values()
        entries.append({"file": file, "rows": segment.rows, "bytes": segment.bytes, "at": segment.at})
    return entries


def overlaid(store: Store, part: Part) -> PartEntry:
    """Put a part's files in the store's overlay, and return its entry for a manifest."""
    paths = {digest: f"upgraded/{digest}-0.arrow" for digest in part.files}
    store.overlay |= {paths[digest]: data for digest, data in part.files.items() if data}
    return {"root": part.root, "files": paths}
