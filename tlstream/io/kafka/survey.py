"""How a topic stands now: its partitions, their leaders and their offsets."""

import difflib
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors

from tlstream.errors import UnreachableError
from tlstream.io.blocks import Span
from tlstream.io.kafka.connection import Connection

ELECTION_SECONDS = 30.0
"""A cluster takes up to 18 s by default to miss a broker, and then elects new leaders."""
_PAUSE_SECONDS = 0.25


class NoLeaderError(UnreachableError):
    """Brokers answer, but none serves the topic, as during an election."""


class Survey(NamedTuple):
    identity: str | None
    """The id that brokers give a topic, from Kafka 2.8 on."""
    spans: dict[int, Span]
    """For each partition with a leader, the offsets that can be read: those not deleted, up to any open transaction."""
    epochs: dict[int, int]
    """For every partition, its leader epoch, which each election raises."""

    @property
    def leaderless(self) -> list[int]:
        return [partition for partition in self.epochs if partition not in self.spans]


def survey(connection: Connection, admin: KafkaAdminClient) -> Survey:
    with connection.explained():
        described = _described(connection, admin)
        led = defaultdict(list)
        for each in described["partitions"]:
            led[each["leader_id"]].append(TopicPartition(connection.topic, each["partition_index"]))
        spans: dict[int, Span] = {}
        for places in (places for leader, places in led.items() if leader >= 0):
            # A broker that has just died is still named as a leader, and one just elected is not yet sure of its end.
            with suppress(errors.RetriableError, errors.KafkaTimeoutError, errors.UnknownBrokerIdError):
                first, last = (
                    admin.list_partition_offsets(dict.fromkeys(places, end), "read_committed", timeout_ms=500)
                    for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
                )
                spans |= {place.partition: (first[place].offset, last[place].offset) for place in places}
    if not spans:
        raise NoLeaderError(
            f"no partition of the topic {connection.topic!r} at {connection.servers} has a leader that answers. "
            "Check that its brokers are up, and that their advertised addresses can be reached from here."
        )
    identity = described.get("topic_id")
    epochs = {each["partition_index"]: each.get("leader_epoch", -1) for each in described["partitions"]}
    return Survey(str(identity) if identity else None, dict(sorted(spans.items())), dict(sorted(epochs.items())))


def settled_survey(connection: Connection, admin: KafkaAdminClient, grace: float = 0) -> Survey:
    """Wait for an election: until some partition has a leader, and for `grace` seconds until all have."""
    began = time.monotonic()
    while True:
        try:
            now = survey(connection, admin)
            if not now.leaderless or time.monotonic() - began >= grace:
                return now
        except NoLeaderError:
            if time.monotonic() - began >= ELECTION_SECONDS:
                raise
        time.sleep(_PAUSE_SECONDS)


def _described(connection: Connection, admin: KafkaAdminClient) -> Any:
    [described] = admin.describe_topics([connection.topic])
    problem = errors.for_code(described["error_code"])
    if problem is errors.UnknownTopicOrPartitionError:
        near = difflib.get_close_matches(connection.topic, admin.list_topics(), 1)
        advice = f"Did you mean {near[0]!r}?" if near else "`tlstream feed --create` makes one."
        raise UnreachableError(f"Kafka at {connection.servers} has no topic {connection.topic!r}. {advice}")
    if problem not in (errors.NoError, errors.LeaderNotAvailableError):
        raise problem()
    return described
