"""Open the files at a path as inputs. The content tells the format, whatever the name ends in."""

import re
from dataclasses import replace
from itertools import islice

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.files.base import FileInput
from tlstream.io.files.location import Location, locate
from tlstream.io.files.options import ReadOptions
from tlstream.tables.limits import MAX_RECORD_BYTES

__all__ = ["FileInput", "ReadOptions", "open_files"]

_READ = "Parquet, Arrow, CSV, TSV, Excel, JSON or LIBSVM"
_WORKBOOK_CONTENT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f": "zstd"}
_OTHER_SUFFIXES = {
    "ARFF": ".arff",
    "a NumPy file": ".npy .npz",
    "a pickle": ".pkl .pickle .joblib",
    "HDF5": ".h5 .hdf5",
    "a MATLAB file": ".mat",
    "an R data file": ".rds .rda .rdata",
    "a SAS, SPSS or Stata file": ".sas7bdat .sav .dta",
    "ORC": ".orc",
    "Avro": ".avro",
    "a database": ".db .sqlite .sqlite3 .duckdb",
    "an archive": ".zip .tar .tgz .7z .rar .xz",
}
_OTHER_CONTENT = {
    "ARFF": rb"(?i)(?:%[^\n]*\n|\s)*+@relation\b",
    "XML or HTML": rb"(?i)\s*<(?:\?xml|!doctype|html)",
    "one JSON object, not a record on each line or an array of records": rb"\s*\{[ \t]*\r?\n",
    "a JSON array of arrays, not of records": rb"\s*\[\s*\[",
    "a Git LFS pointer, not the data": rb"version https://git-lfs",
}
_SNIFFED_LINES, _CHECKED_LINES = 20, 2000
"""The first lines that tell the format; and the encoding, which shows only where there is an accent."""

_LIBSVM_LINE = re.compile(rb"(?:[^\s:]+\s+)?(?:qid:\S+\s+)?\d+:[-+.\d][-+.\deE]*(?:\s+\d+:[-+.\deE]+)*\s*(?:#.*)?")


def open_files(uri: str, options: ReadOptions | None = None) -> list[FileInput]:
    """The files that `uri` stands for, in order of name: a file, a folder, a glob, or any of these under s3://.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "wine.csv").write_text("pH;good\\n3,2;yes\\n")
    ...     (file,) = open_files(folder)
    ...     file.sample(10).to_pydict()
    {'pH': ['3.2'], 'good': ['yes']}
    """
    locations = locate(str(uri))
    files: list[FileInput] = []
    for location in locations:
        with location.reading():
            if file := _open(location, options or ReadOptions(), len(files)):
                files.append(file)
    if not files:
        raise InputError(f"{uri} is empty")
    return files


def _refusal(location: Location, kind: str) -> InputError:
    return InputError(f"{location.label} is {kind}, which tlstream does not read; save it as {_READ}")


def _open(location: Location, options: ReadOptions, turn: int) -> FileInput | None:
    """None for an empty file. Each format's module loads on first use, since text needs the compiler."""
    for kind, suffixes in _OTHER_SUFFIXES.items():
        if location.suffix in suffixes.split():
            raise _refusal(location, kind)
    with location.seekable() as file:
        location = replace(location, compression=_COMPRESSIONS.get(file.read(3)))
    with location.stream() as stream:
        magic = stream.read(6)
    if not magic:
        return None
    if magic.startswith(b"PAR1") or location.suffix == ".parquet":
        from tlstream.io.files.columnar import ParquetFile

        return ParquetFile(location, options, turn)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")) or location.suffix in (".arrow", ".feather"):
        from tlstream.io.files.columnar import ArrowFile

        return ArrowFile(location, options, turn)
    if magic.startswith(_WORKBOOK_CONTENT):
        from tlstream.io.files.converted import WorkbookFile

        return WorkbookFile(location, options, turn)
    if magic.startswith((b"\xff\xfe", b"\xfe\xff")) and options.encoding == "utf-8":
        raise InputError(f"{location.label} is UTF-16 text; give --encoding utf-16")
    return _open_text(location, options, turn)


def _open_text(location: Location, options: ReadOptions, turn: int) -> FileInput | None:
    from tlstream.io.files import converted, jsonl, libsvm, lines, text
    from tlstream.io.files.delimited.file import DelimitedFile

    head, whole = b"", True
    for chunk in text.chunks(location, options.encoding):
        head += chunk
        if len(chunk) == lines.CHUNK_BYTES and (head.count(b"\n", 0, 2**25) > 4 or len(head) > MAX_RECORD_BYTES):
            whole = False
            break
    head = head.removeprefix(lines.BOM)
    for kind, pattern in _OTHER_CONTENT.items():
        if re.match(pattern, head):
            raise _refusal(location, kind)
    if head.count(b"\0", 0, 1024) > min(len(head), 1024) / 20:
        raise _refusal(location, "not text, or UTF-16 without a mark (see --encoding)")
    found = (line.strip() for line in head[: 2**20].splitlines())
    top = list(islice((line for line in found if line and not line.startswith(b"#")), _SNIFFED_LINES))
    if not head.strip():
        return None
    # In JSON Lines, an array that is only the first of the lines is a bad row.
    first_of_lines = location.suffix in (".jsonl", ".ndjson") and len(top) > 1 and top[0].endswith(b"]")
    if re.match(rb"\s*\[\s*[{\]]", head) and not first_of_lines:
        return converted.JsonArrayFile(location, options, turn)
    if len(head) > MAX_RECORD_BYTES and not re.search(rb"[\r\n]", head[:MAX_RECORD_BYTES]):
        raise InputError(f"{location.label} has a first line of more than {MAX_RECORD_BYTES >> 20} MiB, the limit")
    if location.suffix in (".jsonl", ".ndjson") or (top and top[0].startswith(b"{")):
        return jsonl.JsonLinesFile(location, options, turn, max(top, key=len, default=b""))
    pairs = sum(bool(_LIBSVM_LINE.fullmatch(line)) for line in top)
    words = sum(len(line.split()) > 1 for line in top)
    if location.suffix in (".libsvm", ".svm", ".svmlight") or (pairs * 2 > words > 0 and location.suffix != ".csv"):
        return libsvm.LibsvmFile(location, options, turn, max(top, key=len, default=b""))
    # One damaged line is a bad row. More, or the first, show a file in another encoding.
    if len(wrong := text.not_utf8(pa.array(head.splitlines()[:_CHECKED_LINES], pa.binary()))) > 1 or wrong == [0]:
        raise InputError(f"{location.label}, line {wrong[0] + 1}, is not UTF-8 text; give --encoding, such as cp1252")
    return DelimitedFile(location, options, turn, head if whole else head[: lines.HEAD_BYTES], whole)
