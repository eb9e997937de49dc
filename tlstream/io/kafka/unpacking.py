"""A limit on what a compressed Kafka batch may unpack to.

kafka-python unpacks a batch whole and has no setting for this, so the class that it reads batches with is replaced.
The replacement differs only inside `limited`, which leaves a program's own consumers as they were.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import pyarrow as pa
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecordBatch

MOST_BATCH_BYTES = 128 << 20
"""Eight of the largest messages that are read. By default a producer's batches hold 1 MB at most."""
_CHUNK_BYTES = 1 << 20
# Snappy is left out: it shrinks nothing below a 22nd, so the broker's limit on a batch holds it.
_CODECS = {
    DefaultRecordBatch.CODEC_GZIP: "gzip",
    DefaultRecordBatch.CODEC_LZ4: "lz4",
    DefaultRecordBatch.CODEC_ZSTD: "zstd",
}
_is_limited = ContextVar("is_limited", default=False)


class OversizedBatchError(Exception):
    """`stop` is the offset after the batch."""

    def __init__(self, stop: int) -> None:
        self.stop = stop


class _Batch(DefaultRecordBatch):
    def __init__(self, buffer: Any) -> None:
        super().__init__(buffer)
        self.packed = memoryview(buffer)[self.HEADER_STRUCT.size :]

    def __iter__(self) -> Any:
        if _is_limited.get() and (codec := _CODECS.get(self.compression_type)):
            with pa.input_stream(self.packed, compression=codec) as stream:
                size = 0
                while chunk := stream.read_buffer(_CHUNK_BYTES):
                    if (size := size + len(chunk)) > MOST_BATCH_BYTES:
                        raise OversizedBatchError(self.next_offset)
        return super().__iter__()


memory_records.DefaultRecordBatch = _Batch


@contextmanager
def limited() -> Iterator[None]:
    """Within this, a poll raises OversizedBatchError at a batch that would unpack to more than MOST_BATCH_BYTES."""
    token = _is_limited.set(True)
    try:
        yield
    finally:
        _is_limited.reset(token)
