"""Turn a partition's messages into blocks. A message is a JSON record, a JSON array of records, or an Arrow batch."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.io.blocks import Block, Reject, Span
from tlstream.io.kafka.batches import Run, Value
from tlstream.io.kafka.ipc import FILE, STREAM, BadBatchError, read_batch
from tlstream.tables.records import parse_records

BLOCK_BYTES = 8 << 20
_ARROW = (STREAM, FILE)


def empty_block(split: str, span: Span, rejects: Sequence[Reject] = ()) -> Block:
    nowhere = np.empty(0, np.int64)
    return Block(split, span, pa.table({}), nowhere, list(rejects), nowhere)


def decode(split: str, run: Run) -> Iterator[Block]:
    """Blocks that cover the run's span in order. Arrow batches are unpacked only as the blocks are asked for.

    >>> values = [b'[{"pH": 3.2}, {"pH": 3.4}]', "a tombstone"]
    >>> [block] = decode("wine/0", Run((4, 9), np.array([4, 7]), np.array([1000, 1001]), values))
    >>> block.positions, block.within, block.sent, block.rejects
    (array([4, 4]), array([0, 1]), array([1000, 1000]), [Reject(position=7, reason='a tombstone')])
    """
    (start, stop), done = run.span, 0
    for is_arrow, alike in groupby([type(value) is bytes and value.startswith(_ARROW) for value in run.values]):
        part = slice(done, done + len(list(alike)))
        for block in (_arrow_blocks if is_arrow else _json_blocks)(split, run.offsets[part], run.values[part]):
            # Offsets have gaps, left by transactions and compaction. The blocks take them in, so that spans fuse.
            block.span = (start, stop if block.span[1] > run.offsets[-1] else block.span[1])
            block.sent = run.sent[run.offsets.searchsorted(block.positions)]
            start = block.span[1]
            yield block
        done = part.stop
    if start < stop:
        yield empty_block(split, (start, stop))


def _json_blocks(split: str, offsets: np.ndarray, values: Sequence[Value]) -> Iterator[Block]:
    table, origins, failures = parse_records([value if type(value) is bytes else b"null" for value in values])
    rejects = [
        Reject(int(offsets[index]), value if isinstance(value := values[index], str) else why)
        for index, why in failures
    ]
    within = np.arange(len(origins)) - np.searchsorted(origins, origins)
    yield Block(split, (int(offsets[0]), int(offsets[-1]) + 1), table, offsets[origins], rejects, within)


def _arrow_blocks(split: str, offsets: np.ndarray, values: Sequence[Any]) -> Iterator[Block]:
    """Neighbours of one schema share a block. Whether a schema suits the model is for the encoder to say."""
    tables: dict[int, pa.Table] = {}
    size = 0
    for offset, value in zip(offsets.tolist(), values, strict=True):
        try:
            table = read_batch(value)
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
