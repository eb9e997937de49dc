"""Whether a topic is still the one that a job has read: not recreated, not truncated, and with nothing unread gone."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, NamedTuple

import xxhash
from kafka import KafkaConsumer

from tlstream.errors import InputError
from tlstream.io.blocks import Progress, Span
from tlstream.io.codecs.frames import Unreadable
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.consuming import UNKNOWN_EPOCH, Message, browse, browser
from tlstream.io.kafka.survey import Survey


class Position(NamedTuple):
    offset: int
    """The next to read."""
    epoch: int = UNKNOWN_EPOCH
    """The leader epoch of the last message read. Stores from before 0.3 do not know it."""


def positions_in(progress: Progress, topic: str, mark: Any = None) -> dict[int, Position]:
    """How far each partition of `topic` that has been begun is read.

    >>> positions_in({"wine/2": [(0, 40)], "beer/0": [(0, 7)]}, "wine", {"epochs": {"wine/2": 1}})
    {2: Position(offset=40, epoch=1)}
    """
    epochs, positions = (mark or {}).get("epochs", {}), {}
    for split, spans in progress.items():
        name, _, number = split.rpartition("/")
        if spans and name == topic and number.isdigit():
            positions[int(number)] = Position(spans[-1][1], epochs.get(split, UNKNOWN_EPOCH))
    return positions


def first_readable(connection: Connection, consumer: KafkaConsumer, partition: int, span: Span) -> Message | None:
    messages = browse(connection, consumer, partition, span)
    return next((each for each in messages if not isinstance(each.value, Unreadable)), None)


def fingerprint(message: Message | None) -> list[Any] | None:
    """A message's offset and hash, by which to know its partition again."""
    if message is None or isinstance(message.value, Unreadable):
        return None
    return [message.offset, xxhash.xxh3_64_hexdigest(b"%d %b" % (message.timestamp or 0, message.value or b""))]


def require_same_topic(connection: Connection, mark: Any, positions: Mapping[int, Position], now: Survey) -> None:
    """Offsets start again in a topic that was deleted and made anew, so reading on would skip its first rows."""
    for partition, (offset, epoch) in positions.items():
        if partition not in now.epochs:
            raise replaced(connection, f"its partition {partition} is gone")
        end = now.spans.get(partition, (0, offset))[1]
        # After an election a shorter log is a truncation, which `divergence` deals with.
        if offset > end and not UNKNOWN_EPOCH < epoch < now.epochs[partition]:
            raise replaced(connection, f"partition {partition} ends at offset {end}, but was read up to {offset}")
    if not mark or not any(position.offset for position in positions.values()):
        return
    if mark["identity"] and now.identity:
        if mark["identity"] != now.identity:
            raise replaced(connection, "its id has changed")
        return
    with connection.explained(), browser(connection) as consumer:
        for partition in positions.keys() & now.spans.keys():
            known = mark["partitions"].get(str(partition), {}).get("fingerprint")
            if not known or not now.spans[partition][0] <= known[0] < now.spans[partition][1]:
                continue
            # Compaction may remove the message, but cannot put another in its place.
            found = fingerprint(first_readable(connection, consumer, partition, (known[0], known[0] + 1)))
            if found not in (known, None) and divergence(connection, partition, positions[partition], now) is None:
                raise replaced(connection, f"partition {partition} has another message at offset {known[0]}")


def divergence(connection: Connection, partition: int, position: Position, now: Survey) -> int | None:
    """The offset from which the broker's log is no longer what was read, after an unclean election; or None.

    A leader that lacked the last messages writes others in their place, under its own and higher epoch.
    """
    if position.epoch == UNKNOWN_EPOCH or partition not in now.spans or now.epochs[partition] == position.epoch:
        return None
    first, stop = now.spans[partition][0], min(position.offset, now.spans[partition][1])
    with connection.explained(), browser(connection) as consumer:

        def is_past_the_old(offset: int) -> bool:
            message = next(browse(connection, consumer, partition, (offset, stop)), None)
            return message is None or message.leader_epoch > position.epoch

        if first < stop and is_past_the_old(stop - 1):
            start = bisect_left(range(stop), True, first, key=is_past_the_old)
            if next(browse(connection, consumer, partition, (start, stop)), None):
                return start
    return stop if stop < position.offset else None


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


def truncated(connection: Connection, partition: int, lost: Span) -> InputError:
    return InputError(
        f"offsets {lost[0]} to {lost[1] - 1} of {connection.topic}/{partition} were truncated by the broker after they "
        "were read, as in an unclean leader election, and other messages take their place. To keep what was learned "
        "and read those too, run with --kafka-on-deleted skip."
    )
