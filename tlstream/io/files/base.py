"""What files of every format share: the fingerprint that shows a change (`Mark`), partitions, and the reader."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa
import xxhash

from tlstream.errors import InputError
from tlstream.io.blocks import Block, Progress
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.io.files.sharding import Share, block_rows
from tlstream.tables import values
from tlstream.tables.encoders import dates
from tlstream.tables.limits import MAX_COLUMNS

Mark = dict[str, Any]
"""A file's `stamp`, its `bytes`, their `hash`, its `positions`, and any position from which it is `unfinished`."""

log = logging.getLogger("tlstream")

_SAMPLED_BLOCKS = 8
"""Bounds a sample's memory, since wide rows make short blocks."""

_HASHED_PER_BLOCK = 2**24
"""A file that keeps growing is hashed again only so often that each block read pays for this many bytes."""

_REHASHED_BYTES = 2**28
"""A larger file is trusted if its size and time of writing are as they were."""


class FileInput(ABC):
    """One file, which is one split. See `tlstream.io.blocks.Input`."""

    typed = True
    """Whether the format tells numbers from text."""

    def __init__(self, location: Location, options: ReadOptions, turn: int, own: list[str] | None, width: int) -> None:
        if own is not None and len(own) > MAX_COLUMNS:
            raise InputError(f"{location.label} has {len(own):,} columns, and the limit is {MAX_COLUMNS:,}")
        self.location, self.options, self.turn = location, options, turn
        self.name, self.label = location.uri, location.label
        self.columns = None if own is None else own + [key for key, _ in location.partitions if key not in own]
        self.block_rows = block_rows(width)
        self.numeric: Sequence[str] = ()
        """Set it to `Schema.numeric(columns)`, and a CSV file parses those as it reads, which is faster."""

    @abstractmethod
    def _content(self) -> Iterator[bytes]:
        """The bytes that the mark is a hash of."""

    @abstractmethod
    def _positions(self, line_breaks: int) -> int: ...

    @abstractmethod
    def _sample(self, rows: int) -> pa.Table: ...

    @abstractmethod
    def _blocks(self, share: Share, mark: Mark) -> Iterator[Block]: ...

    def sample(self, rows: int) -> pa.Table:
        with self.location.reading():
            table = self._with_dates_and_partitions(self._sample(max(1, min(rows, _SAMPLED_BLOCKS * self.block_rows))))
        untyped = {key for key, _ in self.location.partitions} if self.typed else set(table.column_names)
        fields = [field.with_metadata(values.UNTYPED) if field.name in untyped else field for field in table.schema]
        table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields)) if untyped else table
        order = self.options.date_order
        return table.replace_schema_metadata({dates.ORDER_KEY: order}) if order else table

    def mark(self, earlier: Any, progress: Progress) -> Mark:
        earlier = earlier if progress.get(self.name) else None
        read_whole = earlier and "unfinished" not in earlier
        with self.location.reading():
            if read_whole and earlier["stamp"] == self.location.stamp() and earlier["stamp"][0] > _REHASHED_BYTES:
                return earlier
            mark, last = self._hashed(earlier)
            if (read_whole and earlier["bytes"] == mark["bytes"]) or not (line := self._unfinished(mark, last)):
                return mark
        log.warning("%s stops in the middle of a row, at line %d; a later run reads on from there", self.label, line)
        return mark | {"unfinished": line}

    def _hashed(self, earlier: Mark | None) -> tuple[Mark, bytes]:
        """The mark of the whole file, and its last byte. It must have done no more than grow since `earlier`."""
        stamp, digest, size, breaks, last = self.location.stamp(), xxhash.xxh3_128(), 0, 0, b""
        for chunk in self._content():
            cut = min(len(chunk), earlier["bytes"] - size) if earlier else len(chunk)
            digest.update(memoryview(chunk)[:cut])
            if earlier and cut < len(chunk):
                before = chunk[cut - 1 : cut] if cut else last
                if digest.hexdigest() != earlier["hash"] or not self._may_grow(earlier, before, chunk[cut : cut + 1]):
                    raise self._changed()
                digest.update(memoryview(chunk)[cut:])
                earlier = None
            size, breaks, last = size + len(chunk), breaks + self._line_breaks(chunk), chunk[-1:]
        if earlier and digest.hexdigest() != earlier["hash"]:
            raise self._changed()
        return {"stamp": stamp, "bytes": size, "hash": digest.hexdigest(), "positions": self._positions(breaks)}, last

    def _line_breaks(self, chunk: bytes) -> int:
        return 0

    def _may_grow(self, earlier: Mark, last: bytes, following: bytes) -> bool:
        """Whether the bytes that follow the `last` one of `earlier` leave the rows that were read as they were."""
        return False

    def _unfinished(self, mark: Mark, last: bytes) -> int | None:
        """The position of a row that is only partly written, in a file that ends with the byte `last`."""
        return None

    def _changed(self) -> InputError:
        return InputError(
            f"{self.name} has changed since rows were read from it; put it back as it was and add rows at its end "
            "or in a new file, or learn into a new store"
        )

    def size(self, mark: Any) -> int | None:
        return mark["positions"]

    def reader(self, progress: Progress, lane: int, lanes: int, mark: Any, *, follow: bool) -> "FileReader":
        share = Share(
            self.block_rows, lane, lanes, self.turn, [(low, high) for low, high in progress.get(self.name, [])]
        )
        unread = mark["positions"] - sum(high - low for low, high in share.done)
        return FileReader(self._checked_blocks(share, mark), max(0, unread) // lanes)

    def all_blocks(self) -> Iterator[Block]:
        """The whole file, in order. Nobody comes back for the rest, so that includes an unfinished last row."""
        with self.location.reading():
            mark, _ = self._hashed(None)
        return self._checked_blocks(Share(self.block_rows, 0, 1, self.turn, []), mark)

    def _checked_blocks(self, share: Share, mark: Mark) -> Generator[Block, None, None]:
        """A block is handed on only once the file is known to have stayed as it was while the block was read."""
        stamp, unchecked = mark["stamp"], 0
        with self.location.reading():
            blocks = self._blocks(share, mark)
            while True:
                block = next(blocks, None)
                unchecked += 1
                if self.location.is_local or block is None:
                    now = self.location.stamp()
                    patience = mark["bytes"] // _HASHED_PER_BLOCK if block is not None and now[0] > stamp[0] else 0
                    if now != stamp and unchecked > patience:
                        stamp, unchecked = self._hashed(mark)[0]["stamp"], 0
                if block is None:
                    return
                block.table = self._with_dates_and_partitions(block.table)
                yield block

    def _with_dates_and_partitions(self, table: pa.Table) -> pa.Table:
        if order := self.options.date_order:
            columns = [
                dates.in_order(values.plain(column), order) if values.is_text(column.type) else column
                for column in table.columns
            ]
            table = pa.Table.from_arrays(columns, table.column_names)
        for key, value in self.location.partitions:
            if key not in table.column_names:
                table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        return table


class FileReader:
    """Hands out one block a call. See `tlstream.io.blocks.Reader`."""

    def __init__(self, blocks: Generator[Block, None, None], unread: int) -> None:
        self.finished = False
        self._blocks, self._unread = blocks, unread

    def poll(self, timeout: float) -> list[Block]:
        if (block := next(self._blocks, None)) is None:
            self.finished = True
            return []
        self._unread -= block.span[1] - block.span[0]
        return [block]

    def lag(self) -> int | None:
        return 0 if self.finished else max(0, self._unread)

    def trouble(self) -> str | None:
        return None

    def close(self) -> None:
        self._blocks.close()
