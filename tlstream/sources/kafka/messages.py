"""Turn a partition's messages into blocks. A message is a JSON record, a JSON array of records, or an Arrow batch."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from tlstream.sources.blocks import Block, Reject, Span
from tlstream.sources.kafka.ipc import FILE, STREAM, BadBatchError, read_batch
from tlstream.tables.records import parse_records

BLOCK_BYTES = 8 << 20


def empty_block(split: str, span: Span, rejects: Sequence[Reject] = ()) -> Block:
    nowhere = np.empty(0, np.int64)
    return Block(split, span, pa.table({}), nowhere, list(rejects), nowhere)


def decode(split: str, span: Span, offsets: list[int], values: list[bytes | None]) -> Iterator[Block]:
    """Blocks that cover `span` in order. Batches are unpacked only as the blocks are asked for.

    >>> [block] = decode("wine/0", (4, 9), [4, 7], [b'[{"pH": 3.2}, {"pH": 3.4}]', None])
    >>> block.positions, block.within, block.rejects[0].reason
    (array([4, 4]), array([0, 1]), 'a tombstone')
    """
    start, done = span[0], 0
    for is_arrow, run in groupby([value is not None and value.startswith((STREAM, FILE)) for value in values]):
        part = slice(done, done + len(list(run)))
        for block in (_arrow_blocks if is_arrow else _json_blocks)(split, offsets[part], values[part]):
            # Offsets have gaps, left by transactions and compaction. The blocks take them in, so that spans fuse.
            block.span = (start, span[1] if block.span[1] > offsets[-1] else block.span[1])
            start = block.span[1]
            yield block
        done = part.stop
    if start < span[1]:
        yield empty_block(split, (start, span[1]))


def _json_blocks(split: str, offsets: list[int], values: Sequence[bytes | None]) -> Iterator[Block]:
    table, origins, failures = parse_records([b"null" if value is None else value for value in values])
    rejects = [Reject(offsets[index], "a tombstone" if values[index] is None else why) for index, why in failures]
    within = np.arange(len(origins)) - np.searchsorted(origins, origins)
    yield Block(split, (offsets[0], offsets[-1] + 1), table, np.array(offsets)[origins], rejects, within)


def _arrow_blocks(split: str, offsets: list[int], values: Sequence[bytes | None]) -> Iterator[Block]:
    """Neighbours of one schema share a block. Whether a schema suits the model is for the encoder to say."""
    tables: dict[int, pa.Table] = {}
    size = 0
    for offset, value in zip(offsets, values, strict=True):
        try:
            table = read_batch(value or b"")
        except BadBatchError as error:
            table, reject = None, Reject(offset, str(error))
        if tables and (table is None or size > BLOCK_BYTES or table.schema != next(iter(tables.values())).schema):
            yield _joined(split, tables)
            tables, size = {}, 0
        if table is None:
            yield empty_block(split, (offset, offset + 1), [reject])
        else:
            tables[offset] = table
            size += weight(table)
    if tables:
        yield _joined(split, tables)


def weight(table: pa.Table) -> int:
    """About how many bytes the rows take once they are numbers."""
    return int(max(table.get_total_buffer_size(), len(table) * table.num_columns * 8))


def _joined(split: str, tables: dict[int, pa.Table]) -> Block:
    sizes = [len(table) for table in tables.values()]
    positions = np.repeat(list(tables), sizes)
    within = np.concatenate([np.arange(size) for size in sizes])
    return Block(split, (min(tables), max(tables) + 1), pa.concat_tables(tables.values()), positions, [], within)
