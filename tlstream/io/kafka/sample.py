"""Draw rows from across a whole topic without reading it all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.blocks import Block, Span
from tlstream.io.kafka.connection import Connection
from tlstream.io.kafka.consuming import Message, Run, browse, browser
from tlstream.io.kafka.messages import NO_REGISTRY, Decoder

STRETCHES = 32
"""A sample comes from about so many places in a topic, in case that is sorted. Each costs a fetch."""
_HOPELESS = 100
"""So many rejects and no row mean that the topic cannot be read."""


def sample_topic(connection: Connection, decoder: Decoder, spans: dict[int, Span], rows: int) -> pa.Table:
    """Cut the partitions into stretches of like length, and read on in each in turn until there are enough rows."""
    total = sum(stop - start for start, stop in spans.values())
    stretches = [
        (partition, cut)
        for partition, (start, stop) in spans.items()
        if start < stop
        for cut in pairwise(np.linspace(start, stop, 1 - (start - stop) * STRETCHES // total, dtype=int).tolist())
        if cut[0] < cut[1]
    ]
    found: dict[tuple[int, int], pa.Table] = {}
    reasons: Counter[str] = Counter()
    wanted = rows
    with connection.explained(), browser(connection) as consumer:
        # Rejects count a little, so that a topic of nothing else is not read to its end.
        while stretches and wanted > 0 and reasons.total() < 10 * max(rows, _HOPELESS):
            share, unread = -(-wanted // len(stretches)), []
            for partition, (start, stop) in stretches:
                blocks = list(_opening(decoder, browse(connection, consumer, partition, (start, stop)), share))
                for block in blocks:
                    found[partition, block.span[0]] = _thin(block.table, rows)
                    reasons.update(reject.reason for reject in block.rejects)
                    wanted -= len(block.table)
                if blocks and blocks[-1].span[1] < stop:
                    unread.append((partition, (blocks[-1].span[1], stop)))
            stretches = unread
    tables = [found[place] for place in sorted(found) if len(found[place])]
    if not tables and (reasons.total() >= _HOPELESS or NO_REGISTRY in reasons):
        raise InputError(
            f"none of {reasons.total()} messages drawn from the topic {connection.topic!r} holds a row; most are "
            f"rejected as: {reasons.most_common(1)[0][0]}. A topic may hold JSON, Arrow, Avro or Protobuf."
        )
    return _thin(_stack(tables), rows)


def _opening(decoder: Decoder, stream: Iterator[Message], share: int) -> Iterator[Block]:
    """The first messages that hold `share` records between them."""
    records = count = 0
    while records < share and (some := list(islice(stream, max((share - records) * count // max(records, 1), 1)))):
        count += len(some)
        for block in decoder.blocks("", Run.of((some[0].offset, some[-1].offset + 1), some)):
            records += len(block.table) + len(block.rejects)
            yield block
            if records >= share:
                return


def _thin(table: pa.Table, rows: int) -> pa.Table:
    if len(table) <= rows:
        return table
    # Evenly spaced rows could fall in step with a pattern in the data.
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), rows, replace=False)))


def _stack(tables: list[pa.Table]) -> pa.Table:
    """Where messages disagree on a column's type, it becomes text, as it would be in a CSV file."""
    columns = defaultdict(list)
    for table in tables:
        for field in table.schema:
            columns[field.name].append(pa.schema([field.with_nullable(True)]))
    fields = []
    for name, kinds in columns.items():
        try:
            fields.append(pa.unify_schemas(kinds, promote_options="permissive").field(0))
        except pa.ArrowException:
            fields.append(pa.field(name, pa.string()))
    return pa.table({field.name: pa.chunked_array(_chunks(tables, field), field.type) for field in fields})


def _chunks(tables: list[pa.Table], field: pa.Field) -> Iterator[pa.Array]:
    for table in tables:
        try:
            yield from table[field.name].cast(field.type, safe=False).chunks
        except (KeyError, pa.ArrowException):
            yield pa.nulls(len(table), field.type)
