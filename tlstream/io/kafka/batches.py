"""Unpack Kafka's record batches into messages. What cannot be read costs only itself, and comes with the reason."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from kafka.codec import snappy_decode
from kafka.record.default_records import DefaultRecordBase as Format
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatch
from numba import njit, types

from tlstream.io.blocks import Span
from tlstream.kernels.compiled import compiled, reads

RUN_BYTES, RUN_MESSAGES = 8 << 20, 10_000
MAX_BYTES = 128 << 20
TOMBSTONE = "a tombstone"

_CODECS = {Format.CODEC_GZIP: "gzip", Format.CODEC_LZ4: "lz4", Format.CODEC_ZSTD: "zstd"}
_MAGIC_AT = 16
_NULL, _UNREADABLE = -1, -2

Value = bytes | str
"""A message's value, or the reason why there is none."""


class Message(NamedTuple):
    offset: int
    sent: int
    value: Value


class Run(NamedTuple):
    """Every message of a partition within `span`."""

    span: Span
    offsets: np.ndarray
    sent: np.ndarray
    values: list[Value]


class Batch(NamedTuple):
    start: int
    stop: int
    messages: int
    data: memoryview
    intact: bool
    """Whether its checksum holds."""


class Header(NamedTuple):
    offset: int
    length: int
    leader_epoch: int
    magic: int
    checksum: int
    attributes: int
    last: int
    """The last offset, counted from the first."""
    first_sent: int
    last_sent: int
    producer: int
    producer_epoch: int
    sequence: int
    messages: int

    @classmethod
    def of(cls, data: memoryview) -> "Header":
        return cls._make(Format.HEADER_STRUCT.unpack_from(data))


class _Opened(NamedTuple):
    records: bytes | memoryview
    layout: tuple[int, int, int, int, bool]
    """The batch's start, stop and messages; the time that its own times count from, and whether they do count."""
    fault: str
    """The reason for those of its messages that cannot be found in `records`."""


def is_legacy(data: memoryview) -> bool:
    """Whether a batch is in a format from before Kafka 0.11."""
    return data[_MAGIC_AT] < 2


def unpack(batches: Iterable[Batch], span: Span) -> Iterator[Run]:
    """Runs that cover `span` in order. Batches are decompressed only as the runs are asked for."""
    opened: list[_Opened] = []
    start, size, count = span[0], 0, 0
    for batch in batches:
        if batch.start >= span[1]:
            break
        if (size >= RUN_BYTES or count >= RUN_MESSAGES) and batch.start > start:
            yield _run(opened, (start, batch.start))
            start, opened, size, count = batch.start, [], 0, 0
        opened.append(_open(batch))
        size, count = size + len(opened[-1].records), count + batch.messages
    if opened or start < span[1]:
        yield _run(opened, (start, span[1]))


def _open(batch: Batch) -> _Opened:
    fault = "its Kafka batch fails its checksum"
    if batch.intact:
        try:
            batch = _upgraded(batch) if is_legacy(batch.data) else batch
            header = Header.of(batch.data)
            records = _decompressed(batch.data[Format.HEADER_STRUCT.size :], header.attributes & Format.CODEC_MASK)
        except Exception:  # Each codec has errors of its own.
            fault = "its Kafka batch cannot be decompressed"
        else:
            by_broker = header.attributes & Format.TIMESTAMP_TYPE_MASK
            clock = (header.last_sent, False) if by_broker else (header.first_sent, True)
            too_large = f"its Kafka batch is too large: over {MAX_BYTES >> 20} MiB unpacked"
            fault = too_large if len(records) >= MAX_BYTES else "a malformed Kafka record"
            return _Opened(records, (batch.start, batch.stop, batch.messages, *clock), fault)
    return _Opened(b"", (batch.start, batch.stop, batch.messages, 0, False), fault)


def _upgraded(batch: Batch) -> Batch:
    old = list(LegacyRecordBatch(batch.data, batch.data[_MAGIC_AT]))
    builder = DefaultRecordBatchBuilder(2, Format.CODEC_NONE, False, -1, -1, -1, batch_size=2**31)
    for record in old:
        builder.append(record.offset - old[0].offset, record.timestamp or 0, None, record.value, [])
    return Batch(old[0].offset, batch.stop, len(old), memoryview(builder.build()), True)


def _decompressed(data: memoryview, codec: int) -> bytes | memoryview:
    """Stops at `MAX_BYTES`. Snappy needs no limit, since it packs no tighter than about 20 to 1."""
    if codec == Format.CODEC_NONE:
        return data
    if codec == Format.CODEC_SNAPPY:
        return bytes(snappy_decode(bytes(data)))
    whole = bytearray()
    with pa.CompressedInputStream(pa.BufferReader(data), _CODECS[codec]) as stream:
        while len(whole) < MAX_BYTES and (piece := stream.read(1 << 16)):
            whole += piece
    return memoryview(whole)


def _run(opened: list[_Opened], span: Span) -> Run:
    data = b"".join([each.records for each in opened])
    layouts = np.array([(*each.layout, len(each.records)) for each in opened], np.int64).reshape(-1, 6)
    found = _scan(np.frombuffer(data, np.uint8), layouts)
    offsets, sent, starts, stops, owners = found[:, (span[0] <= found[0]) & (found[0] < span[1])]
    values: list[Value] = [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    for index in np.flatnonzero(starts < 0).tolist():
        values[index] = TOMBSTONE if starts[index] == _NULL else opened[owners[index]].fault
    return Run(span, offsets, sent, values)


@njit(inline="always")
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past `end` if the number does not fit."""
    number = shift = 0
    while at < end and shift < 64:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return (number >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(number & 1), at
    return 0, end + 1


@compiled(reads(types.uint8), reads(types.int64, 2))
def _scan(data: np.ndarray, layouts: np.ndarray) -> np.ndarray:
    """For each message: its offset, its time, where its value starts and stops, and its batch.

    A record is its length, a spare byte, a time, an offset, a key, a value and headers, which are never looked at.
    """
    found = np.empty((5, np.maximum(layouts[:, 2], 0).sum()), np.int64)
    index = batch_end = 0
    for batch in range(len(layouts)):
        first, stop, messages, epoch, timed, size = layouts[batch]
        record, batch_end, offset = batch_end, batch_end + size, first - 1
        for left in range(messages, 0, -1):
            length, at = _varint(data, record, batch_end)
            framed = 0 < length <= batch_end - at
            end = at + length if framed else at
            record = end if framed else batch_end
            delay, at = _varint(data, at + 1, end)
            step, at = _varint(data, at, end)
            key, at = _varint(data, at, end)
            value, at = _varint(data, at + min(max(key, 0), size), end)
            offset = first + step if offset < first + step <= stop - left else offset + 1
            start = _UNREADABLE if max(value, 0) > end - at else _NULL if value < 0 else at
            found[0, index], found[1, index], found[4, index] = offset, epoch + timed * delay, batch
            found[2, index], found[3, index] = start, start + value if start >= 0 else start
            index += 1
    return found
