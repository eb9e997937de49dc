"""A Kafka topic as an input."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tlstream.io.blocks import Progress
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.fetching import browser
from tlstream.io.kafka.group import publisher
from tlstream.io.kafka.options import KafkaOptions
from tlstream.io.kafka.reader import TopicReader, positions_in
from tlstream.io.kafka.sample import sample_topic
from tlstream.io.kafka.survey import Survey, deleted, fingerprint, require_same_topic, survey

__all__ = ["KafkaOptions", "Topic", "open_topic"]


@dataclass
class Topic:
    """An `Input` whose splits are named TOPIC/PARTITION and whose positions are offsets.

    >>> Topic(Connection.parse("kafka://127.0.0.1:9092/wine", KafkaOptions())).name
    'kafka:wine'
    """

    connection: Connection
    skips_deleted: bool = False

    def __post_init__(self) -> None:
        self.label = self.connection.topic
        self.name = f"kafka:{self.label}"

    def sample(self, rows: int) -> pa.Table:
        return sample_topic(self.connection, self.survey().spans, rows)

    def mark(self, earlier: Any, progress: Progress) -> Any:
        """For each partition: where the job first began, where it ends now, and its first message's fingerprint."""
        now, read = self.survey(), positions_in(progress, self.label)
        require_same_topic(self.connection, earlier, read, now)
        partitions = {}
        with self.connection.explained(), browser(self.connection) as consumer:
            for partition, (first, end) in now.spans.items():
                # A job owes nothing to what was deleted before its first run. A partition added since began at 0.
                start = earlier["partitions"].get(str(partition), {"start": 0})["start"] if earlier and read else first
                position = read.get(partition, start)
                if position < first and not self.skips_deleted:
                    raise deleted(self.connection, partition, (position, first))
                known = fingerprint(self.connection, consumer, partition, (first, end))
                partitions[str(partition)] = {"start": start, "end": end, "fingerprint": known}
        return {"identity": now.identity, "partitions": partitions}

    def size(self, mark: Any) -> int:
        return sum(entry["end"] - entry["start"] for entry in mark["partitions"].values())

    def reader(self, progress: Progress, lane: int, lanes: int, mark: Any, *, follow: bool) -> TopicReader:
        return TopicReader(self.connection, progress, lane, lanes, mark, follow, self.skips_deleted)

    def publish_progress(self, progress: Progress, group: str) -> None:
        """Commit `progress` to a consumer group in the background. A failure is made good by the next call."""
        publisher(self.connection, group).publish(positions_in(progress, self.label))

    def survey(self) -> Survey:
        with self.connection.admin() as admin:
            return survey(self.connection, admin)


def open_topic(uri: str, options: KafkaOptions) -> Topic:
    """The topic at kafka://HOST:PORT/TOPIC. Raises InputError at once unless it can be reached and exists."""
    topic = Topic(Connection.parse(uri, options), options.on_deleted == "skip")
    topic.survey()
    return topic
