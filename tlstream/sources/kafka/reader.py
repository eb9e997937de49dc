"""One worker's share of a topic's partitions."""

import gc
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from kafka import KafkaConsumer, TopicPartition, errors

from tlstream.errors import UnreachableError
from tlstream.sources.blocks import Block, Progress, Reject, Span
from tlstream.sources.kafka.connection import Connection
from tlstream.sources.kafka.messages import BLOCK_BYTES, decode, empty_block, weight
from tlstream.sources.kafka.survey import deleted
from tlstream.sources.kafka.watch import Watch

MAX_MESSAGES = 10_000


def positions_in(progress: Progress, topic: str) -> dict[int, int]:
    """The next offset to read in each partition of `topic` that has been begun.

    >>> positions_in({"wine/2": [(0, 40)], "beer/0": [(0, 7)]}, "wine")
    {2: 40}
    """
    parts = ((split.rpartition("/"), spans) for split, spans in progress.items() if spans)
    return {int(number): spans[-1][1] for (name, _, number), spans in parts if name == topic and number.isdigit()}


def _dated_blocks(split: str, span: Span, messages: list[Any]) -> Iterator[Block]:
    offsets, values = [message.offset for message in messages], [message.value for message in messages]
    places, sent = np.array(offsets, np.int64), np.array([message.timestamp or 0 for message in messages], np.int64)
    blocks = decode(split, span, offsets, values)
    return (replace(block, sent=sent[places.searchsorted(block.positions)]) for block in blocks)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A poll makes several objects for each message and no cycles. Searching them for cycles takes 40% of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class TopicReader:
    """Fetches only when it is polled, so a slow learner leaves the backlog with the broker."""

    def __init__(
        self, connection: Connection, progress: Progress, lane: int, lanes: int, mark: Any, follow: bool, skips: bool
    ):
        self._skips = skips
        self._connection, self._lane, self._lanes, self._follow = connection, lane, lanes, follow
        marked = {int(number): entry for number, entry in mark["partitions"].items()}
        known = {partition: entry["start"] for partition, entry in marked.items()}
        known |= positions_in(progress, connection.topic)
        self._positions = {partition: position for partition, position in known.items() if self._owns(partition)}
        self._ends = {partition: entry["end"] for partition, entry in marked.items()}
        self._decoded: Iterator[Block] = iter(())
        self._consumer: KafkaConsumer | None = None
        self._session = 0
        self._appetite = 16
        self._setbacks: list[str] = []
        """The last two failures since a fetch succeeded. One alone is usually mended by connecting again."""
        self._watch = Watch(connection, mark, self._positions.copy)

    @property
    def finished(self) -> bool:
        return not self._follow and not self._unfinished()

    @_collector_paused()
    def poll(self, timeout: float) -> list[Block]:
        if blocks := self._take():
            return blocks
        if self._watch.failure:
            raise self._watch.failure
        if self.finished or not self._watch.ready.wait(timeout):
            return []
        try:
            with self._connection.explained():
                self._decoded = self._fetch(timeout)
        except UnreachableError as error:
            self._setbacks = [*self._setbacks[-1:], str(error)]
            self._watch.doubt()
        return self._take()

    def lag(self) -> int | None:
        """In offsets: a message of many rows counts once."""
        if self._watch.latest is None:
            return 0 if self.finished else None
        spans = {p: span for p, span in self._watch.latest.spans.items() if self._owns(p)}
        return sum(max(end - max(self._positions.get(p, 0), start), 0) for p, (start, end) in spans.items())

    def trouble(self) -> str | None:
        return self._watch.trouble or (self._setbacks[1] if len(self._setbacks) > 1 else None)

    def close(self) -> None:
        self._watch.close()
        self._disconnect()

    def _owns(self, partition: int) -> bool:
        # Topics start at different lanes, so that several of one partition do not all fall to the first.
        return (partition + zlib.crc32(self._connection.topic.encode())) % self._lanes == self._lane

    def _unfinished(self) -> list[int]:
        return [p for p, position in self._positions.items() if self._follow or position < self._ends.get(p, 0)]

    def _take(self) -> list[Block]:
        blocks, size = [], 0
        for block in self._decoded:
            self._positions[int(block.split.rpartition("/")[2])] = block.span[1]
            blocks.append(block)
            if (size := size + weight(block.table)) >= BLOCK_BYTES:
                break
        return blocks

    def _fetch(self, timeout: float) -> Iterator[Block]:
        assert self._watch.latest
        held = self._watch.latest.spans
        if self._follow:
            self._positions |= {p: 0 for p in held if self._owns(p) and p not in self._positions}
        places = [TopicPartition(self._connection.topic, partition) for partition in self._unfinished()]
        if not places:
            time.sleep(timeout)
            return iter(())
        for place in places:
            if self._positions[place.partition] < held.get(place.partition, (0, 0))[0]:
                return self._skip(place.partition, held[place.partition][0])
        consumer = self._assigned(places)
        try:
            fetched = consumer.poll(timeout * 1000, max_records=self._appetite)
        except errors.OffsetOutOfRangeError:
            raise errors.KafkaError("the next offset is out of range") from None
        if fetched or all(consumer.highwater(place) == self._positions[place.partition] for place in places):
            self._setbacks = []
        if fetched:
            # Compressed messages can be far larger than the fetch that held them.
            largest = max(message.serialized_value_size for messages in fetched.values() for message in messages)
            self._appetite = min(max(BLOCK_BYTES // max(largest, 1), 1), 8 * self._appetite, MAX_MESSAGES)
        runs = []
        for place in places:
            start, stop = self._positions[place.partition], consumer.position(place, timeout_ms=0)
            messages = fetched.get(place, [])
            stop = max(stop or start, messages[-1].offset + 1 if messages else start)
            if not self._follow and stop > self._ends[place.partition]:
                stop = self._ends[place.partition]
                messages = [message for message in messages if message.offset < stop]
            runs.append(_dated_blocks(f"{place.topic}/{place.partition}", (start, stop), messages))
        return (block for run in runs for block in run)

    def _skip(self, partition: int, first: int) -> Iterator[Block]:
        gap = (self._positions[partition], first)
        if not self._skips:
            raise deleted(self._connection, partition, gap)
        self._disconnect()
        note = Reject(gap[0], "a run of offsets that the broker had deleted")
        return iter([empty_block(f"{self._connection.topic}/{partition}", gap, [note])])

    def _assigned(self, places: list[TopicPartition]) -> KafkaConsumer:
        if self._session != self._watch.session:
            self._disconnect()
            self._session = self._watch.session
        if self._consumer is None:
            self._consumer = self._connection.consumer(
                fetch_max_bytes=BLOCK_BYTES, max_partition_fetch_bytes=BLOCK_BYTES // 2, retry_backoff_ms=10
            )
        if self._consumer.assignment() != set(places):
            self._consumer.assign(places)
            for place in places:
                self._consumer.seek(place, self._positions[place.partition])
        return self._consumer

    def _disconnect(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None
