"""What every input, file or topic, hands to a job: blocks of rows that know where they came from.

An input has one or more *splits* (a file; a topic's partitions), and each record has an integer *position* in its
split (a line or row number; an offset). Progress is the set of positions consumed, so it does not depend on how
many workers read them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Span = tuple[int, int]
"""The positions from the first up to, and not including, the second."""

Progress = Mapping[str, list[Span]]
"""For each split, the sorted and disjoint spans already consumed."""


def join_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort spans and fuse those that touch.

    >>> join_spans([(4, 6), (0, 2), (2, 3)])
    [(0, 3), (4, 6)]
    """
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        elif start < stop:
            joined.append((start, stop))
    return joined


class Reject(NamedTuple):
    """A record that cannot be used. The reason quotes none of its values."""

    position: int
    reason: str


@dataclass
class Block:
    """Every record of `split` within `span`: each is a row of `table` or one of `rejects`."""

    split: str
    span: Span
    table: pa.Table
    positions: np.ndarray
    """The position of each row of `table`."""
    rejects: list[Reject] = field(default_factory=list)
    within: np.ndarray | None = None
    """Where a position can hold several rows (a Kafka message), each row's index there."""
    sent: np.ndarray | None = None
    """When each row was sent, in milliseconds, if the input knows."""
    mends: np.ndarray | None = None
    """Which rows are a database's change events: each replaces whatever row was sent before under its id."""
    keys: pa.Array | None = None
    """The id that the input itself gives each row (a change event's key), or null. It comes before a default id."""
    epoch: int | None = None
    """For a topic, the leader epoch of the last message read (-1 if unknown). Its split's progress ends here."""

    def filter(self, mask: np.ndarray) -> "Block":
        within, sent, mends = (None if own is None else own[mask] for own in (self.within, self.sent, self.mends))
        table, keys = self.table.filter(mask), None if self.keys is None else self.keys.filter(mask)
        return replace(
            self, table=table, positions=self.positions[mask], within=within, sent=sent, mends=mends, keys=keys
        )

    def default_ids(self, name: str) -> pa.Array:
        """A row's key, or else NAME:POSITION, and for a message's rows after the first, NAME:POSITION:INDEX."""
        parts = (
            [self.positions] if self.within is None else [self.positions, pa.array(self.within, mask=self.within == 0)]
        )
        places = pc.binary_join_element_wise(
            name, *(pc.cast(part, pa.string()) for part in parts), ":", null_handling="skip"
        )
        return places if self.keys is None else pc.coalesce(self.keys, places)


class Reader(Protocol):
    """One worker's share of an input."""

    @property
    def finished(self) -> bool: ...

    def poll(self, timeout: float) -> list[Block]:
        """A bounded number of next blocks, or none if nothing came within `timeout` seconds."""

    def lag(self) -> int | None:
        """How many of this share's records are still unread, if that is known."""

    def trouble(self) -> str | None:
        """Why the reader is waiting, if it is not simply that the input is quiet."""

    def close(self) -> None: ...


class Input(Protocol):
    """A file or a topic. It holds no connection, so it can be sent to a worker."""

    name: str
    """What identifies the input from run to run: no broker address, no credentials."""

    label: str
    """A short name for messages and default row ids."""

    def sample(self, rows: int) -> pa.Table:
        """About `rows` rows drawn across the whole input, the same each time; all of them if there are fewer."""

    def mark(self, earlier: Any, progress: Progress) -> Any:
        """Check that the input can be read on from `progress`, and return JSON data on how it stands now.

        `earlier` is the mark from the run before, or None. Raises InputError if consumed rows have changed or
        unread ones are gone.
        """

    def size(self, mark: Any) -> int | None:
        """About how many positions lie before `mark`, for a progress bar."""

    def reader(self, progress: Progress, lane: int, lanes: int, mark: Any, *, follow: bool) -> Reader:
        """Read share `lane` of `lanes`, leaving out what `progress` holds. The shares are disjoint and complete.

        The reader finishes at `mark`, unless the input is a topic and `follow` is set.
        """
