"""The one writer of a store: claiming it, committing versions and pruning old ones."""

import re
import time
from contextlib import suppress
from typing import Any

import orjson

from tlstream.errors import InputError, JobError
from tlstream.store.backends import STAGING
from tlstream.store.parts import Part
from tlstream.store.retention import worth_keeping
from tlstream.store.store import FORMAT, Manifest, Store, numbered

DATA_FILE = re.compile(rf"[0-9a-f]{{32}}-\d+\.arrow|{re.escape(STAGING)}\w+")


def check_writable(store: Store) -> None:
    """Refuse a folder that holds something else, so that a store never mixes with a user's own files."""
    others = {name for name in store.files.names() if not name.startswith(".")} - {"lost+found"}
    if others and "writers" not in others:
        raise InputError(f"{store.uri} is not empty and is not a store; name a new or empty folder")


class Writer:
    """Making one claims the next epoch, which fences off every earlier writer."""

    def __init__(self, store: Store) -> None:
        check_writable(store)
        self.store = store
        self.epoch = store.epoch() + 1
        try:
            self.beat("running", replace=False)
        except FileExistsError:
            raise InputError(f"another job is starting on {store.uri}; a store has one writer") from None
        with suppress(FileExistsError):
            self.beat("running", replace=False)
            raise InputError(f"the server of {store.uri} ignores conditional writes, which commits depend on")
        self.version = 0
        self.kept: list[dict[str, Any]] = []
        self.paths: dict[str, str] = {}
        """Where the latest version's files are, by digest."""
        self._files_of: dict[int, set[str]] = {}
        self._waiting: list[set[str]] = []
        if store.versions():
            self._follow(store.read(dict, pin=False))

    def beat(self, state: str, *, replace: bool = True, **news: Any) -> None:
        heartbeat = {"state": state, "heartbeat_at": time.time(), **news}
        self.store.files.write(numbered("writers", self.epoch), orjson.dumps(heartbeat), replace=replace)

    def check_fence(self) -> None:
        if self.store.epoch() != self.epoch:
            raise JobError(f"another job has taken over {self.store.uri}; this one stops, and no row is lost")

    def put(self, part: Part) -> dict[str, Any]:
        """Write the files of `part` that the store lacks, and return its entry for a manifest."""
        for digest, data in part.files.items():
            if digest not in self.paths:
                assert data is not None
                # With the epoch in the name, a fenced writer that is still pruning cannot hit this file.
                path = f"data/{digest}-{self.epoch}.arrow"
                self.store.files.write(path, data)
                self.paths[digest] = path
        return {"root": part.root, "files": {digest: self.paths[digest] for digest in part.files}}

    def commit(self, parts: dict[str, Part], status: dict[str, Any], job: Any = None, waiting: Any = None) -> int:
        """Publish a version. It exists, whole, from the moment that its manifest does."""
        self.check_fence()
        entries = {name: self.put(part) for name, part in parts.items()}
        score = ((status["model"] or {}).get("score") or {}).get("value")
        while True:
            self.check_fence()
            self.version += 1
            head = {"version": self.version, "epoch": self.epoch, "committed_at": time.time()}
            kept = [*self.kept, {**head, "labelled": status["rows"]["labelled"], "score": score}]
            body = {"job": job, "status": status, "parts": entries, "waiting": waiting or {}, "kept": kept}
            manifest = {"format": FORMAT, **head, **body}
            data = orjson.dumps(manifest, option=orjson.OPT_SERIALIZE_NUMPY)
            # If the number is taken, that was the last act of a writer that this one has fenced off.
            with suppress(FileExistsError):
                self.store.files.write(numbered("versions", self.version), data, replace=False)
                break
        self._follow(manifest)
        self.check_fence()
        return self.version

    def _follow(self, manifest: Manifest) -> None:
        self.version, self.kept = manifest["version"], manifest["kept"]
        self.paths = _paths(manifest)
        self._files_of[self.version] = set(self.paths.values())
        # Waiting rows are large, so only the latest version holds them, and its forerunner for readers under way.
        self._waiting = [*self._waiting[-1:], {piece["file"] for log in manifest["waiting"].values() for piece in log}]

    def prune(self) -> None:
        """Delete the versions that are not worth keeping, then the files that no version needs."""
        files = self.store.files
        versions, data = set(self.store.versions()), files.names("data")
        self.check_fence()
        keep = worth_keeping(self.kept, time.time()) | {self.store.pinned()}
        doomed = {version: files.read(numbered("versions", version)) for version in versions - keep}
        for version in doomed:
            files.delete(numbered("versions", version))
        if (pinned := self.store.pinned()) in doomed:
            files.write(numbered("versions", pinned), doomed.pop(pinned))
        left = versions - set(doomed)
        self.kept = [entry for entry in self.kept if entry["version"] in left]
        self._files_of = {
            version: self._files_of.get(version) or set(_paths(self.store.manifest(version)).values())
            for version in left
        }
        needed = set().union(*self._files_of.values(), *self._waiting)
        for name in data:
            if f"data/{name}" not in needed and DATA_FILE.fullmatch(name):
                files.delete(f"data/{name}")


def _paths(manifest: Manifest) -> dict[str, str]:
    return {digest: path for entry in manifest["parts"].values() for digest, path in entry["files"].items()}
