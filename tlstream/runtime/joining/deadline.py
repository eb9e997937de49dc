"""`--unlabelled-as`: a row that gets no label in time takes a class."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from tlstream.store.waiting.columns import Rank, label_table, now_ms, with_columns
from tlstream.store.waiting.log import Segment
from tlstream.store.waiting.room import WaitingRoom


class Deadline:
    """It stores nothing of its own: the label that a row is given is what stops it from being given another."""

    def __init__(self, room: WaitingRoom, label: Any, seconds: float) -> None:
        self.room, self.label, self.milliseconds = room, label, seconds * 1000
        self._oldest_open: WeakKeyDictionary[Segment, float] = WeakKeyDictionary()

    def overdue(self, segment: Segment) -> pa.Table | None:
        """Labels for the rows of a segment whose time has run out since it was last looked at."""
        since, until = self._oldest_open.get(segment, 0), now_ms() - self.milliseconds
        if since > until:
            return None
        rows = segment.table()
        at = rows["at"].to_numpy()
        self._oldest_open[segment] = at[at > until].min() if at.max() > until else np.inf
        rows = self.unlabelled(rows.select(["key", "row", "labelled"]).filter((since <= at) & (at <= until)))
        labels = label_table(rows["key"].to_numpy(), np.full(len(rows), self.label), rank=Rank.ASSUMED)
        return with_columns(labels, row=rows["row"]) if rows else None

    def unlabelled(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~rows["labelled"].to_numpy() & (self.room.ranks(rows["row"].to_numpy()) == Rank.WITHDRAWN))
