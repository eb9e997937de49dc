"""How a topic stands, and whether it is still the one that a job has been reading."""

import difflib
from collections.abc import Mapping
from typing import Any, NamedTuple

import xxhash
from kafka import KafkaAdminClient, KafkaConsumer, OffsetSpec, TopicPartition, errors

from tlstream.errors import InputError, UnreachableError
from tlstream.io.blocks import Span
from tlstream.io.kafka.batches import TOMBSTONE
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.fetching import browse, browser


class Survey(NamedTuple):
    identity: str | None
    """The id that brokers give a topic, from Kafka 2.8 on."""
    spans: dict[int, Span]
    """For each partition, the offsets that can be read: those not deleted, up to the first open transaction."""


def survey(connection: Connection, admin: KafkaAdminClient) -> Survey:
    topic = connection.topic
    with connection.explained():
        [described] = admin.describe_topics([topic])
        problem = errors.for_code(described["error_code"])
        if problem is errors.UnknownTopicOrPartitionError:
            near = difflib.get_close_matches(topic, admin.list_topics(), 1)
            advice = f"Did you mean {near[0]!r}?" if near else "`tlstream feed --create` makes one."
            raise UnreachableError(f"Kafka at {connection.servers} has no topic {topic!r}. {advice}")
        if problem is not errors.NoError:
            raise problem()
        partitions = sorted(TopicPartition(topic, each["partition_index"]) for each in described["partitions"])
        first, last = (
            admin.list_partition_offsets(dict.fromkeys(partitions, end), "read_committed")
            for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    identity = described.get("topic_id")
    return Survey(
        str(identity) if identity else None, {p.partition: (first[p].offset, last[p].offset) for p in partitions}
    )


def fingerprint(connection: Connection, consumer: KafkaConsumer, partition: int, span: Span) -> list[Any] | None:
    """The offset and a hash of the first readable message in `span`, by which to know the partition again."""
    for offset, sent, value in browse(connection, consumer, partition, span):
        value = b"" if value == TOMBSTONE else value
        if isinstance(value, bytes):
            return [offset, xxhash.xxh3_64_hexdigest(b"%d %b" % (sent, value))]
    return None


def require_same_topic(connection: Connection, mark: Any, positions: Mapping[int, int], now: Survey) -> None:
    """Offsets start again in a topic that was deleted and made anew, so reading on would skip its first rows."""
    for partition, position in positions.items():
        if partition not in now.spans:
            raise replaced(connection, f"its partition {partition} is gone")
        if position > now.spans[partition][1]:
            end = now.spans[partition][1]
            raise replaced(connection, f"partition {partition} ends at offset {end}, but was read up to {position}")
    if not mark or not any(positions.values()):
        return
    if mark["identity"] and now.identity:
        if mark["identity"] != now.identity:
            raise replaced(connection, "its id has changed")
        return
    with connection.explained(), browser(connection) as consumer:
        for partition in positions:
            known = mark["partitions"].get(str(partition), {}).get("fingerprint")
            if not known or not now.spans[partition][0] <= known[0] < now.spans[partition][1]:
                continue
            # Compaction may remove the message, but cannot put another in its place.
            if fingerprint(connection, consumer, partition, (known[0], known[0] + 1)) not in (known, None):
                raise replaced(connection, f"partition {partition} has another message at offset {known[0]}")


def replaced(connection: Connection, evidence: str) -> InputError:
    return InputError(
        f"the topic {connection.topic!r} is not the one that this store has read: {evidence}. It was recreated or "
        "truncated, or this is another cluster. Send the new rows to a topic of another name, or use a new store."
    )


def deleted(connection: Connection, partition: int, gap: Span) -> InputError:
    return InputError(
        f"offsets {gap[0]} to {gap[1] - 1} of {connection.topic}/{partition} were deleted by the broker before they "
        "were read. To go on without them, run with --kafka-on-deleted skip. A longer retention prevents this."
    )
