"""Read Arrow IPC that anyone may have written, from Kafka or over HTTP: check its size before it is unpacked."""

import struct
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError

STREAM, FILE = b"\xff\xff\xff\xff", b"ARROW1"

_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_VIEWS = (pa.string_view(), pa.binary_view())


class BadBatchError(InputError):
    """The text may be a reason in the rejects table, so it holds no value."""


class TooLargeError(BadBatchError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"an Arrow batch is too large: over {limit / 2**20:.3g} MiB unpacked")


def read_arrow(message: bytes, limit: int, value_bytes: int) -> pa.Table:
    """The rows of an IPC stream or file, unless they come to over `limit` bytes once their repeats are written out.

    A null or a bit costs the sender next to nothing, so each value counts for at least `value_bytes`.
    """
    data, is_file = pa.py_buffer(message), message.startswith(FILE)
    try:
        parts = _file_parts(data) if is_file else pa.ipc.MessageReader.open_stream(data)
        if any(size > limit for size in accumulate(map(_unpacked_bytes, parts))):
            raise TooLargeError(limit)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data)
        size, batches = 0, []
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate()
            columns = zip(batch.schema.names, batch.columns, strict=True)
            # However few columns it has, a row costs a few numbers here.
            size += max(4 * value_bytes * len(batch), sum(_plain_bytes(*each, limit, value_bytes) for each in columns))
            if size > limit:
                raise TooLargeError(limit)
            batch.validate(full=True)
            batches.append(batch)
        if twice := [name for name, count in Counter(reader.schema.names).items() if count > 1]:
            raise BadBatchError(f"an Arrow batch has several columns named {twice[0][:60]!r}")
        return pa.Table.from_batches(batches, reader.schema)
    except BadBatchError:
        raise
    except (pa.ArrowException, OSError, EOFError, ValueError, IndexError, TypeError, struct.error):
        raise BadBatchError("a corrupt Arrow batch, or not an Arrow IPC stream") from None


class _Flat:
    """Just enough FlatBuffers to find sizes in Arrow's metadata, which pyarrow does not show."""

    def __init__(self, data: pa.Buffer) -> None:
        self.data = memoryview(data)
        self.root = self.number("<I", 0)

    def number(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.data, at)[0])

    def field(self, table: int, index: int) -> int:
        """Where a table's field points, or 0 if it is absent."""
        slots, slot = table - self.number("<i", table), 4 + 2 * index
        offset = self.number("<H", slots + slot) if slot < self.number("<H", slots) else 0
        return table + offset + self.number("<I", table + offset) if offset else 0

    def structs(self, table: int, index: int, code: str) -> Iterator[Any]:
        at = self.field(table, index)
        size = self.number("<I", at) * struct.calcsize(code) if at else 0
        return struct.iter_unpack(code, self.data[at + 4 : at + 4 + size])


def _file_parts(data: pa.Buffer) -> Iterator[pa.ipc.Message]:
    end = len(data) - 10
    footer = _Flat(data[end - struct.unpack_from("<I", data, end)[0] : end])
    for index in (2, 3):  # Footer.dictionaries and Footer.recordBatches
        for start, _, _ in footer.structs(footer.root, index, "<qqq"):
            yield pa.ipc.read_message(data[start:])


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    """pyarrow allocates whatever a compressed buffer claims to hold."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    flat = _Flat(message.metadata)
    batch = flat.field(flat.root, 2)  # Message.header
    batch = flat.field(batch, 1) if message.type == "dictionary" else batch  # DictionaryBatch.data
    buffers = [(start, size) for start, size in flat.structs(batch, 2, "<qq") if size > 0]  # RecordBatch.buffers
    if flat.field(batch, 3):  # RecordBatch.compression
        return sum(max(struct.unpack_from("<q", message.body, start)[0], size) for start, size in buffers)
    if message.metadata_version < pa.ipc.MetadataVersion.V5 and flat.field(flat.root, 4):  # Message.custom_metadata
        raise BadBatchError("an Arrow batch is compressed as before Arrow 1.0")
    return sum(size for _, size in buffers)


def _plain_bytes(name: str, array: pa.Array, limit: int, value_bytes: int) -> int:
    """The size of `array` once dictionaries and views, which let one long text stand in every row, are spelled out."""
    kind, least = array.type, value_bytes * len(array)
    if least > limit:
        return least
    if isinstance(array, pa.ExtensionArray):
        return _plain_bytes(name, array.storage, limit, value_bytes)
    if isinstance(array, pa.DictionaryArray) and not kind.value_type.num_fields:
        entries = _plain_bytes(name, array.dictionary, limit, value_bytes)
        if entries > limit:
            return entries
        return max(pc.sum(_lengths(array.dictionary).take(array.indices)).as_py() or 0, entries, least)
    if isinstance(array, pa.StructArray):
        return max(sum(_plain_bytes(name, field, limit, value_bytes) for field in array.flatten()), least)
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _plain_bytes(name, array.values, limit, value_bytes) + least
    if kind.num_fields or isinstance(array, pa.DictionaryArray):
        raise BadBatchError(f"the Arrow column {name[:60]!r} has the type {str(kind)[:60]}; cast it or leave it out")
    return max(pc.sum(_lengths(array)).as_py() or 0 if kind in _VIEWS else array.get_total_buffer_size(), least)


def _lengths(array: pa.Array) -> pa.Array:
    if array.type in _TEXT:
        return pc.abs(pc.binary_length(array))
    if array.type in _VIEWS and len(array):
        return pa.array(np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array))[::4])
    return pa.repeat(array.get_total_buffer_size() // max(len(array), 1), len(array))
