"""Messages from kafka-python's consumer. A damaged batch, at which it would stop for good, costs only itself."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from kafka import KafkaConsumer, TopicPartition, errors

from tlstream.io.blocks import Span
from tlstream.io.codecs.frames import Unreadable
from tlstream.io.kafka.connection import PATIENCE_MS, Connection
from tlstream.io.kafka.unpacking import MOST_BATCH_BYTES, OversizedBatchError, limited

POLL_BYTES, POLL_MESSAGES = 8 << 20, 10_000
"""A poll's limits: large enough that its fixed cost is lost, and small enough that labels do not wait."""
UNKNOWN_EPOCH = -1
DAMAGED = Unreadable("its Kafka batch fails its checksum, or cannot be unpacked")
OVERSIZED = Unreadable(f"its Kafka batch would unpack to more than {MOST_BATCH_BYTES >> 20} MiB")

Value = bytes | Unreadable | None
"""None is a tombstone."""


class Message(NamedTuple):
    """The fields that are used of kafka-python's ConsumerRecord."""

    offset: int
    timestamp: int
    key: bytes | None
    value: Value
    leader_epoch: int


class Run(NamedTuple):
    """Every message of a partition within `span`."""

    span: Span
    offsets: np.ndarray
    sent: np.ndarray
    keys: list[bytes | None]
    values: list[Value]

    @classmethod
    def of(cls, span: Span, messages: Sequence[Message]) -> "Run":
        offsets, sent, keys, values = (list(map(attrgetter(name), messages)) for name in Message._fields[:4])
        sent = [0 if at is None else at for at in sent] if None in sent else sent  # As before Kafka 0.10.
        return cls(span, np.array(offsets, np.int64), np.array(sent, np.int64), keys, values)

    def part(self, part: slice) -> "Run":
        offsets = self.offsets[part]
        span = (int(offsets[0]), int(offsets[-1]) + 1)
        return Run(span, offsets, self.sent[part], self.keys[part], self.values[part])


class DamagedBatchError(Exception):
    """The consumer that raised this must not be polled again as it is: it would spin for ever."""


class Poller:
    """A consumer whose polls come to about POLL_BYTES, however large or well compressed the messages are."""

    def __init__(self, connection: Connection, **settings: Any) -> None:
        self.consumer = connection.consumer(
            fetch_max_bytes=POLL_BYTES, max_partition_fetch_bytes=POLL_BYTES // 2, retry_backoff_ms=10, **settings
        )
        self._messages = 8

    def poll(self, seconds: float) -> dict[TopicPartition, list[Message]]:
        fetched = _poll(self.consumer, seconds * 1000, self._messages)
        if fetched:
            sizes = [message.serialized_value_size for messages in fetched.values() for message in messages[::16]]
            fitting = POLL_BYTES * len(sizes) // max(sum(sizes), 1)
            self._messages = max(min(fitting, 16 * self._messages, POLL_MESSAGES), 1)
        return fetched


def _poll(consumer: KafkaConsumer, timeout_ms: float, messages: int) -> dict[TopicPartition, list[Any]]:
    try:
        with limited():
            return dict(consumer.poll(timeout_ms, messages))
    except (errors.CorruptRecordError, errors.UnsupportedCodecError) as error:
        if "while fetching" in str(error):  # The broker cannot read its own log, so skipping would get no further.
            raise
        raise DamagedBatchError from error
    except (errors.KafkaError, MemoryError):
        raise
    except Exception as error:  # Each kind of compression has errors of its own, and so has `limited`.
        raise DamagedBatchError from error


@contextmanager
def collector_paused() -> Iterator[None]:
    """A poll makes several objects for each message and no cycles. Searching them would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def browser(connection: Connection) -> KafkaConsumer:
    """A consumer for jumping about: it fetches little, and the broker answers at once even if it has nothing.

    The longest wait is no way to say that: Kafka 3.6 and 3.7 give up on tiered storage when it is over.
    """
    return connection.consumer(
        max_partition_fetch_bytes=1 << 16, fetch_min_bytes=0, fetch_max_wait_ms=PATIENCE_MS // 2, retry_backoff_ms=5
    )


def browse(connection: Connection, consumer: KafkaConsumer, partition: int, span: Span) -> Iterator[Message]:
    """The committed messages of a span that the broker is known to hold."""
    place, (position, stop) = TopicPartition(connection.topic, partition), span
    failed_at, idle_ms, count = None, 0, 1
    _jump(consumer, place, position)
    while position < stop:
        try:
            messages = _poll(consumer, 20, count).get(place, [])
        except DamagedBatchError as error:
            # A poll with no partition drops what has been fetched.
            consumer.unsubscribe()
            consumer.poll(0)
            if isinstance(cause := error.__cause__, OversizedBatchError) and failed_at == position:
                start, position = position, min(cause.stop, stop)
                yield from (Message(offset, 0, None, OVERSIZED, UNKNOWN_EPOCH) for offset in range(start, position))
            # The first time, the damage may have been done on the way here.
            elif failed_at == position:
                yield Message(position, 0, None, DAMAGED, UNKNOWN_EPOCH)
                position += 1
            failed_at = position
            _jump(consumer, place, position)
            continue
        yield from takewhile(lambda message: message.offset < stop, messages)
        before, position, count = position, consumer.position(place), min(2 * count, POLL_MESSAGES)
        idle_ms = idle_ms + 20 if position == before else 0
        if idle_ms > PATIENCE_MS:
            raise errors.KafkaTimeoutError(f"partition {partition} sends nothing")


def _jump(consumer: KafkaConsumer, place: TopicPartition, offset: int) -> None:
    consumer.assign([place])
    consumer.seek(place, offset)


def damaged_run(
    connection: Connection, consumer: KafkaConsumer, partition: int, span: Span
) -> tuple[Span, list[Message]]:
    """The damaged messages that `span` starts with, if any, and their own span."""
    messages = browse(connection, consumer, partition, span)
    lost = list(takewhile(lambda message: isinstance(message.value, Unreadable), messages))
    return (span[0], lost[-1].offset + 1 if lost else span[0]), lost
