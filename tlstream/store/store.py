"""Reading a store: its versions, manifests, pin and heartbeat. The format is in docs/snapshots.md."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from xxhash import xxh3_128_hexdigest

from tlstream.errors import InputError
from tlstream.store.backends import Folder, open_backend
from tlstream.store.manifest import Manifest

FORMAT = 3
PIN = "pin.json"
STARTING = ".starting.json"
"""The heartbeat of a store's first job, while it is still checking its inputs."""

Result = TypeVar("Result")


def numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:010d}.json"


class DamagedError(InputError):
    """A file of the store is not as it was written."""


class Store:
    """A folder or S3 prefix of snapshots. Making one touches nothing."""

    def __init__(self, uri: "str | os.PathLike[str]") -> None:
        self.uri = os.fspath(uri)
        self.files = open_backend(self.uri)
        self.overlay: dict[str, bytes] = {}
        """Files that exist only here, made by upgrading an older format. A commit copies those that it needs."""

    def versions(self) -> list[int]:
        return self.numbers("versions")

    def epoch(self) -> int:
        """The number of the newest writer, or 0."""
        return max(self.numbers("writers"), default=0)

    def numbers(self, folder: str) -> list[int]:
        stems = (name.removesuffix(".json") for name in self.files.names(folder))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def latest(self) -> int:
        if versions := self.versions():
            return versions[-1]
        if self.heartbeat() or self.starting():
            raise InputError(f"{self.uri} has no snapshot yet: its job has not committed one")
        raise InputError(f"there is no store at {self.uri}; make one with 'tlstream run' or 'tlstream demo'")

    def current(self) -> int:
        """The version that readers get by default: the pinned one, else the latest."""
        return self.pinned() or self.latest()

    def manifest(self, version: int) -> Manifest:
        """A manifest in the format that it was written in."""
        manifest: Manifest = self._json(numbered("versions", version))
        if isinstance(manifest, dict) and manifest.get("format", 0) > FORMAT:
            raise InputError(
                f"{self.uri} has format {manifest['format']} and this tlstream reads up to {FORMAT}; upgrade it"
            )
        if not isinstance(manifest, dict) or not manifest.keys() >= Manifest.__required_keys__:
            raise DamagedError(f"version {version} of {self.uri} is damaged: its manifest is not whole")
        return manifest

    def fetch(self, path: str, *, mapped: bool = False) -> Any:
        """A data file's bytes, checked against the digest in its name. If `mapped`, they may stay on disk."""
        if path in self.overlay:
            return self.overlay[path]
        if mapped and isinstance(self.files, Folder):
            # Only here, so that reading manifests loads no numerical library.
            from pyarrow import memory_map

            data = memory_map(str(self.files.root / path)).read_buffer()
        else:
            data = self.files.read(path)
        if xxh3_128_hexdigest(data) != path.rpartition("/")[2].partition("-")[0]:
            raise DamagedError(f"{self.uri} is damaged: {path} has been altered")
        return data

    def read(self, reading: Callable[[Manifest], Result], version: int | None = None, *, pin: bool = True) -> Result:
        """Apply `reading` to a version's manifest. If the default version is pruned meanwhile, try the next."""
        default = self.current if pin else self.latest
        while True:
            wanted = default() if version is None else version
            try:
                return reading(self.manifest(wanted))
            except FileNotFoundError as error:
                if version is None and default() != wanted:
                    continue
                if wanted in self.versions():
                    raise DamagedError(f"version {wanted} of {self.uri} is damaged: a file is missing") from error
                raise InputError(
                    f"{self.uri} has no version {wanted}; the latest is {self.latest()}, "
                    "and 'tlstream status' lists those that are kept"
                ) from None

    def pinned(self) -> int | None:
        try:
            return int(self._json(PIN)["version"])
        except FileNotFoundError:
            return None

    def pin(self, version: int | None) -> None:
        """Hold every reader's default at `version`, or with None let it follow the latest again."""
        self.read(len, version, pin=False)
        before = self.pinned()
        self._write_pin(version)
        try:
            # Pruning looks at the pin after it deletes, so a version that is still here now will stay.
            self.read(len, version)
        except InputError:
            self._write_pin(before)
            raise

    def _write_pin(self, version: int | None) -> None:
        if version is None:
            self.files.delete(PIN)
        else:
            self.files.write(PIN, orjson.dumps({"version": version}))

    def heartbeat(self) -> dict[str, Any] | None:
        """What the newest writer last said of itself."""
        epoch = self.epoch()
        return self._json(numbered("writers", epoch)) if epoch else None

    def starting(self) -> dict[str, Any] | None:
        """What a first job that has not yet claimed the store last said of itself."""
        try:
            return dict(self._json(STARTING))
        except FileNotFoundError:
            return None

    def _json(self, path: str) -> Any:
        try:
            return orjson.loads(self.files.read(path))
        except orjson.JSONDecodeError as error:
            raise DamagedError(f"{path} in {self.uri} is damaged: {error}") from error
