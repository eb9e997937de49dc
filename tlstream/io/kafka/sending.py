"""Send messages to a topic, and know which have arrived."""

from collections import deque
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from tlstream.io.kafka.connection import Connection

USUAL_LIMIT = 1_000_000
"""Kafka's default. Larger messages are no faster, so a more generous topic is not taken at its word."""
_ENVELOPE_BYTES = 384
"""Room for the headers of a batch and of a message, and for a key."""
_UNCONFIRMED_BYTES = 8 << 20
"""The most that may be on its way to the broker, so that a slow one cannot fill the memory."""
_RECEIPT_BYTES = 1024
"""About what the producer holds for each message besides its value."""


class Sender:
    """A producer that holds a bounded number of bytes, where kafka-python's would queue without bound."""

    def __init__(self, connection: Connection, admin: KafkaAdminClient) -> None:
        limit = _size_limit(connection, admin)
        self.room = limit - _ENVELOPE_BYTES
        """The most bytes that a message's value may have."""
        self.confirmed = 0
        """How many rows the broker has confirmed, with none missing before them."""
        self._topic, self._held = connection.topic, 0
        self._unconfirmed: deque[tuple[Any, int, int]] = deque()
        self._producer = connection.producer(
            batch_size=min(limit, 1 << 18), linger_ms=5, max_request_size=2 * limit, delivery_timeout_ms=60_000
        )

    def send(self, message: bytes, key: bytes, rows: int, partition: int | None = None) -> None:
        """Without a `partition`, the key chooses one as in any of Kafka's clients."""
        size = len(message) + _RECEIPT_BYTES
        self._unconfirmed.append((self._producer.send(self._topic, message, key, partition=partition), size, rows))
        self._held += size
        self.confirm(_UNCONFIRMED_BYTES)

    def confirm(self, down_to: int = 0) -> None:
        """Wait until at most so many bytes are unconfirmed. A message that cannot be delivered raises KafkaError."""
        while self._held > down_to:
            receipt, size, rows = self._unconfirmed.popleft()
            receipt.get()
            self.confirmed, self._held = self.confirmed + rows, self._held - size

    def close(self) -> None:
        with suppress(errors.KafkaTimeoutError):
            self._producer.close(timeout=5)


def _size_limit(connection: Connection, admin: KafkaAdminClient) -> int:
    resource = ConfigResource(ConfigResourceType.TOPIC, connection.topic, ["max.message.bytes"])
    try:
        settings = admin.describe_configs([resource], config_filter="all")["topic"][connection.topic]
        return min(int(settings["max.message.bytes"]["value"]), USUAL_LIMIT)
    except (errors.KafkaError, LookupError, TypeError):
        # The right to write does not include the right to read a topic's settings, and some services lack the request.
        return USUAL_LIMIT
