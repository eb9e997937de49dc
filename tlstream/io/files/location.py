"""Find the files that a path, folder, glob or s3:// address stands for."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.s3 import S3Bucket, S3File

_OUTAGE_SECONDS = 300.0
"""How long a reader waits for S3. A worker cannot be told to stop meanwhile, so not for ever."""
_REQUEST_BYTES = 1 << 20
"""The least that a stream asks of S3 at a time. A decompressor would ask for 64 KiB."""
_WILDCARD = re.compile(r"[*?\[]")
_ABOUT_DATA = re.compile(r"(?i)~\$|(readme|licen[cs]e)(?!.*\.([ct]sv|jsonl|ndjson|parquet|arrow|feather|libsvm)\b)")
_OTHER_FILES = re.compile(r"(?i)\.(md|rst|names|crc|log|toml|ya?ml|py|ipynb|pdf|png|jpe?g|tmp)$")


@dataclass(frozen=True)
class Location:
    """One file. It holds no connection."""

    uri: str
    label: str
    partitions: tuple[tuple[str, str | None], ...] = ()
    """The columns that folders named key=value give to every row."""
    compression: str | None = None

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("s3://")

    @property
    def suffix(self) -> str:
        """The extension that names the format."""
        path = PurePosixPath(self.uri.lower())
        return PurePosixPath(path.stem).suffix if path.suffix in (".gz", ".bz2", ".zst") else path.suffix

    def seekable(self) -> pa.NativeFile:
        """The bytes as they are stored."""
        if self.is_local:
            return pa.OSFile(self.uri)
        bucket = _bucket(self.uri)
        return pa.PythonFile(S3File(bucket, bucket.key), "r")

    def stream(self) -> pa.NativeFile:
        """The bytes, decompressed."""
        return pa.input_stream(self.seekable(), self.compression, None if self.is_local else _REQUEST_BYTES)

    def stamp(self) -> list[int]:
        """The size and the time of the last write."""
        try:
            if self.is_local:
                found = os.stat(self.uri)
                return [found.st_size, found.st_mtime_ns]
            bucket = _bucket(self.uri)
            entry = bucket.head(bucket.key)
            return [entry.size, entry.modified_ns]
        except FileNotFoundError:
            raise InputError(f"{self.uri} is gone; put it back") from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name the file in whatever goes wrong with it."""
        try:
            yield
        except UnicodeError as error:
            raise InputError(f"{self.label} is not in the encoding given ({error}); check --encoding") from None
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {self.label}: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


def _bucket(uri: str) -> S3Bucket:
    return S3Bucket(uri, _OUTAGE_SECONDS)


def locate(uri: str) -> list[Location]:
    """The files, sorted. In a folder, what is hidden or plainly not data is passed over."""
    uri = uri.removeprefix("file://")
    if "://" in uri and not uri.startswith("s3://"):
        raise InputError(f"cannot read files from {uri.partition('://')[0]}://; give a path or an s3:// address")
    try:
        root, paths = _in_bucket(uri) if uri.startswith("s3://") else _on_disk(uri)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot list {uri}: {_first_line(error)}") from None
    if root is None:
        return [Location(path, path.rpartition("/")[2]) for path in paths]
    found = []
    for path in sorted(set(paths)):
        *folders, name = parts = path.removeprefix(root).strip("/").split("/")
        if not any(part.startswith((".", "_")) and "=" not in part for part in parts) and _may_be_data(name, uri):
            pairs = [map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder]
            partitions = tuple((key, None if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs)
            named = [root.rpartition("/")[2]] if folders or not _WILDCARD.search(uri) else []
            found.append(Location(path, "/".join([*named, *parts]), partitions))
    if not found:
        raise InputError(f"there is no data file at {uri}")
    return found


def _may_be_data(name: str, uri: str) -> bool:
    """A glob that spells an ending out, as *.log does, means those files."""
    other = _OTHER_FILES.search(name)
    return not _ABOUT_DATA.match(name) and (not other or uri.endswith(other[0]))


def _fixed_part(pattern: str) -> str:
    return _WILDCARD.split(pattern)[0].rpartition("/")[0]


def _on_disk(uri: str) -> tuple[str | None, list[str]]:
    path = Path(os.path.abspath(os.path.expanduser(uri)))
    if path.is_file():
        return None, [str(path.parent.resolve() / path.name)]
    if path.is_dir():
        root, pattern = path.resolve(), "**"
    elif path.exists():
        raise InputError(f"{uri} is a pipe or a device, which cannot be read twice; save it as a file")
    elif _WILDCARD.search(uri):
        fixed = Path(os.path.abspath(_fixed_part(os.path.expanduser(uri)) or ("/" if uri[0] == "/" else ".")))
        root, pattern = fixed.resolve(), str(path.relative_to(fixed))
    else:
        raise InputError(f"there is no file or folder {uri}")
    matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]
    if "**" not in pattern:
        matches += [inner for match in matches if match.is_dir() for inner in match.rglob("*")]
    return str(root), [str(match) for match in matches if match.is_file()]


def _in_bucket(uri: str) -> tuple[str | None, list[str]]:
    bucket = _bucket(uri)
    path = f"{bucket.name}/{bucket.key}".rstrip("/")
    if bucket.key and not uri.endswith("/") and not _WILDCARD.search(path):
        with suppress(FileNotFoundError):
            bucket.head(bucket.key)
            return None, [uri]
    root = _fixed_part(path) if _WILDCARD.search(path) else path
    keys = bucket.keys(f"{root}/".partition("/")[2], recursive=True)
    listing = [f"{bucket.name}/{key}" for key in keys if not key.endswith("/")]
    steps = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.findall(r"\*\*/?|\[\w[\w-]*\]|.", path)
    pattern = "".join(steps.get(piece, piece if len(piece) > 2 else re.escape(piece)) for piece in pieces)
    wanted = re.compile(f"{pattern}(?:/.*)?")
    return f"s3://{root}", [f"s3://{found}" for found in listing if wanted.fullmatch(found)]
