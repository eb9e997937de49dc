"""An old version's parts and manifest in today's format."""

from functools import partial
from typing import Any

import numpy as np

from tlstream.store.manifest import Manifest
from tlstream.store.parts import Part, fetch_part, pack, table_part
from tlstream.store.store import FORMAT, Store
from tlstream.store.upgrades import estimators, transfer
from tlstream.store.upgrades.columns import Encoding
from tlstream.store.upgrades.jobs import ledger_table, overlaid, upgrade_logs
from tlstream.store.upgrades.plain import read_plain


def _plain(store: Store, manifest: Manifest, name: str) -> Any:
    return read_plain(fetch_part(store, manifest, name))


def upgrade_part(store: Store, manifest: Manifest, name: str) -> Part:
    if name == "rejects":
        return fetch_part(store, manifest, name)
    old = _plain(store, manifest, name)
    if name == "model":
        return pack(transfer.model(old) if old.name in transfer.ESTIMATORS else estimators.converted(old))
    if name == "ledger":
        return table_part(ledger_table(old, manifest["status"]["labels"]["pending"], lost=0))
    if name == "schema":
        return pack(Encoding(old).schema)
    encoding = Encoding(_plain(store, manifest, "schema"))
    return pack({source: transfer.summary(summary, encoding) for source, summary in old.items()})


def upgrade_version(store: Store, manifest: Manifest) -> Manifest:
    encoding, model = Encoding(_plain(store, manifest, "schema")), _plain(store, manifest, "model")
    labelled = np.concatenate([np.empty(0, np.uint64), *model["engine_"]["ids"]["runs"]])
    read_ledger = partial(_plain, store, name="ledger")
    waiting, ledger = upgrade_logs(store, manifest, read_ledger, model["width_"], encoding.rows, labelled)
    parts = {name: upgrade_part(store, manifest, name) for name in manifest["parts"] if name != "ledger"}
    entries = {name: overlaid(store, part) for name, part in (parts | {"ledger": ledger}).items()}
    return {**manifest, "format": FORMAT, "parts": entries, "waiting": waiting}
