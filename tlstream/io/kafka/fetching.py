"""A consumer whose polls return whole record batches, still packed.

kafka-python would make several objects for each message, and stop for good at a batch that it cannot parse. It still
finds the leaders, fetches and keeps the positions; only its last step is replaced.
"""

import struct
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecordBase as Format
from kafka.record.util import calc_crc32, calc_crc32c

from tlstream.io.blocks import Span
from tlstream.io.kafka.batches import Batch, Header, Message, is_legacy, unpack
from tlstream.io.kafka.connection import PATIENCE_MS, Connection

_FRAME = struct.Struct(">qi")
_SHORTEST = 26


def batch_consumer(connection: Connection, **settings: Any) -> KafkaConsumer:
    consumer = connection.consumer(max_poll_records=sys.maxsize, **settings)
    consumer._fetcher.PartitionRecords = partial(_Fetched, consumer, {})
    return consumer


def browser(connection: Connection) -> KafkaConsumer:
    """A consumer for jumping about: it fetches little, and never makes the broker wait for more."""
    return batch_consumer(connection, max_partition_fetch_bytes=1 << 16, fetch_max_wait_ms=0, retry_backoff_ms=5)


def browse(connection: Connection, consumer: KafkaConsumer, partition: int, span: Span) -> Iterator[Message]:
    """The committed messages of a span that the broker is known to hold."""
    place = TopicPartition(connection.topic, partition)
    consumer.assign([place])
    consumer.seek(place, span[0])
    idle_ms = 0
    while (before := consumer.position(place)) < span[1]:
        for run in unpack(consumer.poll(20).get(place, []), (before, span[1])):
            yield from map(Message, run.offsets.tolist(), run.sent.tolist(), run.values)
        idle_ms = idle_ms + 20 if consumer.position(place) == before else 0
        if idle_ms > PATIENCE_MS:
            raise errors.KafkaTimeoutError(f"partition {partition} sends nothing")


class _Fetched(Fetcher.PartitionRecords):
    """One partition's part of a fetch."""

    next_fetch_offset: int

    def __init__(self, consumer: KafkaConsumer, refetched: dict[TopicPartition, int], *fetch: Any, **how: Any) -> None:
        """`refetched` is how far each partition has been fetched a second time, after a failed checksum."""
        self._consumer, self._refetched = consumer, refetched
        super().__init__(*fetch, **how)

    def _maybe_skip_record(self, _: Batch) -> bool:
        return False

    def _unpack_records(self, place: TopicPartition, records: Any, *_: Any) -> Iterator[Batch]:
        frames = list(_frames(memoryview(records._buffer), place))
        limits = [offset for offset, _ in frames[1:]] + [self._consumer.highwater(place)]
        for (offset, data), limit in zip(frames, limits, strict=False):
            intact = _checksum_holds(data)
            if not intact and offset > self._refetched.get(place, -1):
                # The damage may have been done on the way here.
                self._refetched[place] = frames[-1][0]
                break
            if is_legacy(data):
                # Such a batch bears the offset of its last message, and does not say how many come before.
                start, wanted = min(self.next_fetch_offset, offset), True
                batch = Batch(start, offset + 1, offset + 1 - start, data, intact)
            else:
                header = Header.of(data)
                size = header.last + 1 if intact else _likely_size(header, limit - offset)
                batch = Batch(offset, offset + size, min(header.messages, size) if intact else size, data, intact)
                wanted, self.leader_epoch = self._is_committed_data(header, batch.stop), header.leader_epoch
            self.bytes_read += len(data)
            self.next_fetch_offset = max(batch.stop, self.next_fetch_offset)
            if wanted:
                yield batch
        else:
            # The broker would send a batch that claims too few offsets again and again.
            self.next_fetch_offset = max(self.next_fetch_offset, self.fetch_offset + bool(frames))
        self.drain()

    def _is_committed_data(self, header: Header, stop: int) -> bool:
        self._consume_aborted_transactions_up_to(stop - 1)
        if header.attributes & Format.CONTROL_MASK and header.messages <= 1:
            # Whichever marker this is, the producer's transaction is over.
            self.aborted_producer_ids.discard(header.producer)
            return False
        return not (header.attributes & Format.TRANSACTIONAL_MASK and header.producer in self.aborted_producer_ids)


def _frames(data: memoryview, place: TopicPartition) -> Iterator[tuple[int, memoryview]]:
    """Each whole batch with its offset. A fetch may end in the middle of one."""
    at = 0
    while at + _SHORTEST <= len(data):
        offset, length = _FRAME.unpack_from(data, at)
        frame = data[at : at + _FRAME.size + max(length, 0)]
        shortest = _SHORTEST if is_legacy(data[at:]) else Format.HEADER_STRUCT.size
        if len(frame) < max(shortest, _FRAME.size + length):
            break
        yield offset, frame
        at += len(frame)
    if data and not at:
        raise errors.KafkaError(f"the broker's log of partition {place.partition} has a batch of impossible length")


def _checksum_holds(data: memoryview) -> bool:
    if is_legacy(data):
        return bool(calc_crc32(data[16:]) == int.from_bytes(data[12:16]))
    return bool(calc_crc32c(data[21:]) == int.from_bytes(data[17:21]))


def _likely_size(header: Header, room: int) -> int:
    """How many messages a damaged batch held. Its header says so twice, and the next batch's offset bounds it."""
    claims = [claim for claim in (header.messages, header.last + 1) if 0 < claim <= room]
    return room if room in claims else min(claims, default=1)
