"""Rows that wait for labels, and labels that wait for rows: logs of Arrow segments under a disk budget."""

import os
import time
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.store.backends import Folder
from tlstream.store.parts import from_ipc, table_part
from tlstream.store.store import Store
from tlstream.store.writer import Writer

SEGMENT_BYTES = 8 << 20


def feature_columns(X: Any) -> dict[str, pa.Array]:
    """A feature matrix as table columns; `features` is the way back."""
    if sparse.issparse(X):
        offsets = X.indptr.astype(np.int32)
        parts = {"indices": X.indices.astype(np.int32), "values": X.data}
        return {name: pa.ListArray.from_arrays(offsets, values) for name, values in parts.items()}
    return {"values": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])}


def features(rows: pa.Table, width: int) -> Any:
    values = rows["values"].combine_chunks()
    flat = values.flatten().to_numpy().copy()
    if "indices" not in rows.column_names:
        return flat.reshape(len(rows), width)
    indices = rows["indices"].combine_chunks().flatten().to_numpy().copy()
    offsets = values.offsets.to_numpy()
    return sparse.csr_matrix((flat, indices, offsets - offsets[0]), shape=(len(rows), width))


def stamp_columns(count: int, split: str, sent: np.ndarray | None) -> dict[str, np.ndarray]:
    """Where some labels came from, and when they were sent (0 if unknown)."""
    splits = np.full(count, zlib.crc32(os.fsencode(split)), np.uint32)
    return {"split": splits, "sent": np.zeros(count, np.int64) if sent is None else sent}


def label_table(keys: np.ndarray, y: np.ndarray, split: str, sent: np.ndarray | None) -> pa.Table:
    label = pa.FixedSizeListArray.from_arrays(y.ravel(), y.shape[1]) if y.ndim > 1 else y
    return pa.table({"key": keys, "label": label, **stamp_columns(len(keys), split, sent)})


def label_values(labels: pa.Table) -> np.ndarray:
    column = labels["label"].combine_chunks()
    if pa.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy().reshape(-1, column.type.list_size)
    return column.to_numpy(zero_copy_only=False)


@dataclass
class Segment:
    """Part of a log. It stays in memory until it is both written and too large to be fused with the next."""

    store: Store
    rows: int
    bytes: int
    at: float
    file: str | None = None
    held: pa.Table | None = None

    def table(self) -> pa.Table:
        if self.held is not None:
            return self.held
        assert self.file
        files = self.store.files
        mapped = isinstance(files, Folder) and pa.memory_map(str(files.root / self.file))
        return from_ipc(mapped or files.read(self.file))

    @cached_property
    def index(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys in order, and the last row that has each."""
        keys, from_end = np.unique(self.table()["key"].to_numpy()[::-1], return_index=True)
        return keys, (self.rows - 1 - from_end).astype(np.int32)

    def locate(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For sorted distinct keys: the places in `wanted` of those that are here, and their rows."""
        keys, rows = self.index
        if len(keys) < len(wanted):
            places = np.searchsorted(wanted, keys).clip(max=len(wanted) - 1)
            hit = wanted[places] == keys
            return places[hit], rows[hit]
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        hit = keys[places] == wanted
        return np.flatnonzero(hit), rows[places[hit]]


class Log:
    """An append-only table with a `key` column. Beyond the budget, the oldest segments go."""

    def __init__(self, store: Store, entries: list[dict[str, Any]], budget: float = np.inf) -> None:
        self.store, self.budget = store, budget
        self.segments = [Segment(store, **entry) for entry in entries]
        self.segment_bytes = min(SEGMENT_BYTES, budget / 8)

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @property
    def bytes(self) -> int:
        return sum(segment.bytes for segment in self.segments)

    @property
    def unwritten_bytes(self) -> int:
        return sum(segment.bytes for segment in self.segments if segment.file is None)

    def append(self, table: pa.Table) -> None:
        if not len(table):
            return
        step = max(1, int(len(table) * self.segment_bytes / table.nbytes))
        for start in range(0, len(table), step):
            self._push(table.slice(start, step), time.time())
        excess = self.bytes - self.budget
        while excess > 0 and self.segments:
            excess -= self.segments.pop(0).bytes

    def _push(self, table: pa.Table, at: float) -> None:
        """Fuse segments of like size, as a binary counter carries: few files, and few rewrites of a row."""
        while self.segments and self.segments[-1].bytes <= min(2 * table.nbytes, self.segment_bytes - table.nbytes):
            last = self.segments.pop()
            table, at = pa.concat_tables([last.table(), table], promote_options="permissive").combine_chunks(), last.at
        self.segments.append(Segment(self.store, len(table), table.nbytes, at, held=table))

    def drop_last(self, rows: int) -> None:
        while rows > 0 and self.segments:
            last = self.segments.pop()
            rows -= last.rows
            if rows < 0:
                self._push(last.table().slice(0, -rows), last.at)

    def find(self, keys: np.ndarray, columns: list[str]) -> tuple[np.ndarray, pa.Table | None]:
        """The places in `keys` of those that are in the log, in order, and the latest row for each."""
        if not self.segments or not len(keys):
            return np.empty(0, np.intp), None
        wanted, distinct = np.unique(keys, return_inverse=True)
        slot, count, tables = np.full(len(wanted), -1), 0, []
        for segment in reversed(self.segments):
            places, rows = segment.locate(wanted)
            new = slot[places] < 0
            if new.any():
                table = segment.table()
                tables.append(table.select([name for name in columns if name in table.column_names]).take(rows[new]))
                slot[places[new]] = count + np.arange(new.sum())
                count += new.sum()
            if count == len(wanted):
                break
        found = np.flatnonzero(slot[distinct] >= 0)
        if not tables:
            return found, None
        return found, pa.concat_tables(tables, promote_options="permissive").take(slot[distinct[found]])

    def write(self, writer: Writer) -> list[dict[str, Any]]:
        """Put new segments in the store, and return the log's entries for a manifest."""
        for place, segment in enumerate(self.segments):
            if segment.file is None:
                (segment.file,) = writer.put(table_part(segment.held))["files"].values()
            if segment.bytes > self.segment_bytes / 2 or place < len(self.segments) - 16:
                segment.held = None
        return [{"file": s.file, "rows": s.rows, "bytes": s.bytes, "at": s.at} for s in self.segments]
