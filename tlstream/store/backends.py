"""Where a store's files live: a folder or an S3 prefix. Both write a file whole or not at all."""

import errno
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from tlstream.errors import InputError
from tlstream.s3 import S3Bucket

STAGING = ".staging-"
IDLE_SECONDS = 20.0
"""The longest pause between two looks at a billed store."""

_NO_LINKS = {errno.EPERM, errno.ENOTSUP, errno.ENOSYS}


class Backend(Protocol):
    """Paths are relative, with at most one folder. Failures are OSErrors."""

    billed: bool
    """Whether each request costs money."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Without `replace`, raise FileExistsError if the file is there."""

    def names(self, folder: str = "") -> list[str]: ...

    def delete(self, path: str) -> None: ...

    def wait_out_outages(self, seconds: float, then_while: Callable[[], bool] = bool) -> None:
        """Retry a request that fails for a passing cause: for `seconds`, and after that while `then_while()`."""


def open_backend(uri: str) -> Backend:
    scheme, separator, _ = uri.partition("://")
    if not separator:
        return Folder(Path(uri).expanduser().absolute())
    if scheme != "s3":
        raise InputError(f"a store is a folder or s3://BUCKET/PREFIX, not {scheme}://")
    return Bucket(uri)


class Folder:
    """Files are owner-only, and on disk before a write returns, so that a power cut cannot tear a version."""

    billed = False

    def __init__(self, root: Path) -> None:
        if root.is_file():
            raise InputError(f"{root} is a file, and a store is a folder")
        self.root = root

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        final = self.root / path
        if not final.parent.is_dir():
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            final.parent.mkdir(0o700, exist_ok=True)
            _sync(self.root)
        handle, staged = tempfile.mkstemp(prefix=STAGING, dir=final.parent)
        try:
            with open(handle, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(handle)
            (os.replace if replace else self._link)(staged, final)
        finally:
            Path(staged).unlink(missing_ok=True)
        _sync(final.parent)

    def names(self, folder: str = "") -> list[str]:
        try:
            return os.listdir(self.root / folder)
        except FileNotFoundError:
            return []

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def wait_out_outages(self, seconds: float, then_while: Callable[[], bool] = bool) -> None:
        """A disk's failures do not pass."""

    def _link(self, staged: str, final: Path) -> None:
        try:
            os.link(staged, final)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            raise InputError(
                f"{self.root} is on a file system without hard links, which commits depend on. "
                "Put the store on another disk, or if this is a mounted bucket, give its s3:// address."
            ) from None


def _sync(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class Bucket:
    """An S3 prefix."""

    billed = True

    def __init__(self, uri: str) -> None:
        self.objects = S3Bucket(uri)
        self._prefix = f"{self.objects.key.strip('/')}/".lstrip("/")

    def read(self, path: str) -> bytes:
        return self.objects.get(self._prefix + path)

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        (self.objects.put if replace else self.objects.create)(self._prefix + path, data)

    def names(self, folder: str = "") -> list[str]:
        prefix = self._prefix + (folder and f"{folder}/")
        keys = self.objects.keys(prefix, recursive=False)
        return [key.removeprefix(prefix).rstrip("/") for key in keys if key != prefix]

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.objects.delete(self._prefix + path)

    def wait_out_outages(self, seconds: float, then_while: Callable[[], bool] = bool) -> None:
        self.objects.patience, self.objects.waits_on = seconds, then_while


class Pace:
    """When to look at a store again: every `seconds`, but where each look is billed, ever less often while idle."""

    def __init__(self, files: Backend, seconds: float) -> None:
        self._shortest, self._longest = seconds, max(seconds, IDLE_SECONDS * files.billed)
        self.seconds = seconds
        self._next = 0.0

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def looked(self, news: bool) -> None:
        self.seconds = self._shortest if news else min(2 * self.seconds, self._longest)
        self._next = time.monotonic() + self.seconds
