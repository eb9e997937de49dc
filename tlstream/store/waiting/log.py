"""An append-only table in Arrow segments, under a disk budget, in which entries are found by a 64-bit column."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tlstream.store.manifest import SegmentEntry
from tlstream.store.parts import from_ipc, table_part
from tlstream.store.store import DamagedError, Store
from tlstream.store.waiting.columns import stacked
from tlstream.store.writer import Writer

SEGMENT_BYTES = 8 << 20
"""A log is written and evicted a segment at a time, so this bounds the cost of both."""
HELD_SEGMENTS = 16
"""So many of the newest segments stay in memory while they are small enough to be fused with the next."""


@dataclass(eq=False)
class Segment:
    store: Store
    rows: int
    bytes: int
    at: float
    file: str | None = None
    held: pa.Table | None = None
    _indexes: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def table(self) -> pa.Table:
        if self.held is not None:
            return self.held
        assert self.file
        try:
            return from_ipc(self.store.fetch(self.file, mapped=True))
        except DamagedError as error:
            raise DamagedError(
                f"{error}, and it holds waiting rows or labels. Run with --from-version: from a version before them "
                "they are read again, and from the latest the job goes on without them."
            ) from None

    def locate(self, wanted: np.ndarray, by: str) -> tuple[np.ndarray, np.ndarray]:
        """For sorted distinct values: the places in `wanted` of those that are here, and the last row with each."""
        if by not in self._indexes:
            column = self.table()[by].to_numpy()
            # Several times faster than np.unique, whose sort is stable.
            order = np.argsort(column)
            starts = np.flatnonzero(np.r_[True, np.diff(column[order]) != 0])
            self._indexes[by] = column[order[starts]], np.maximum.reduceat(order, starts).astype(np.int32)
        values, rows = self._indexes[by]
        if len(values) < len(wanted):
            places = np.searchsorted(wanted, values).clip(max=len(wanted) - 1)
            hit = wanted[places] == values
            return places[hit], rows[hit]
        places = np.searchsorted(values, wanted).clip(max=len(values) - 1)
        hit = values[places] == wanted
        return np.flatnonzero(hit), rows[places[hit]]


class Log:
    """Beyond the budget the oldest segments go, after `on_eviction` has seen each."""

    def __init__(self, store: Store, entries: Sequence[SegmentEntry] = (), budget: float = np.inf) -> None:
        self.store, self.budget = store, budget
        self.segments = [Segment(store, **entry) for entry in entries]
        self.segment_bytes = min(SEGMENT_BYTES, budget / 8)
        self.on_eviction: Callable[[Segment], None] | None = None

    @classmethod
    def chain(cls, *logs: "Log") -> "Log":
        """Several logs to search as one, the oldest first."""
        chained = cls(logs[0].store)
        chained.segments = [segment for log in logs for segment in log.segments]
        return chained

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @property
    def bytes(self) -> int:
        return sum(segment.bytes for segment in self.segments)

    @property
    def unwritten_bytes(self) -> int:
        return sum(segment.bytes for segment in self.segments if segment.file is None)

    def append(self, table: pa.Table, *, evict: bool = True) -> None:
        if not len(table):
            return
        step = max(1, int(len(table) * self.segment_bytes / table.nbytes))
        for start in range(0, len(table), step):
            self._push(table.slice(start, step), time.time())
        if evict:
            self.evict()

    def evict(self) -> None:
        excess = self.bytes - self.budget
        while excess > 0 and self.segments:
            oldest = self.segments.pop(0)
            excess -= oldest.bytes
            if self.on_eviction:
                self.on_eviction(oldest)

    def _push(self, table: pa.Table, at: float) -> None:
        """Fuse segments of like size, as a binary counter carries: few files, and few rewrites of a row."""
        while self.segments and self.segments[-1].bytes <= min(2 * table.nbytes, self.segment_bytes - table.nbytes):
            last = self.segments.pop()
            table, at = stacked([last.table(), table]).combine_chunks(), last.at
        self.segments.append(Segment(self.store, len(table), table.nbytes, at, held=table))

    def find(
        self, values: np.ndarray, columns: list[str] | None = None, by: str = "key"
    ) -> tuple[np.ndarray, pa.Table | None]:
        """The places in `values` of those that are in the column `by`, in order, and the latest entry for each."""
        if not self.segments or not len(values):
            return np.empty(0, np.intp), None
        wanted, distinct = np.unique(values, return_inverse=True)
        slot, count, tables = np.full(len(wanted), -1), 0, []
        for segment in reversed(self.segments):
            places, rows = segment.locate(wanted, by)
            new = slot[places] < 0
            if new.any():
                tables.append(_selected(segment.table(), columns).take(rows[new]))
                slot[places[new]] = count + np.arange(new.sum())
                count += new.sum()
            if count == len(wanted):
                break
        found = np.flatnonzero(slot[distinct] >= 0)
        return found, stacked(tables).take(slot[distinct[found]]) if tables else None

    def history(self, values: np.ndarray, columns: list[str] | None = None, by: str = "key") -> pa.Table | None:
        """Every entry with one of `values` in the column `by`, oldest first."""
        wanted, tables = np.unique(values), []
        for segment in self.segments if len(wanted) else ():
            if len(here := segment.locate(wanted, by)[0]):
                table = segment.table()
                tables.append(_selected(table, columns).filter(np.isin(table[by].to_numpy(), wanted[here])))
        return stacked(tables) if tables else None

    def drop_unreadable(self, *, and_older: bool) -> int:
        """Take out the segments that are damaged or gone, and return how many entries that loses."""
        before, sound = self.rows, []
        for segment in self.segments:
            try:
                segment.table()
                sound.append(segment)
            except (DamagedError, FileNotFoundError):
                sound = [] if and_older else sound
        self.segments = sound
        return before - self.rows

    def write(self, writer: Writer) -> list[SegmentEntry]:
        """Put new segments in the store, and return the log's entries for a manifest."""
        entries: list[SegmentEntry] = []
        for place, segment in enumerate(self.segments):
            if segment.file is None or segment.file in self.store.overlay:
                (segment.file,) = writer.put(table_part(segment.table()))["files"].values()
            if segment.bytes > self.segment_bytes / 2 or place < len(self.segments) - HELD_SEGMENTS:
                segment.held = None
            entries.append({"file": segment.file, "rows": segment.rows, "bytes": segment.bytes, "at": segment.at})
        return entries


def _selected(table: pa.Table, columns: list[str] | None) -> pa.Table:
    return table if columns is None else table.select([name for name in columns if name in table.column_names])
