"""A member of a consumer group: the group deals the partitions out, and remembers how far each has been read."""

import logging
import time
from contextlib import suppress

from kafka import OffsetAndMetadata, TopicPartition, errors

from tlstream.errors import InputError
from tlstream.io.kafka.consuming import UNKNOWN_EPOCH, DamagedBatchError, Poller, Run, browser, damaged_run
from tlstream.io.kafka.continuity import deleted
from tlstream.io.kafka.survey import Survey
from tlstream.io.kafka.topic import Topic

log = logging.getLogger("tlstream")

POLL_SECONDS = 0.1
SESSION_MS = 10_000
"""How long the partitions of a member that was killed wait for another."""
CHECK_SECONDS = 5.0
"""A consumer cannot tell a dead broker from a quiet one, so an idle member asks this often."""


class Membership:
    """Call `commit` once what `poll` gave has been dealt with. Failures that may pass are UnreachableErrors."""

    def __init__(self, topic: Topic, group: str) -> None:
        self._topic, self._connection, self._group = topic, topic.connection, group
        self._committed: dict[TopicPartition, int] = {}
        self._pending: dict[TopicPartition, OffsetAndMetadata] = {}
        self._heard_at = time.monotonic()
        self._damaged = False
        self._join()

    def _join(self) -> None:
        self._poller = Poller(
            self._connection,
            group_id=self._group,
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=SESSION_MS // 10,
            # This is how soon a new partition is noticed.
            metadata_max_age_ms=30_000,
        )
        self._poller.consumer.subscribe([self._connection.topic])

    def poll(self) -> list[tuple[str, Run]]:
        """Each partition's next messages, with the name of its split."""
        with self._connection.explained():
            runs = self._fetch()
        if runs:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > CHECK_SECONDS:
            self._topic.survey()
            self._heard_at = time.monotonic()
        return [(f"{place.topic}/{place.partition}", run) for place, run in runs.items()]

    def _fetch(self) -> dict[TopicPartition, Run]:
        consumer = self._poller.consumer
        try:
            fetched = self._poller.poll(POLL_SECONDS)
        except errors.NoOffsetForPartitionError as error:
            consumer.seek_to_beginning(*error.args[0])
            return {}
        except errors.OffsetOutOfRangeError as error:
            self._come_within_range(error.args[0])
            return {}
        except errors.LogTruncationError as error:
            for place, divergent in error.divergent_offsets.items():
                log.warning("the broker has truncated %s/%d; reading on from where its log changed", *place)
                consumer.seek(place, divergent.offset) if divergent else consumer.seek_to_beginning(place)
            return {}
        except DamagedBatchError:
            return self._past_damage()
        for place, messages in fetched.items():
            self._pending[place] = OffsetAndMetadata(messages[-1].offset + 1, "", messages[-1].leader_epoch)
        for place in consumer.assignment() - fetched.keys():
            # The markers of transactions move a position on with no message.
            with suppress(errors.KafkaError):
                if (at := consumer.position(place, timeout_ms=0)) not in (None, self._committed.get(place)):
                    self._pending[place] = OffsetAndMetadata(at, "", UNKNOWN_EPOCH)
        return {place: Run.of((some[0].offset, some[-1].offset + 1), some) for place, some in fetched.items()}

    def _come_within_range(self, offsets: dict[TopicPartition, int]) -> None:
        spans = self._topic.survey().spans
        for place, offset in offsets.items():
            first, end = spans.get(place.partition, (offset, offset))
            if first <= offset <= end:
                continue
            if self._topic.options.on_deleted == "stop":
                if offset < first:
                    raise deleted(self._connection, place.partition, (offset, first))
                raise InputError(
                    f"the group {self._group!r} has read {place.topic}/{place.partition} up to offset {offset}, but it "
                    f"ends at {end}: it was recreated or truncated. To score it from its start, run with "
                    "--kafka-on-deleted skip."
                )
            log.warning("offset %d of %s/%d is gone; reading on from %d", offset, *place, first)
            self._poller.consumer.seek(place, first)

    def _past_damage(self) -> dict[TopicPartition, Run]:
        self._damaged, spans, runs = True, self._topic.survey().spans, {}
        with browser(self._connection) as consumer:
            for place in self._poller.consumer.assignment():
                start = self._poller.consumer.position(place, timeout_ms=0)
                if start is not None and place.partition in spans:
                    unread = (start, spans[place.partition][1])
                    span, lost = damaged_run(self._connection, consumer, place.partition, unread)
                    runs[place], self._pending[place] = (
                        Run.of(span, lost),
                        OffsetAndMetadata(span[1], "", UNKNOWN_EPOCH),
                    )
        return runs

    def commit(self) -> None:
        pending, self._pending = self._pending, {}
        # If the partitions are being dealt anew, whoever gets these reads them again.
        with self._connection.explained(), suppress(errors.CommitFailedError, errors.RebalanceInProgressError):
            if pending:
                self._poller.consumer.commit(pending, timeout_ms=SESSION_MS)
                self._committed |= {place: at.offset for place, at in pending.items()}
        if self._damaged:
            self.close()
            self._join()
            self._damaged = False

    def has_reached(self, goal: Survey) -> bool:
        """Whether the group as a whole has committed every offset that the topic had at `goal`."""
        consumer = self._poller.consumer
        ends = {TopicPartition(self._connection.topic, p): end for p, (first, end) in goal.spans.items() if first < end}
        behind = [place for place, end in ends.items() if self._committed.get(place, 0) < end]
        if consumer.assignment().intersection(behind):
            return False
        with self._connection.explained():
            return all((consumer.committed(place, timeout_ms=SESSION_MS) or 0) >= ends[place] for place in behind)

    def close(self) -> None:
        self._poller.consumer.close(autocommit=False, timeout_ms=2000)
