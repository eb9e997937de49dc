"""Whatever a message holds, it becomes rows or a reject."""

import io
import json
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.broker import arrow
from tlstream.io.kafka.consuming import DAMAGED, Run
from tlstream.io.kafka.messages import Decoder
from tlstream.io.kafka.options import KafkaOptions

TABLE = pa.table({"x": np.arange(50.0), "kind": pa.array(["a", "b"] * 25).dictionary_encode(), "name": ["é"] * 50})


def decoded(span, offsets, values):
    run = Run(span, np.array(offsets, int), np.zeros(len(offsets), int), [None] * len(values), values)
    return list(Decoder(KafkaOptions()).blocks("t/0", run))


def only(message):
    [block] = decoded((0, 1), [0], [message])
    return block


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_streams_and_files_are_read(writer, codec):
    sink = io.BytesIO()
    with writer(sink, TABLE.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as out:
        out.write_table(TABLE, max_chunksize=20)
    assert only(sink.getvalue()).table.equals(TABLE)


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc_stream, pl.DataFrame.write_ipc])
def test_batches_from_polars_are_read(write):
    assert only(write(pl.from_arrow(TABLE), None, compression="zstd").getvalue()).table.to_pylist() == TABLE.to_pylist()


def one_text_many_times(kind):
    if kind == "dictionary":
        return pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int8), ["x" * 500_000])
    _, view, text = pa.array(["x" * 500_000], pa.string_view()).buffers()
    return pa.Array.from_buffers(pa.string_view(), 20_000, [None, pa.py_buffer(view.to_pybytes() * 20_000), text])


@pytest.mark.parametrize(
    "make",
    [
        lambda: arrow(pa.table({"x": ["x" * 70_000_000]}), "zstd"),
        lambda: arrow(pa.table({"x": pa.Array.from_buffers(pa.null(), 2**31 - 1, [None])})),
        lambda: arrow(pa.table({"x": one_text_many_times("dictionary")})),
        lambda: arrow(pa.table({"x": one_text_many_times("view")})),
        lambda: arrow(pa.table({"x": pa.ListArray.from_arrays([0, 50_000], one_text_many_times("dictionary"))})),
    ],
    ids=["compressed", "nulls", "dictionary", "view", "nested"],
)
def test_a_batch_that_would_expand_hugely_is_rejected_unexpanded(make):
    message, usual = make(), pa.default_memory_pool()
    assert len(message) < 1_000_000
    before = usual.total_bytes_allocated()
    assert "too large" in only(message).rejects[0].reason
    assert usual.total_bytes_allocated() - before < 5_000_000


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.sampled_from([None, "zstd"]),
    st.lists(st.tuples(st.integers(4, 2000), st.integers(0, 255))),
    st.integers(4, 3000),
)
def test_a_damaged_batch_is_rejected_or_sound(codec, changes, length):
    message = bytearray(arrow(TABLE, codec))
    for place, byte in changes:
        message[max(place % len(message), 4)] = byte
    block = only(bytes(message[:length]))
    block.table.validate(full=True)
    assert len(block.rejects) <= 1
    assert len(block.positions) == len(block.table)
    assert not (block.rejects and len(block.table))


KINDS = {
    "record": (b'{"x": 1}', 1),
    "array": (json.dumps([{"x": 1}] * 3).encode(), 3),
    "empty array": (b"[]", 0),
    "batch": (arrow(TABLE), 50),
    "other batch": (arrow(pa.table({"id": [1, 2], "y": [0, 1]})), 2),
    "twice named": (arrow(pa.table([[1], [2]], ["x", "x"])), None),
    "cut batch": (arrow(TABLE)[:-40], None),
    "tombstone": (None, None),
    "damaged": (DAMAGED, None),
    "with NaN": (b'{"x": NaN, "op": "u"}', 1),
    "framed": (b'\0\0\0\0\7{"x": 1}', 1),
    "framed Avro": (b"\0\0\0\0\7\2", None),
    "Connect": (b'{"schema": null, "payload": {"x": 1}}', 1),
    "bad Connect": (b'{"schema": {"fields": [7]}, "payload": {"x": 1}}', None),
    "empty": (b"", None),
    "text": (b"\xff\xfenot json", None),
    "number": (b"7", None),
    "deep": (b"[" * 100_000, None),
}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(list(KINDS)), st.integers(1, 3))), st.integers(0, 2))
def test_blocks_tile_the_span_and_account_for_every_message(drawn, tail):
    offsets = (4 + np.cumsum([step for _, step in drawn], dtype=int)).tolist()
    span = (5, max(offsets, default=5) + 1 + tail)
    blocks = decoded(span, offsets, [KINDS[kind][0] for kind, _ in drawn])
    assert (blocks[0].span[0], blocks[-1].span[1]) == span
    assert all(one.span[1] == other.span[0] for one, other in pairwise(blocks))
    sizes = {offset: KINDS[kind][1] for offset, (kind, _) in zip(offsets, drawn, strict=True)}
    rows = [place for block in blocks for place in zip(block.positions, block.within, strict=True)]
    assert rows == [(offset, index) for offset, size in sizes.items() for index in range(size or 0)]
    rejected = [reject.position for block in blocks for reject in block.rejects]
    assert rejected == [offset for offset, size in sizes.items() if size is None]
    for block in blocks:
        assert len(block.table) == len(block.positions)
        assert all(
            block.span[0] <= at < block.span[1] for at in [*block.positions, *(r.position for r in block.rejects)]
        )
