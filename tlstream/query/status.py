"""How a store's model and job are doing, from its manifests alone."""

import time
from contextlib import suppress
from typing import Any

from tlstream.errors import InputError
from tlstream.store.store import Manifest, Store

DEAD_AFTER_SECONDS = 15
"""A job beats once a second."""


def status(store: Store, version: int | None = None) -> dict[str, Any]:
    """JSON data on a version (by default, the one that answers queries) and on the job as it is now."""
    manifest: Manifest = store.read(dict, version)
    newest = manifest
    if manifest["version"] != store.latest():
        # A damaged newest version is one reason to pin an older one.
        with suppress(InputError):
            newest = store.read(dict, pin=False)
    kept = set(store.versions())
    about = {
        "version": manifest["version"],
        "committed_at": manifest["committed_at"],
        "pinned": store.pinned(),
        "inputs": [],
        "labels": None,
        "rejects": {},
        "left_out": {},
        "missing_jumps": [],
        "timeline": [],
        **manifest["status"],
        "job": None,
        "versions": [entry for entry in newest["kept"] if entry["version"] in kept],
    }
    beat = store.heartbeat()
    if beat and manifest["job"]:
        silent = beat["state"] in ("running", "waiting") and time.time() - beat["heartbeat_at"] > DEAD_AFTER_SECONDS
        state = "dead" if silent else beat["state"]
        about["job"] = {"state": state, "heartbeat_at": beat["heartbeat_at"], "message": beat.get("message")}
        for entry in about["inputs"]:
            entry["lag"] = beat.get("lag", {}).get(f"{entry['role']} {entry['name']}", entry["lag"])
    return about
