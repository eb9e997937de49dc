"""One worker's share of a topic's partitions."""

import time
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from kafka import TopicPartition, errors

from tlstream.errors import UnreachableError
from tlstream.io.blocks import Block, Progress, Reject, Span
from tlstream.io.kafka.connection import PATIENCE_MS, Connection
from tlstream.io.kafka.consuming import (
    UNKNOWN_EPOCH,
    DamagedBatchError,
    Message,
    Poller,
    Run,
    browser,
    collector_paused,
    damaged_run,
)
from tlstream.io.kafka.continuity import Position, deleted, divergence, positions_in, truncated
from tlstream.io.kafka.messages import BLOCK_BYTES, Decoder, empty_block, weight
from tlstream.io.kafka.options import KafkaOptions
from tlstream.io.kafka.survey import Survey, survey
from tlstream.io.kafka.watch import Watch

RETRY_SECONDS = 1.0
"""Between tries while the schema registry is away."""
_REJECT_BYTES = 256
"""About what a reject takes in memory, so that a run of bad messages also fills a step."""


class TopicReader:
    """Fetches one step ahead of its polls, so a slow learner leaves the backlog with the broker."""

    def __init__(
        self,
        connection: Connection,
        options: KafkaOptions,
        progress: Progress,
        share: tuple[int, int],
        mark: Any,
        follow: bool,
    ) -> None:
        """`share` is this reader's lane, and the number of lanes."""
        self._connection, self._share, self._follow = connection, share, follow
        self._skips, self._decoder = options.on_deleted == "skip", Decoder(options)
        self._marked = {int(number): entry for number, entry in mark["partitions"].items() if self._owns(int(number))}
        known = {p: Position(entry["start"]) for p, entry in self._marked.items() if entry["start"] is not None}
        known |= positions_in(progress, connection.topic, mark)
        self._positions = {partition: position for partition, position in known.items() if self._owns(partition)}
        self._ends = {p: entry["end"] for p, entry in self._marked.items() if entry["end"] is not None}
        self._verified: dict[int, int] = {}
        """For each partition, the last leader epoch under which its log is known to hold what was read."""
        self._suspects = {partition for partition, (_, epoch) in self._positions.items() if epoch != UNKNOWN_EPOCH}
        self._blocks: Iterator[Block] = iter(())
        self._poller: Poller | None = None
        self._session = 0
        self._setbacks: list[str] = []
        """The last two failures since a fetch succeeded. One alone is usually mended by connecting again."""
        self._undecoded: str | None = None
        self._retry_at = 0.0
        self._starved: Counter[int] = Counter()
        """For each partition that has more, the milliseconds for which polls have brought nothing at all."""
        self._watch = Watch(connection, mark, lambda: self._positions.copy())

    @property
    def finished(self) -> bool:
        return not self._follow and not any(map(self._is_unfinished, self._marked))

    @collector_paused()
    def poll(self, timeout: float) -> list[Block]:
        if blocks := self._take():
            return blocks
        if self._watch.failure:
            raise self._watch.failure
        if time.monotonic() < self._retry_at:
            time.sleep(timeout)
        elif not self.finished and self._watch.ready.wait(timeout):
            try:
                with self._connection.explained():
                    self._blocks = self._fetch(timeout)
            except UnreachableError as error:
                self._setbacks = [*self._setbacks[-1:], str(error)]
                self._disconnect()
                self._watch.doubt()
        return self._take()

    def lag(self) -> int | None:
        """In offsets: a message of many rows counts once."""
        if self._watch.latest is None:
            return 0 if self.finished else None
        spans = {p: span for p, span in self._watch.latest.spans.items() if self._owns(p)}
        read = {partition: position.offset for partition, position in self._positions.items()}
        return sum(max(end - max(read.get(p, 0), start), 0) for p, (start, end) in spans.items())

    def trouble(self) -> str | None:
        if self._watch.trouble or self._undecoded or len(self._setbacks) > 1:
            return self._watch.trouble or self._undecoded or self._setbacks[1]
        for partition in filter(self._owns, self._watch.latest.leaderless if self._watch.latest else ()):
            return f"{self._split(partition)} has no leader that answers. The other partitions are read meanwhile."
        for partition, waited in self._starved.items():
            if waited > PATIENCE_MS:
                return (
                    f"Kafka holds more of {self._split(partition)}, but sends nothing from offset "
                    f"{self._positions[partition].offset} on. Look in the broker's log for damage or a quota."
                )
        return None

    def close(self) -> None:
        self._watch.close()
        self._disconnect()

    def _owns(self, partition: int) -> bool:
        # Topics start at different lanes, so that several of one partition do not all fall to the first.
        lane, lanes = self._share
        return (partition + zlib.crc32(self._connection.topic.encode())) % lanes == lane

    def _split(self, partition: int) -> str:
        return f"{self._connection.topic}/{partition}"

    def _take(self) -> list[Block]:
        blocks, size = [], 0
        try:
            for block in self._blocks:
                assert block.epoch is not None
                self._positions[int(block.split.rpartition("/")[2])] = Position(block.span[1], block.epoch)
                blocks.append(block)
                self._undecoded = None
                if (size := size + weight(block.table) + _REJECT_BYTES * len(block.rejects)) >= BLOCK_BYTES:
                    break
        except UnreachableError as error:
            # The schema registry is away. What is left is fetched again, from the positions.
            self._undecoded, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS
            self._disconnect()
        return blocks

    def _fetch(self, timeout: float) -> Iterator[Block]:
        now = self._watch.latest
        assert now
        for partition in self._wanted(now):
            if gap := self._gap(partition, now):
                return iter([gap])
            self._suspects.discard(partition)
        if not (wanted := self._wanted(now)):
            time.sleep(0 if self.finished else timeout)
            return iter(())
        places = [TopicPartition(self._connection.topic, partition) for partition in wanted]
        poller = self._assigned(places)
        try:
            fetched = poller.poll(timeout)
        except DamagedBatchError:
            self._disconnect()
            return self._past_damage(wanted)
        except errors.OffsetOutOfRangeError:
            raise errors.KafkaError("the next offset is out of range") from None
        consumer, runs = poller.consumer, []
        if fetched or all(consumer.highwater(place) == self._positions[place.partition].offset for place in places):
            self._setbacks = []
        for place in places:
            partition, messages = place.partition, fetched.get(place, [])
            start, epoch = self._positions[partition]
            # These may come from a leader so new that the watch has not heard of it.
            if messages and (gap := self._truncation(partition, messages[0].leader_epoch)):
                return iter([gap])
            stop = self._clipped(partition, consumer.position(place, timeout_ms=0) or start)
            if stop > start or start >= now.spans[partition][1]:
                del self._starved[partition]
            elif not fetched:
                self._starved[partition] += round(timeout * 1000)
            runs.append((partition, epoch, (start, stop), messages))
        return (block for run in runs for block in self._decoded(*run))

    def _wanted(self, now: Survey) -> list[int]:
        """The partitions to read now. Some have only just been added, or had no leader when the topic was marked."""
        for partition in filter(self._owns, now.spans):
            if partition in self._marked or self._follow:
                first, end = now.spans[partition]
                self._positions.setdefault(partition, Position(first if partition in self._marked else 0))
                self._ends.setdefault(partition, end)
        return [p for p in now.spans if p in self._positions and (self._follow or self._is_unfinished(p))]

    def _is_unfinished(self, partition: int) -> bool:
        """Whether a partition has more before its mark, or may have been truncated since it was read."""
        if partition not in self._marked or partition not in self._ends:
            return partition in self._marked
        position = self._positions[partition]
        return position.offset < self._ends[partition] or partition in self._suspects

    def _clipped(self, partition: int, offset: int) -> int:
        return offset if self._follow else min(offset, self._ends[partition])

    def _decoded(self, partition: int, epoch: int, span: Span, messages: list[Message]) -> Iterator[Block]:
        while messages and messages[-1].offset >= span[1]:
            messages.pop()
        run = Run.of(span, messages)
        for block in self._decoder.blocks(self._split(partition), run):
            last = int(run.offsets.searchsorted(block.span[1])) - 1
            block.epoch = epoch = max(epoch, messages[last].leader_epoch) if last >= 0 else epoch
            yield block

    def _gap(self, partition: int, now: Survey) -> Block | None:
        """If the broker has lost messages on either side of the position: an error, or the block that goes past."""
        if block := self._truncation(partition, now.epochs[partition]):
            return block
        gap = (self._positions[partition].offset, now.spans[partition][0])
        if gap[0] >= gap[1]:
            return None
        if not self._skips:
            raise deleted(self._connection, partition, gap)
        return self._jump(partition, gap, "a run of offsets that the broker had deleted")

    def _truncation(self, partition: int, leader_epoch: int) -> Block | None:
        position = self._positions[partition]
        if position.epoch == UNKNOWN_EPOCH or leader_epoch <= max(position.epoch, self._verified.get(partition, 0)):
            return None
        with self._connection.admin() as admin:
            now = survey(self._connection, admin)
        if partition not in now.spans or now.epochs[partition] < leader_epoch:
            raise errors.KafkaError(f"partition {partition} is changing its leader")
        start = divergence(self._connection, partition, position, now)
        if start is not None and not self._skips:
            raise truncated(self._connection, partition, (start, position.offset))
        self._verified[partition] = leader_epoch
        self._ends[partition] = min(self._ends[partition], now.spans[partition][1])
        if start is None:
            return None
        return self._jump(partition, (start, start), "a run of offsets that the broker truncated after they were read")

    def _jump(self, partition: int, span: Span, reason: str) -> Block:
        self._disconnect()
        block = empty_block(self._split(partition), span, [Reject(span[0], reason)])
        block.epoch = self._positions[partition].epoch
        return block

    def _past_damage(self, partitions: list[int]) -> Iterator[Block]:
        """kafka-python does not say which partition is damaged, so each is tried by itself."""
        with self._connection.admin() as admin:
            spans = survey(self._connection, admin).spans
        found = []
        with browser(self._connection) as consumer:
            for partition in filter(spans.__contains__, partitions):
                start, epoch = self._positions[partition]
                unread = (start, self._clipped(partition, spans[partition][1]))
                found.append((partition, epoch, *damaged_run(self._connection, consumer, partition, unread)))
        return (block for run in found for block in self._decoded(*run))

    def _assigned(self, places: list[TopicPartition]) -> Poller:
        if self._session != self._watch.session:
            self._disconnect()
            self._session = self._watch.session
        if self._poller is None:
            self._poller = Poller(self._connection)
        if self._poller.consumer.assignment() != set(places):
            self._poller.consumer.assign(places)
            for place in places:
                self._poller.consumer.seek(place, self._positions[place.partition].offset)
        return self._poller

    def _disconnect(self) -> None:
        if self._poller is not None:
            self._poller.consumer.close()
            self._poller = None
