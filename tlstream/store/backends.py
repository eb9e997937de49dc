"""Where a store's files live: a folder or an S3 prefix. Both write a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from tlstream.errors import InputError

STAGING = ".staging-"


class Backend(Protocol):
    """Paths are relative, with at most one folder. Failures are OSErrors."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Without `replace`, raise FileExistsError if the file is there."""

    def names(self, folder: str = "") -> list[str]: ...

    def delete(self, path: str) -> None: ...


def open_backend(uri: str) -> Backend:
    scheme, separator, _ = uri.partition("://")
    if not separator:
        return Folder(Path(uri).expanduser().absolute())
    if scheme != "s3":
        raise InputError(f"a store is a folder or s3://BUCKET/PREFIX, not {scheme}://")
    return Bucket(uri)


class Folder:
    """Files are owner-only, and on disk before a write returns, so that a power cut cannot tear a version."""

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
            (os.replace if replace else os.link)(staged, final)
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


def _sync(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class Bucket:
    """An S3 prefix. The endpoint, region and credentials come from the AWS_* environment variables."""

    def __init__(self, uri: str) -> None:
        from datetime import timedelta

        from obstore.store import S3Store

        self.uri = uri
        endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
        with self._translated():
            self.objects: Any = S3Store.from_url(
                uri,
                client_options={"allow_http": endpoint.startswith("http://")},
                retry_config={"max_retries": 6, "retry_timeout": timedelta(seconds=30)},
            )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore import exceptions

        try:
            yield
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError) as error:
            raise FileExistsError(self.uri) from error
        except exceptions.BaseError as error:
            raise OSError(f"{self.uri}: {str(error).splitlines()[0]}") from error

    def read(self, path: str) -> bytes:
        with self._translated():
            return bytes(self.objects.get(path).bytes())

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        with self._translated():
            self.objects.put(path, data, mode="overwrite" if replace else "create", use_multipart=False)

    def names(self, folder: str = "") -> list[str]:
        with self._translated():
            listing = self.objects.list_with_delimiter(folder or None)
        paths = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self._translated():
            self.objects.delete(path)
