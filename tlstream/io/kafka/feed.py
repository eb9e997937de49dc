"""Send rows to a topic."""

import math
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import count, repeat

import pyarrow as pa
from kafka import KafkaAdminClient, errors

from tlstream.errors import InputError, JobError
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.options import KafkaAccess
from tlstream.io.kafka.payloads import WRITERS, Format, typed
from tlstream.io.kafka.sending import Sender
from tlstream.io.kafka.survey import settled_survey

_TICK = 0.05
"""Seconds between bursts, at a given rate."""
_LONGEST_TURN = {"arrow": 1, "json": 512}
"""The most messages that go to one partition in a row. Small ones need company to fill a Kafka batch."""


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

    With `id_name`, a JSON message's key is its id, which then chooses its partition.
    `rate` is in rows a second. With `create`, a topic that does not exist is made, with `partitions` partitions.
    """
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"the rate must be a positive number of rows a second, not {rate}. (--rate)")
    connection = Connection.parse(uri, options)
    with connection.admin() as admin:
        if create:
            _create(connection, admin, partitions)
        targets, sender = list(settled_survey(connection, admin).spans), Sender(connection, admin)
    turns = _turns(targets, _LONGEST_TURN[format])
    # A compacted topic refuses a message without a key, and keeps only the last of those that share one.
    run = secrets.token_hex(4).encode()
    keys = (b"%b-%d" % (run, number) for number in count())
    with closing(sender):
        try:
            for piece in _paced((typed(table, id_name) for table in tables if len(table)), rate):
                keyed = format == "json" and id_name in piece.column_names
                ids = iter(piece[id_name].cast(pa.string()).to_pylist() if keyed else ())
                for message, rows in WRITERS[format](piece, sender.room):
                    if own := next(ids, None):
                        sender.send(message, own.encode(), rows)
                    else:
                        sender.send(message, next(keys), rows, next(turns))
            sender.confirm()
        except errors.KafkaError as error:
            raise JobError(
                f"Kafka at {connection.servers} confirmed the first {sender.confirmed:,} rows and then failed "
                f"({error}). Some later rows may have arrived too."
            ) from None
    return sender.confirmed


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
