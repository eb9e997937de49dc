"""Send rows to a topic."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any, Literal

import pyarrow as pa
from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from tlstream.errors import InputError, JobError
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.options import KafkaAccess
from tlstream.io.kafka.payloads import arrow_messages, json_messages, typed
from tlstream.io.kafka.survey import survey

Format = Literal["arrow", "json"]

_DEFAULT_LIMIT = 1_000_000
_ENVELOPE = 128
_UNCONFIRMED_BYTES = 8 << 20
_TICK = 0.05
_LONGEST_TURN = {"arrow": 1, "json": 512}


def feed(
    tables: Iterable[pa.Table],
    uri: str,
    options: KafkaAccess,
    *,
    format: Format = "arrow",
    rate: float | None = None,
    create: bool = False,
    partitions: int = 1,
    id_name: str | None = None,
) -> int:
    """Send every row once, dealing messages to the partitions in turn, and return how many rows the broker confirmed.

    `rate` is in rows a second. With `create`, a topic that does not exist is made, with `partitions` partitions.
    """
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"the rate must be a positive number of rows a second, not {rate}. (--rate)")
    connection = Connection.parse(uri, options)
    with connection.admin() as admin:
        if create:
            _create(connection, admin, partitions)
        targets, limit = list(survey(connection, admin).spans), _size_limit(connection, admin)
    write = arrow_messages if format == "arrow" else json_messages
    pieces = _paced((typed(table, id_name) for table in tables if len(table)), rate)
    producer = connection.producer(
        batch_size=min(limit, 1 << 18), linger_ms=5, max_request_size=2 * limit, delivery_timeout_ms=60_000
    )
    unconfirmed: deque[tuple[Any, int, int]] = deque()
    confirmed = held = 0

    def confirm(down_to: int) -> None:
        # The producer would queue without bound.
        nonlocal confirmed, held
        while held > down_to:
            receipt, size, rows = unconfirmed.popleft()
            receipt.get()
            confirmed, held = confirmed + rows, held - size

    try:
        turns = _turns(targets, _LONGEST_TURN[format])
        for message, rows in (each for piece in pieces for each in write(piece, limit - _ENVELOPE)):
            receipt = producer.send(connection.topic, message, partition=next(turns))
            unconfirmed.append((receipt, len(message) + 1024, rows))
            held += len(message) + 1024
            confirm(_UNCONFIRMED_BYTES)
        confirm(0)
    except errors.KafkaError as error:
        raise JobError(
            f"Kafka at {connection.servers} confirmed the first {confirmed:,} rows and then failed ({error}). "
            "Some later rows may have arrived too."
        ) from None
    finally:
        with suppress(errors.KafkaTimeoutError):
            producer.close(timeout=5)
    return confirmed


def _turns(partitions: list[int], longest: int) -> Iterator[int]:
    """The partition for each message. Turns double in length up to `longest`.

    Between partitions only timestamps say which of two labels for one id is the later, so no two turns share one.
    """
    length = 1
    while True:
        for partition in partitions:
            yield from repeat(partition, length)
            if len(partitions) > 1:
                time.sleep(0.001)
        length = min(2 * length, longest)


def _paced(tables: Iterable[pa.Table], rate: float | None) -> Iterator[pa.Table]:
    if rate is None:
        yield from tables
        return
    step, due = math.ceil(rate * _TICK), time.monotonic()
    for table in tables:
        for start in range(0, len(table), step):
            piece = table.slice(start, step)
            time.sleep(max(due - time.monotonic(), 0))
            yield piece
            # After a stall, make up for at most a second.
            due = max(due + len(piece) / rate, time.monotonic() - 1)


def _create(connection: Connection, admin: KafkaAdminClient, partitions: int) -> None:
    with connection.explained():
        if connection.topic in admin.list_topics():
            return
        shape = {"num_partitions": partitions, "replication_factor": min(len(admin.describe_cluster()["brokers"]), 3)}
        with suppress(errors.TopicAlreadyExistsError):
            admin.create_topics({connection.topic: shape})
        admin.wait_for_topics([connection.topic])


def _size_limit(connection: Connection, admin: KafkaAdminClient) -> int:
    """Larger messages are no faster, so a generous topic is not taken at its word."""
    resource = ConfigResource(ConfigResourceType.TOPIC, connection.topic, ["max.message.bytes"])
    with connection.explained():
        try:
            settings = admin.describe_configs([resource], config_filter="all")["topic"][connection.topic]
            return min(int(settings["max.message.bytes"]["value"]), _DEFAULT_LIMIT)
        except (errors.AuthorizationError, KeyError):
            # The right to write does not include the right to read a topic's settings.
            return _DEFAULT_LIMIT
