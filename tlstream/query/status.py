"""How a store's model and job are doing, from its manifests alone."""

import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from tlstream.errors import InputError
from tlstream.store.store import Manifest, Store
from tlstream.store.waiting.counts import JoinCounts
from tlstream.store.waiting.posts import Posts

DEAD_AFTER_SECONDS = 15
"""The silence, beyond two of its beats, after which a job is taken for dead."""


def status(store: Store, version: int | None = None, *, sites: bool = False) -> dict[str, Any]:
    """JSON data on a version (by default, the one that answers queries) and on the job as it is now.

    Before the first commit, the version is None. With `sites`, the model is loaded to list every one of them.
    """
    if version is None and not store.versions() and (job := _first_job(store)):
        return {"version": None, "pinned": None, "versions": [], "job": job}
    manifest: Manifest = store.read(lambda manifest: manifest, version)
    newest = manifest
    if manifest["version"] != store.latest():
        # A damaged newest version is one reason to pin an older one.
        with suppress(InputError):
            newest = store.read(lambda manifest: manifest, pin=False)
    kept = set(store.versions())
    about = {
        "version": manifest["version"],
        "committed_at": manifest["committed_at"],
        "pinned": store.pinned(),
        "inputs": [],
        "copies": [],
        "site": None,
        "incumbent": [],
        "labels": None,
        "rejects": {},
        "left_out": {},
        "missing_jumps": [],
        "timeline": [],
        **manifest["status"],
        "job": None,
        "versions": [entry for entry in newest["kept"] if entry["version"] in kept],
    }
    if about["labels"]:
        unlearned = Posts(store).last() - (newest["status"]["labels"] or {}).get("posted", 0)
        defaults = asdict(JoinCounts()) | {"unlabelled_as": None, "after": None}
        about["labels"] = defaults | about["labels"] | {"posted_waiting": max(unlearned, 0)}
    beat = store.heartbeat()
    if beat and manifest["job"]:
        about["job"] = job_state(beat)
        for entry in about["inputs"]:
            entry["lag"] = beat.get("lag", {}).get(f"{entry['role']} {entry['name']}", entry["lag"])
    if sites and (about["model"] or {}).get("sites"):
        # Only here, so that a plain status loads no numerical library.
        from tlstream.store.models import load

        about["sites"] = load(store, manifest["version"]).site_status()
    return about


def job_state(beat: dict[str, Any]) -> dict[str, Any]:
    """What a heartbeat means now."""
    silent = time.time() - beat["heartbeat_at"] > DEAD_AFTER_SECONDS + 2 * beat.get("period", 0)
    state = "dead" if silent and beat["state"] in ("starting", "running", "waiting") else beat["state"]
    return {"state": state, "heartbeat_at": beat["heartbeat_at"], "message": beat.get("message")}


def _first_job(store: Store) -> dict[str, Any] | None:
    beats = list(filter(None, (store.heartbeat(), store.starting())))
    if not beats:
        return None
    job = job_state(max(beats, key=lambda beat: beat["heartbeat_at"]))
    return job | {"state": "starting"} if job["state"] == "running" else job
