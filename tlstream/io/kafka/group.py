"""Copy a job's progress to a consumer group, for lag monitors. The store, not the group, says where to resume."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors

from tlstream.errors import InputError
from tlstream.io.kafka.connection import Connection

log = logging.getLogger(__name__)


class GroupPublisher:
    """Sends the newest offsets from a thread. Python waits for that thread at exit, so the last ones arrive."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._connection, self._group = connection, group
        self._thread = ThreadPoolExecutor(1, "consumer group")
        self._queued: Future[None] | None = None
        self._admin: KafkaAdminClient | None = None
        self._sent: dict[int, int] = {}
        self._refused = False

    def publish(self, positions: dict[int, int]) -> None:
        if self._queued:
            self._queued.cancel()
        self._queued = self._thread.submit(self._send, positions)

    def _send(self, positions: dict[int, int]) -> None:
        offsets = {
            TopicPartition(self._connection.topic, p): OffsetAndMetadata(at, "", -1) for p, at in positions.items()
        }
        # A cluster sets up its offsets topic when it is first asked, and meanwhile refuses.
        for pause in (0.1, 0.2, 0.4, 0.8, 1.6):
            if positions == self._sent:
                return
            try:
                self._admin = self._admin or self._connection.admin()
                for outcome in self._admin.alter_group_offsets(self._group, offsets).values():
                    if outcome is not errors.NoError:
                        raise outcome()
                self._sent = positions
            except (errors.KafkaError, InputError) as error:
                if self._admin:
                    self._admin.close()
                self._admin = None
                # The readers report a broker that is out of reach.
                if not isinstance(error, errors.BrokerResponseError):
                    return
                if not isinstance(error, errors.RetriableError):
                    if not self._refused:
                        log.warning("the consumer group %r refuses this job's progress: %s", self._group, error)
                    self._refused = True
                    return
                time.sleep(pause)


publisher = cache(GroupPublisher)
