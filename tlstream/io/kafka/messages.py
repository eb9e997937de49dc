"""Turn a partition's messages into blocks, whatever mix of JSON, Arrow, Avro and Protobuf they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from tlstream.io.blocks import Block, Reject, Span
from tlstream.io.codecs.arrow import FILE, STREAM, BadBatchError, read_arrow
from tlstream.io.codecs.connect import MARKERS, Envelopes, changed_rows
from tlstream.io.codecs.frames import MAGIC, PREFIX_BYTES, Codec, Unreadable
from tlstream.io.codecs.registry import Registry, framed_json
from tlstream.io.kafka.consuming import Run, Value
from tlstream.io.kafka.options import KafkaOptions
from tlstream.tables.limits import MAX_RECORD_BYTES
from tlstream.tables.records import parse_records, tabulate

BLOCK_BYTES = 8 << 20
"""About the most that one step decodes, which bounds a shard's memory."""
ARROW_BYTES = 64 << 20
"""The most that one Arrow message may unpack to."""
FLOAT_BYTES = 8
"""What a cell takes once it is encoded, however small it was in the message."""

NO_REGISTRY = "Avro or Protobuf for a schema registry, and there is no --kafka-registry"
_QUOTED_MARKERS = [orjson.dumps(marker) for marker in MARKERS]


def is_arrow(value: Value) -> bool:
    return type(value) is bytes and value.startswith((STREAM, FILE))


def empty_block(split: str, span: Span, rejects: Sequence[Reject] = ()) -> Block:
    nowhere = np.empty(0, np.int64)
    return Block(split, span, pa.table({}), nowhere, list(rejects), nowhere)


def weight(table: pa.Table) -> int:
    """About how many bytes the rows take once they are numbers."""
    return int(max(table.get_total_buffer_size(), len(table) * table.num_columns * FLOAT_BYTES))


class Decoder:
    """Decodes one topic's messages. While the schema registry is out of reach, it raises UnreachableError.

    >>> values = [b'[{"pH": 3.2}, {"pH": 3.4}]', None]
    >>> run = Run((4, 9), np.array([4, 7]), np.array([1000, 1001]), [None, None], values)
    >>> [block] = Decoder(KafkaOptions()).blocks("wine/0", run)
    >>> block.positions, block.within, block.sent, block.rejects
    (array([4, 4]), array([0, 1]), array([1000, 1000]), [Reject(position=7, reason='a tombstone')])
    """

    def __init__(self, options: KafkaOptions) -> None:
        self._registry = Registry(options.registry, options.ask_registry) if options.registry else None
        self._envelopes = Envelopes()
        self._has_changes = False

    def blocks(self, split: str, run: Run) -> Iterator[Block]:
        """Blocks that cover the run's span in order. Arrow batches are unpacked only as the blocks are asked for."""
        (start, stop), done = run.span, 0
        for arrow, alike in groupby(map(is_arrow, run.values)):
            part = run.part(slice(done, done := done + len(list(alike))))
            for block in _arrow_blocks(split, part) if arrow else [self._records_block(split, part)]:
                # Offsets have gaps, left by transactions and compaction. The blocks take them in, so that spans fuse.
                block.span = (start, stop if block.span[1] > run.offsets[-1] else block.span[1])
                block.sent = run.sent[run.offsets.searchsorted(block.positions)]
                start = block.span[1]
                yield block
        if start < stop:
            yield empty_block(split, (start, stop))

    def fetch_schemas(self, run: Run) -> None:
        """Meet an outage of the registry now, and not halfway through the run's blocks."""
        values = run.values if self._registry else ()
        for prefix in {value[:PREFIX_BYTES] for value in values if type(value) is bytes and _is_framed(value)}:
            self._codec(prefix)

    def _records_block(self, split: str, run: Run) -> Block:
        values: list[Any] = run.values
        if _is_plain_json(values):
            return _block(split, run, *parse_records(values))
        items = self._decoded(values)
        if set(map(type, items)) == {dict} and all(map(MARKERS.isdisjoint, items)):
            return _block(split, run, *tabulate(items))
        records, origins, failures = [], [], []
        changes = np.zeros(len(items), bool)
        for index, item in enumerate(items):
            rows, changes[index] = self._rows(item, run.keys[index])
            if isinstance(rows, Unreadable):
                failures.append((index, rows.reason))
            else:
                records += rows
                origins += [index] * len(rows)
        table, kept, refused = tabulate(records)
        failures += [(origins[row], why) for row, why in refused]
        sources = np.array(origins, np.int64)[kept]
        block = _block(split, run, table, sources, sorted(failures))
        if changes[sources].any():
            keys = [run.keys[index] if changes[index] else None for index in sources.tolist()]
            block.mends, block.keys = changes[sources], self._ids(keys)
        return block

    def _rows(self, item: Any, key: bytes | None) -> tuple[list[Any] | Unreadable, bool]:
        """The records in a decoded message, and whether it is a change event."""
        try:
            item = self._envelopes.payload(item)
            changed = changed_rows(item)
        except ValueError:
            return Unreadable("a Kafka Connect message that does not fit its schema"), False
        if changed is not None:
            self._has_changes = True
            return changed, True
        if item is None:
            # A tombstone follows each delete, and may outlive it. Debezium's keys are records.
            deletes = self._has_changes or (key or b"").startswith((b"{", MAGIC))
            return [] if deletes else Unreadable("a tombstone"), False
        return item if isinstance(item, list | Unreadable) else [item], False

    def _decoded(self, values: Sequence[Value]) -> list[Any]:
        """Messages of one schema are decoded together, wherever they are."""
        items: list[Any] = list(values)
        places = defaultdict(list)
        for index, value in enumerate(values):
            if type(value) is not bytes:
                continue
            if _is_framed(value):
                places[value[:PREFIX_BYTES]].append(index)
            else:
                items[index] = _json(value)
        for prefix, indices in places.items():
            for index, item in zip(indices, self._codec(prefix)([items[index] for index in indices]), strict=True):
                items[index] = item
        return items

    def _codec(self, prefix: bytes) -> Codec:
        if self._registry:
            return self._registry.codec(int.from_bytes(prefix))
        return partial(framed_json, otherwise=NO_REGISTRY)

    def _ids(self, keys: list[bytes | None]) -> pa.Array:
        """A change event's key holds its row's primary key, of one column or several."""
        ids: list[str | None] = []
        for raw, key in zip(keys, self._decoded(keys), strict=True):
            if isinstance(key, dict):
                key = key["payload"] if key.keys() == {"schema", "payload"} else key
            if raw and isinstance(key, Unreadable):
                key = raw.decode(errors="backslashreplace")
            ids.append(key if key is None else "|".join(map(str, key.values() if isinstance(key, dict) else [key])))
        return pa.array(ids, pa.string())


def _is_framed(message: bytes) -> bool:
    return message.startswith(MAGIC) and PREFIX_BYTES <= len(message) <= MAX_RECORD_BYTES


def _is_plain_json(values: list[Any]) -> bool:
    """Whether no message can be framed or wrapped. Searching them all at once costs next to nothing."""
    if set(map(type, values)) != {bytes}:
        return False
    text = b"".join(values)
    return MAGIC not in text and not any(marker in text for marker in _QUOTED_MARKERS)


def _json(message: bytes) -> Any:
    if len(message) <= MAX_RECORD_BYTES:
        try:
            return orjson.loads(message)
        except orjson.JSONDecodeError:
            pass
    table, _, failures = parse_records([message])
    return table.to_pylist() if len(table) or not failures else Unreadable(failures[0][1])


def _block(split: str, run: Run, table: pa.Table, origins: np.ndarray, failures: list[tuple[int, str]]) -> Block:
    """`origins` and `failures` count the run's messages."""
    rejects = [Reject(int(run.offsets[index]), why) for index, why in failures]
    within = np.arange(len(origins)) - np.searchsorted(origins, origins)
    return Block(split, run.span, table, run.offsets[origins], rejects, within)


def _arrow_blocks(split: str, run: Run) -> Iterator[Block]:
    """Neighbours of one schema share a block. Whether a schema suits the model is for the encoder to say."""
    tables: dict[int, pa.Table] = {}
    values: list[Any] = run.values
    size = 0
    for offset, value in zip(run.offsets.tolist(), values, strict=True):
        try:
            table = read_arrow(value, ARROW_BYTES, FLOAT_BYTES)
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


def _joined(split: str, tables: dict[int, pa.Table]) -> Block:
    sizes = [len(table) for table in tables.values()]
    positions = np.repeat(list(tables), sizes)
    within = np.concatenate([np.arange(size) for size in sizes])
    return Block(split, (min(tables), max(tables) + 1), pa.concat_tables(tables.values()), positions, [], within)
