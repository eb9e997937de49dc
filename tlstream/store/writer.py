"""The one writer of a store: claiming it, committing versions and pruning old ones."""

import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from tlstream.errors import InputError, JobError
from tlstream.store.backends import STAGING
from tlstream.store.manifest import JobEntries, Manifest, PartEntry, SegmentEntry, VersionEntry
from tlstream.store.parts import Part
from tlstream.store.retention import waiting_files_to_keep, worth_keeping
from tlstream.store.store import FORMAT, DamagedError, Store, numbered

DATA_FILE = re.compile(rf"[0-9a-f]{{32}}-\d+\.arrow|{re.escape(STAGING)}\w+")


def check_writable(store: Store) -> None:
    """Refuse a folder that holds something else, so that a store never mixes with a user's own files."""
    others = {name for name in store.files.names() if not name.startswith(".")} - {"lost+found"}
    if others and "writers" not in others:
        raise InputError(f"{store.uri} is not empty and is not a store; name a new or empty folder")


class ClaimLostError(InputError):
    """Another writer claimed the same epoch a moment earlier."""


class Writer:
    """Making one claims the next epoch, which fences off every earlier writer.

    With `after`, the claim succeeds only if that epoch is still the newest. `beat` is its first heartbeat.
    """

    def __init__(self, store: Store, *, after: int | None = None, beat: dict[str, Any] | None = None) -> None:
        check_writable(store)
        self.store = store
        self.epoch = (store.epoch() if after is None else after) + 1
        beat = beat or {"state": "running"}
        try:
            self.beat(replace=False, **beat)
        except FileExistsError:
            raise ClaimLostError(f"another job is starting on {store.uri}; a store has one writer") from None
        with suppress(FileExistsError):
            self.beat(replace=False, **beat)
            raise InputError(f"the server of {store.uri} ignores conditional writes, which commits depend on")
        self.kept: list[VersionEntry] = []
        self.paths: dict[str, str] = {}
        """Where the latest version's files are, by digest."""
        self._contents: dict[int, _Contents] = {}
        versions = store.versions()
        # A damaged newest version is one reason to go back to an older one.
        for version in reversed(versions):
            with suppress(DamagedError, FileNotFoundError):
                self._follow(store.manifest(version))
                break
        self.version = max(versions, default=0)

    def beat(self, state: str, *, replace: bool = True, **news: Any) -> None:
        heartbeat = {"state": state, "heartbeat_at": time.time(), **news}
        self.store.files.write(numbered("writers", self.epoch), orjson.dumps(heartbeat), replace=replace)

    def check_fence(self) -> None:
        if self.store.epoch() != self.epoch:
            raise JobError(f"another job has taken over {self.store.uri}; this one stops, and no row is lost")

    def put(self, part: Part) -> PartEntry:
        """Write the files of `part` that the store lacks, and return its entry for a manifest."""
        for digest, data in part.files.items():
            if digest not in self.paths:
                assert data is not None
                # With the epoch in the name, a fenced writer that is still pruning cannot hit this file.
                path = f"data/{digest}-{self.epoch}.arrow"
                self.store.files.write(path, data)
                self.paths[digest] = path
        return {"root": part.root, "files": {digest: self.paths[digest] for digest in part.files}}

    def commit(self, parts: dict[str, Part], status: dict[str, Any], job: JobEntries | None = None) -> int:
        """Publish a version. It exists, whole, from the moment that its manifest does."""
        self.check_fence()
        entries = {name: self.put(part) for name, part in parts.items()}
        score = ((status["model"] or {}).get("score") or {}).get("value")
        while True:
            self.check_fence()
            self.version += 1
            head: Any = {"version": self.version, "epoch": self.epoch, "committed_at": time.time()}
            kept = [*self.kept, head | {"labelled": status["rows"]["labelled"], "score": score}]
            body = {"format": FORMAT, "status": status, "parts": entries, "kept": kept}
            manifest: Manifest = head | body | (job or {"job": None, "waiting": {}})
            data = orjson.dumps(manifest, option=orjson.OPT_SERIALIZE_NUMPY)
            # If the number is taken, that was the last act of a writer that this one has fenced off.
            with suppress(FileExistsError):
                self.store.files.write(numbered("versions", self.version), data, replace=False)
                break
        self._follow(manifest)
        self.check_fence()
        return self.version

    def _follow(self, manifest: Manifest) -> None:
        self.kept, self.paths = manifest["kept"], _paths(manifest)
        self._contents[manifest["version"]] = _Contents(set(self.paths.values()), manifest["waiting"])

    def prune(self, waiting_bytes: float = 0) -> None:
        """Delete the versions that are not worth keeping, then the files that no version needs.

        Older versions keep about `waiting_bytes` of each log that the latest no longer has.
        """
        files = self.store.files
        versions, data = set(self.store.versions()), files.names("data")
        self.check_fence()
        keep = worth_keeping(self.kept, time.time()) | {self.store.pinned()}
        doomed = {version: files.read(numbered("versions", version)) for version in versions - keep}
        for version in doomed:
            files.delete(numbered("versions", version))
        if (pinned := self.store.pinned()) in doomed:
            files.write(numbered("versions", pinned), doomed.pop(pinned))
        left = sorted(versions - set(doomed), reverse=True)
        self.kept = [entry for entry in self.kept if entry["version"] in left]
        self._contents = {version: self._contents.get(version) or self._read_contents(version) for version in left}
        by_priority = [*left[:2], *([pinned] if pinned in left else []), *left[2:]]
        needed = waiting_files_to_keep([self._contents[version].waiting for version in by_priority], waiting_bytes)
        needed.update(*(contents.parts for contents in self._contents.values()))
        for name in data:
            if f"data/{name}" not in needed and DATA_FILE.fullmatch(name):
                files.delete(f"data/{name}")

    def _read_contents(self, version: int) -> "_Contents":
        try:
            manifest = self.store.manifest(version)
        except DamagedError:
            return _Contents(set(), {})
        return _Contents(set(_paths(manifest).values()), manifest["waiting"])


class _Contents(NamedTuple):
    """The files that a version names."""

    parts: set[str]
    waiting: dict[str, list[SegmentEntry]]


def _paths(manifest: Manifest) -> dict[str, str]:
    return {digest: path for entry in manifest["parts"].values() for digest, path in entry["files"].items()}
