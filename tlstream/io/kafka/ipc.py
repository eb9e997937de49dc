"""Read a message of Arrow IPC that anyone may have written: check its size before it is unpacked."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STREAM, FILE = b"\xff\xff\xff\xff", b"ARROW1"
MAX_BYTES = 64 << 20

_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_VIEWS = (pa.string_view(), pa.binary_view())


class BadBatchError(Exception):
    """The text is the reason for the rejects table, so it holds no value."""


def read_batch(message: bytes) -> pa.Table:
    """The rows of one IPC stream or file."""
    data, is_file = pa.py_buffer(message), message.startswith(FILE)
    try:
        size = 0
        for part in _file_parts(data) if is_file else pa.ipc.MessageReader.open_stream(data):
            _require_small(size := size + _unpacked_bytes(part))
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data)
        size, batches = 0, []
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate()
            # Rows of nulls, or of no columns, cost the sender nothing, but here each costs a few numbers.
            _require_small(size := size + max(32 * len(batch), sum(map(_plain_bytes, batch.columns))))
            batch.validate(full=True)
            batches.append(batch)
        if len(set(reader.schema.names)) < len(reader.schema):
            raise BadBatchError("an Arrow batch names a column twice")
        return pa.Table.from_batches(batches, reader.schema)
    except (pa.ArrowException, OSError, EOFError, ValueError, IndexError, TypeError, struct.error):
        raise BadBatchError("a corrupt Arrow batch") from None


def _require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise BadBatchError(f"an Arrow batch is too large: over {MAX_BYTES >> 20} MiB unpacked")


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


def _plain_bytes(array: pa.Array) -> int:
    """The size of `array` once dictionaries and views, which let one long text stand in every row, are spelled out."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return _plain_bytes(array.storage)
    if isinstance(array, pa.DictionaryArray) and not kind.value_type.num_fields:
        used = pc.sum(_lengths(array.dictionary).take(array.indices)).as_py() or 0
        return int(max(used + array.dictionary.get_total_buffer_size(), 8 * len(array)))
    if isinstance(array, pa.StructArray):
        return sum(map(_plain_bytes, array.flatten()))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _plain_bytes(array.values) + 8 * len(array)
    if kind.num_fields or isinstance(array, pa.DictionaryArray):
        raise BadBatchError("an Arrow batch has a union, run-end, list-view or nested dictionary column")
    size = pc.sum(_lengths(array)).as_py() or 0 if kind in _VIEWS else array.get_total_buffer_size()
    return int(max(size, 8 * len(array)))


def _lengths(array: pa.Array) -> pa.Array:
    _require_small(8 * len(array))
    if array.type in _TEXT:
        return pc.abs(pc.binary_length(array))
    if array.type in _VIEWS and len(array):
        return pa.array(np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array))[::4])
    return pa.repeat(array.get_total_buffer_size() // max(len(array), 1), len(array))
