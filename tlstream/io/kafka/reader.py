"""One worker's share of a topic's partitions."""

import gc
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from tlstream.errors import UnreachableError
from tlstream.io.blocks import Block, Progress, Reject
from tlstream.io.kafka.batches import unpack
from tlstream.io.kafka.connection import PATIENCE_MS, Connection
from tlstream.io.kafka.fetching import batch_consumer
from tlstream.io.kafka.messages import BLOCK_BYTES, decode, empty_block, weight
from tlstream.io.kafka.survey import deleted
from tlstream.io.kafka.watch import Watch

_REJECT_BYTES = 256


def positions_in(progress: Progress, topic: str) -> dict[int, int]:
    """The next offset to read in each partition of `topic` that has been begun.

    >>> positions_in({"wine/2": [(0, 40)], "beer/0": [(0, 7)]}, "wine")
    {2: 40}
    """
    parts = ((split.rpartition("/"), spans) for split, spans in progress.items() if spans)
    return {int(number): spans[-1][1] for (name, _, number), spans in parts if name == topic and number.isdigit()}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A poll makes several objects for each batch and no cycles. With small batches, searching doubles its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class TopicReader:
    """Fetches one step ahead of its polls, so a slow learner leaves the backlog with the broker."""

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
        self._setbacks: list[str] = []
        """The last two failures since a fetch succeeded. One alone is usually mended by connecting again."""
        self._starved: Counter[int] = Counter()
        """For each partition that has more, the milliseconds for which polls have brought nothing at all."""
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
        if self._watch.trouble or len(self._setbacks) > 1:
            return self._watch.trouble or self._setbacks[1]
        for partition, waited in self._starved.items():
            if waited > PATIENCE_MS:
                return (
                    f"Kafka holds more of {self._connection.topic}/{partition}, but sends nothing from offset "
                    f"{self._positions[partition]} on. Look in the broker's log for damage or a quota."
                )
        return None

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
            if (size := size + weight(block.table) + _REJECT_BYTES * len(block.rejects)) >= BLOCK_BYTES:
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
            fetched = consumer.poll(timeout * 1000)
        except errors.OffsetOutOfRangeError:
            raise errors.KafkaError("the next offset is out of range") from None
        if fetched or all(consumer.highwater(place) == self._positions[place.partition] for place in places):
            self._setbacks = []
        shares = []
        for place in places:
            start, batches = self._positions[place.partition], fetched.get(place, [])
            stop = max(consumer.position(place, timeout_ms=0) or start, batches[-1].stop if batches else start)
            stop = stop if self._follow else min(stop, self._ends[place.partition])
            if stop > start or start >= held.get(place.partition, (0, 0))[1]:
                del self._starved[place.partition]
            elif not fetched:
                self._starved[place.partition] += round(timeout * 1000)
            shares.append((f"{place.topic}/{place.partition}", unpack(batches, (start, stop))))
        return (block for split, runs in shares for run in runs for block in decode(split, run))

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
            self._consumer = batch_consumer(
                self._connection,
                fetch_max_bytes=BLOCK_BYTES,
                max_partition_fetch_bytes=BLOCK_BYTES // 2,
                retry_backoff_ms=10,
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
