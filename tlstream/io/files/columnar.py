"""Parquet and Arrow IPC files. A position is a row's number, from 1."""

import mmap
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tlstream.io.blocks import Block, Span
from tlstream.io.files.base import FileInput, Mark
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.io.files.sharding import MAX_BLOCK_ROWS, MIN_BLOCK_ROWS, EvenSample, Share
from tlstream.tables import values
from tlstream.tables.frames import flattened

Batches = Iterator[tuple[int, pa.RecordBatch]]
"""Batches, each with the ordinal of its first row."""

Wanted = Callable[[int, int], bool]
"""Whether any of some rows, given by the first ordinal and their count, is needed."""

_SAMPLED_VALUES = 2**27
"""A file with more values is sampled from the starts of some of its row groups, if it has enough of them."""

_SAMPLED_GROUPS = 64
"""Enough places to meet each class of a sorted file, at one read each."""

_RESIDENT_ROWS = 8 * MAX_BLOCK_ROWS
"""A mapped file's pages are given back this often. Else they stay resident, and memory grows with the file."""


class ColumnarFile(FileInput):
    def __init__(self, location: Location, options: ReadOptions, turn: int, schema: pa.Schema, width: int) -> None:
        self.schema = pa.schema(map(_without_views, schema))
        own = flattened(self.schema.empty_table()).column_names
        # pandas saves an index without a name as a column, which is none of the user's.
        self.index = [name for name in own if name.startswith("__index_level_")]
        self.nested = own != schema.names
        super().__init__(location, options, turn, [name for name in own if name not in self.index], width)

    @abstractmethod
    def _batches(self, wanted: Wanted) -> Batches: ...

    def _table(self, batches: list[pa.RecordBatch]) -> pa.Table:
        table = pa.Table.from_batches(batches, self.schema)
        table = flattened(table) if self.nested else table
        return table.drop_columns(self.index) if self.index else table

    def _content(self) -> Iterator[bytes]:
        with self.location.seekable() as file:
            yield from iter(lambda: file.read(2**21), b"")

    def _sample(self, rows: int) -> pa.Table:
        draw, kept = EvenSample(rows), []
        for first, batch in self._sampled_batches():
            kept.append(_taken(batch, draw.offer(first, len(batch))))
            if draw.crowded:
                kept = [_taken(pa.concat_batches(kept), draw.thin())]
        return self._table([_taken(pa.concat_batches(kept), draw.thin())] if kept else [])

    def _sampled_batches(self) -> Batches:
        return self._batches(lambda first, count: True)

    def _blocks(self, share: Share, mark: Mark) -> Iterator[Block]:
        def mine(first: int, count: int) -> Iterator[Span]:
            for block, start, stop in share.cuts(first, count):
                if share.owns(block):
                    yield from share.unread(first + start + 1, first + stop + 1)

        span = (0, 0)
        parts: list[pa.RecordBatch] = []
        for first, batch in self._batches(lambda first, count: any(mine(first, count))):
            for low, high in mine(first, len(batch)):
                if parts and low != span[1]:
                    yield self._block(span, parts)
                    parts = []
                span = (span[0] if parts else low, high)
                parts.append(batch.slice(low - first - 1, high - low))
                if (high - 1) % share.rows == 0:
                    yield self._block(span, parts)
                    parts = []
        if parts:
            yield self._block(span, parts)

    def _block(self, span: Span, parts: list[pa.RecordBatch]) -> Block:
        return Block(self.name, span, self._table(parts), np.arange(*span))


def _without_views(field: pa.Field) -> pa.Field:
    """Arrow cannot yet pick rows out of the string views that Polars writes."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_without_views(kind.value_field)))
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return field.with_type(pa.dictionary(kind.index_type, pa.string()))
    if pa.types.is_binary_view(kind):
        return field.with_type(pa.binary())
    return field.with_type(pa.string()) if pa.types.is_string_view(kind) else field


def _taken(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return batch if len(rows) == len(batch) else batch.take(rows)


def _width(batch: pa.RecordBatch) -> int:
    """Values in a row, counting those inside lists."""
    columns = flattened(pa.table(batch)).columns
    lists = [column for column in columns if values.is_list(column.type)]
    return len(columns) + sum(len(values.plain(column).flatten()) for column in lists) // max(1, len(batch))


class ParquetFile(ColumnarFile):
    def __init__(self, location: Location, options: ReadOptions, turn: int) -> None:
        with _parquet(location) as file:
            schema, width = file.schema_arrow, file.metadata.num_columns
            if file.metadata.num_rows and any(map(pa.types.is_nested, schema.types)):
                width = _width(next(file.iter_batches(MIN_BLOCK_ROWS)))
        super().__init__(location, options, turn, schema, width)
        self.batch_rows = self.block_rows * min(8, max(1, 256 // max(1, width)))

    def _positions(self, line_breaks: int) -> int:
        with _parquet(self.location) as file:
            return file.metadata.num_rows

    def _batches(self, wanted: Wanted, whole: Callable[[int], bool] = lambda group: True) -> Batches:
        with _parquet(self.location) as file:
            first = 0
            for group in range(file.num_row_groups):
                count, start = file.metadata.row_group(group).num_rows, first
                first += count
                if count and wanted(start, count):
                    for batch in file.iter_batches(self.batch_rows, [group], use_threads=False):
                        yield start, batch if batch.schema.equals(self.schema) else batch.cast(self.schema)
                        start += len(batch)
                        if not whole(group) or not wanted(start, first - start):
                            break

    def _sampled_batches(self) -> Batches:
        with _parquet(self.location) as file:
            metadata = file.metadata
        groups = metadata.num_row_groups
        if metadata.num_rows * metadata.num_columns <= _SAMPLED_VALUES or groups < _SAMPLED_GROUPS // 4:
            return super()._sampled_batches()
        ends = np.cumsum([metadata.row_group(group).num_rows for group in range(groups)])
        chosen = set(ends[np.linspace(0, groups - 1, _SAMPLED_GROUPS).round().astype(int)].tolist())
        # The last group is read to its end, where a sorted file keeps its last class.
        return self._batches(lambda first, count: first + count in chosen, lambda group: group == groups - 1)


@contextmanager
def _parquet(location: Location) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        if location.compression:  # Parquet is read from its end.
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stack.enter_context(location.stream()), file)
        else:
            file = stack.enter_context(location.seekable())
        # Without a buffer size, a whole row group is held in memory.
        yield pq.ParquetFile(file, buffer_size=2**16 if location.is_local else 2**20, pre_buffer=False)


class ArrowFile(ColumnarFile):
    """The file format (Feather) or the stream format."""

    def __init__(self, location: Location, options: ReadOptions, turn: int) -> None:
        self.location = location
        with location.stream() as stream:
            # The file format is the stream format between a magic number and a footer.
            self.framed = stream.read(6) == b"ARROW1"
        schema, batches = self._open()
        first = next(batches, None)
        super().__init__(
            location, options, turn, schema, len(schema) if first is None else _width(first[:MIN_BLOCK_ROWS])
        )

    def _open(self, fields: list[int] | None = None) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        location, pages = self.location, None
        if location.compression:
            source = location.stream()
            source.read(8 * self.framed)
        elif location.is_local:
            with open(location.uri, "rb") as file:
                pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            source = pa.BufferReader(pages)
        else:
            source = location.seekable()
        if self.framed and not location.compression:
            reader = pa.ipc.open_file(source, options=options)
            whole = map(reader.get_batch, range(reader.num_record_batches))
        else:
            whole = reader = pa.ipc.open_stream(source, options=options)

        def slices() -> Iterator[pa.RecordBatch]:
            for batch in whole:
                for start in range(0, len(batch), MAX_BLOCK_ROWS):
                    yield batch.slice(start, MAX_BLOCK_ROWS)
                    if pages is not None and start % _RESIDENT_ROWS == 0:
                        pages.madvise(mmap.MADV_DONTNEED)

        return reader.schema, slices()

    def _positions(self, line_breaks: int) -> int:
        return sum(map(len, self._open([0])[1]))

    def _batches(self, wanted: Wanted) -> Batches:
        first = 0
        for batch in self._open()[1]:
            if wanted(first, len(batch)):
                batch.validate(full=True)
                yield first, batch if batch.schema.equals(self.schema) else batch.cast(self.schema)
            first += len(batch)
