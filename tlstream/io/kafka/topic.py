"""A Kafka topic as an input."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tlstream.io.blocks import Progress
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.consuming import browser
from tlstream.io.kafka.continuity import (
    Position,
    deleted,
    divergence,
    fingerprint,
    first_readable,
    positions_in,
    require_same_topic,
    truncated,
)
from tlstream.io.kafka.group import publisher
from tlstream.io.kafka.messages import Decoder
from tlstream.io.kafka.options import KafkaOptions
from tlstream.io.kafka.reader import TopicReader
from tlstream.io.kafka.sample import sample_topic
from tlstream.io.kafka.survey import Survey, settled_survey

__all__ = ["KafkaOptions", "Topic", "open_topic"]

ROW_BYTES = 128
"""A rough size, to tell a backlog of batches from one of single rows."""
GRACE_SECONDS = 3.0
"""How long a job's start waits for every partition to have a leader, before it starts on those that have."""


@dataclass
class Topic:
    """An `Input` whose splits are named TOPIC/PARTITION and whose positions are offsets.

    >>> Topic(Connection.parse("kafka://127.0.0.1:9092/wine", KafkaOptions()), KafkaOptions()).name
    'kafka:wine'
    """

    connection: Connection
    options: KafkaOptions

    def __post_init__(self) -> None:
        self.label = self.connection.topic
        self.name = f"kafka:{self.label}"

    def sample(self, rows: int) -> pa.Table:
        return sample_topic(self.connection, Decoder(self.options), self.survey().spans, rows)

    def mark(self, earlier: Any, progress: Progress) -> Any:
        """For each partition: where the job first began, where it ends now, and its first message's fingerprint.

        What a partition without a leader cannot tell is None. The job keeps `epochs` up to date as it reads.
        """
        now, read = self.survey(), positions_in(progress, self.label, earlier)
        require_same_topic(self.connection, earlier, read, now)
        partitions, largest = {}, 0
        with self.connection.explained(), browser(self.connection) as consumer:
            for partition in now.epochs:
                # A job owes nothing to what was deleted before its first run. A partition added since began at 0.
                before = earlier["partitions"].get(str(partition), {"start": 0}) if earlier and read else {}
                entry = {"start": before.get("start"), "end": None, "fingerprint": before.get("fingerprint")}
                if span := now.spans.get(partition):
                    start = span[0] if entry["start"] is None else entry["start"]
                    self._require_no_loss(partition, read.get(partition, Position(start)), now)
                    first = first_readable(self.connection, consumer, partition, span)
                    largest = max(largest, len((first and first.value) or b""))
                    entry = {"start": start, "end": span[1], "fingerprint": fingerprint(first)}
                partitions[str(partition)] = entry
        about = {"identity": now.identity, "partitions": partitions, "rows_per_offset": 1 + largest // ROW_BYTES}
        return about | {"epochs": (earlier or {}).get("epochs", {})}

    def _require_no_loss(self, partition: int, position: Position, now: Survey) -> None:
        if self.options.on_deleted == "skip":
            return
        if position.offset < (first := now.spans[partition][0]):
            raise deleted(self.connection, partition, (position.offset, first))
        if (start := divergence(self.connection, partition, position, now)) is not None:
            raise truncated(self.connection, partition, (start, position.offset))

    def size(self, mark: Any) -> int:
        return sum(entry["end"] - entry["start"] for entry in mark["partitions"].values() if entry["end"])

    def reader(self, progress: Progress, lane: int, lanes: int, mark: Any, *, follow: bool) -> TopicReader:
        return TopicReader(self.connection, self.options, progress, (lane, lanes), mark, follow)

    def publish_progress(self, progress: Progress, group: str) -> None:
        """Commit `progress` to a consumer group in the background. A failure is made good by the next call."""
        offsets = {partition: position.offset for partition, position in positions_in(progress, self.label).items()}
        publisher(self.connection, group).publish(offsets)

    def survey(self, grace: float = 0) -> Survey:
        with self.connection.admin() as admin:
            return settled_survey(self.connection, admin, grace)


def open_topic(uri: str, options: KafkaOptions) -> Topic:
    """The topic at kafka://HOST:PORT/TOPIC. Raises InputError unless it can be reached and exists."""
    topic = Topic(Connection.parse(uri, options), options)
    topic.survey(GRACE_SECONDS)
    return topic
