"""Request bodies to rows, within stated limits that are checked before the rows cost anything."""

import struct
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from starlette.exceptions import HTTPException
from starlette.requests import Request

from tlstream.errors import InputError
from tlstream.tables.frames import to_arrow

ARROW = "application/vnd.apache.arrow.stream"
ARROW_START = b"\xff\xff\xff\xff"


class Limits(NamedTuple):
    """What one request may hold."""

    rows: int = 10_000
    body_bytes: int = 16 * 2**20
    width: int = 1
    """How many numbers a row becomes. A short record can become thousands, so wide models take fewer rows."""

    def check_rows(self, rows: int) -> None:
        if rows > self.rows:
            raise HTTPException(413, f"the request has more than {self.rows:,} rows; split it, or raise --max-rows")
        if rows > (most := max(1, self.body_bytes // 4 // self.width)):
            raise HTTPException(
                413, f"a model this wide takes {most:,} rows; split the request, or raise --max-body-mb"
            )

    def check_bytes(self, size: int, what: str = "the body") -> None:
        if size > self.body_bytes:
            raise HTTPException(413, f"{what} is over {self.body_bytes:,} bytes; split it, or raise --max-body-mb")


async def read_body(request: Request, limits: Limits) -> bytes:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "the Content-Encoding header names a compression; send the body uncompressed")
    limits.check_bytes(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        limits.check_bytes(size)
        chunks.append(chunk)
    return b"".join(chunks)


def parse_json(text: bytes) -> Any:
    try:
        return orjson.loads(text.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 40) : error.pos + 10]
        hint = "; write a missing value as null" if "NaN" in near else ""
        raise InputError(f"the body is not JSON: {error}, near {near!r}{hint}") from None


def json_table(body: bytes, limits: Limits) -> pa.Table:
    """An array of records, or a single one.

    >>> json_table(b'[{"pH": 3.2}, {"pH": null}]', Limits()).to_pydict()
    {'pH': [3.2, None]}
    """
    parsed = parse_json(body)
    records = [parsed] if isinstance(parsed, dict) else parsed
    if not isinstance(records, list):
        raise InputError('the body must be an array of records, such as [{"column": 1.5}]')
    limits.check_rows(len(records))
    return to_arrow(records)


def arrow_table(body: bytes, limits: Limits) -> pa.Table:
    """An Arrow IPC stream, in which a few bytes can stand for gigabytes."""
    try:
        limits.check_rows(sum(map(_declared_rows, pa.ipc.MessageReader.open_stream(body))))
        table = pa.ipc.open_stream(body).read_all()
        table.validate(full=True)
        columns = zip(table.column_names, table.columns, strict=True)
        size = sum(_written_out(name, chunk) for name, column in columns for chunk in column.chunks)
    except (pa.ArrowException, OSError, struct.error, UnicodeDecodeError) as error:
        raise InputError(f"the body is not an Arrow IPC stream: {str(error).splitlines()[0]}") from None
    if twice := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise InputError(f"the stream has several columns named {twice[0]!r}; keep one")
    limits.check_bytes(size, "the stream, once its repeats are written out,")
    return table


def _declared_rows(message: pa.ipc.Message) -> int:
    """Read a batch's length from its header (Message.fbs), which pyarrow shows only after it has inflated the batch."""
    header = message.metadata.to_pybytes()

    def field(table: int, number: int) -> int | None:
        offsets = table - struct.unpack_from("<i", header, table)[0]
        if 4 + 2 * number >= struct.unpack_from("<H", header, offsets)[0]:
            return None
        offset = struct.unpack_from("<H", header, offsets + 4 + 2 * number)[0]
        return table + offset if offset else None

    def child(pointer: int | None) -> int:
        if pointer is None:
            raise struct.error("a message has no header")
        return pointer + struct.unpack_from("<I", header, pointer)[0]

    if message.type not in ("record batch", "dictionary"):
        return 0
    batch = child(field(child(0), 2))
    if message.type == "dictionary":
        batch = child(field(batch, 1))
    # Before format V5, compression was named elsewhere.
    if field(batch, 3) is not None or message.metadata_version != pa.ipc.MetadataVersion.V5:
        raise HTTPException(415, "the Arrow stream is compressed, or older than format V5; write it uncompressed")
    length = field(batch, 0)
    return struct.unpack_from("<Q", header, length)[0] if length and message.type == "record batch" else 0


def _written_out(name: str, array: pa.Array) -> int:
    """A byte for each value, or its text's length. Dictionaries, views and nulls hold far less than they stand for."""
    if isinstance(array, pa.ExtensionArray):
        return _written_out(name, array.storage)
    if isinstance(array, pa.StructArray):
        return len(array) + sum(_written_out(name, array.field(n)) for n in range(array.type.num_fields))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return len(array) + _written_out(name, array.values)
    coded = isinstance(array, pa.DictionaryArray)
    values = array.dictionary if coded else array
    if values.type.num_fields or isinstance(values, pa.DictionaryArray | pa.ExtensionArray):
        raise InputError(f"column {name!r} has the type {array.type}, which cannot be read; cast it or leave it out")
    if pa.types.is_string_view(values.type) or pa.types.is_binary_view(values.type):
        # Each view is four 32-bit words, of which the first is its length.
        words = np.frombuffer(values.buffers()[1], "<u4", 4 * len(values))
        lengths = pa.array(words[::4], mask=values.is_null().to_numpy(zero_copy_only=False))
    elif "string" in str(values.type) or "binary" in str(values.type):
        lengths = pc.binary_length(values)
    else:
        return len(array)
    return max(len(array), pc.sum(lengths.take(array.indices) if coded else lengths).as_py() or 0)
