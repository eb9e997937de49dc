"""Record batches: read as kafka-python reads them, and damaged in a real broker's log."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from tests.broker import eventually
from tests.io.kafka.test_topic import numbers, progress_of, records, topic_of
from tlstream.io.kafka import batches, fetching
from tlstream.io.kafka.batches import TOMBSTONE, Batch, unpack

CHECKSUM, ATTRIBUTES, LAST, COUNT, RECORDS = 17, 21, 23, 57, 61


def built(messages, codec=0):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**30)
    for message in messages:
        builder.append(*message)
    return builder.build()


def unpacked(data, stop, count, start=0):
    runs = unpack([Batch(0, stop, count, memoryview(data), True)], (start, stop))
    return [message for run in runs for message in zip(run.offsets, run.sent, run.values, strict=True)]


maybe_bytes = st.none() | st.binary(max_size=200) | st.just(b"a" * 20_000)
headers = st.lists(st.tuples(st.text(max_size=3), maybe_bytes), max_size=2)


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.integers(0, 999), st.tuples(st.integers(0, 2**45), maybe_bytes, maybe_bytes, headers)),
    st.integers(0, 4),
    st.integers(0, 999),
)
def test_messages_are_those_that_kafka_python_finds(drawn, codec, start):
    data = built([(offset, *drawn[offset]) for offset in sorted(drawn)], codec)
    theirs = [(m.offset, m.timestamp, TOMBSTONE if m.value is None else m.value) for m in DefaultRecordBatch(data)]
    assert unpacked(data, 1000, len(drawn), start) == [message for message in theirs if message[0] >= start]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, 4), st.lists(st.tuples(st.integers(0, 999), st.binary(min_size=1, max_size=12))))
def test_whatever_a_batch_holds_each_offset_comes_once(codec, edits):
    data = built([(n, 5, b"key", b"value" * 9, []) for n in range(6)], codec)
    for at, junk in edits:
        at = RECORDS + at % (len(data) - RECORDS)
        data[at : at + len(junk)] = junk
    assert [offset for offset, _, _ in unpacked(data, 6, 6)] == list(range(6))


@pytest.mark.parametrize("codec", [1, 3, 4])
def test_a_batch_is_unpacked_only_up_to_the_limit(codec, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BYTES", 1 << 20)
    data = built([(n, 0, None, value, []) for n, value in enumerate([b"small", bytes(2 << 20)])], codec)
    assert [value for *_, value in unpacked(data, 2, 2)] == [
        b"small",
        "its Kafka batch is too large: over 1 MiB unpacked",
    ]


def three_batches(broker, codec=None, **configs):
    name = broker.topic(**{"index.interval.bytes": "1"} | configs)
    with broker.producer(compression_type=codec, linger_ms=10_000, enable_idempotence=False) as producer:
        for start in (0, 20, 40):
            for message in records(range(start, start + 20)):
                producer.send(name, message, headers=[] if configs else [("name", b"")])
            producer.flush()
    return name


def damage(broker, topic, which, edit):
    """Change one batch in the broker's own file, as a failing disk would."""
    with open(broker.folder / "data" / f"{topic}-0" / f"{0:020}.log", "r+b") as log:
        for _ in range(which + 1):
            at, head = log.tell(), log.read(12)
            batch = bytearray(head + log.read(int.from_bytes(head[8:])))
        edit(batch)
        log.seek(at)
        log.write(batch)


def put(at, data, *, sealed=False):
    """An edit at a place, or at the first of some bytes. If `sealed`, the checksum is made to fit."""

    def edit(batch):
        start = at if isinstance(at, int) else batch.index(at)
        batch[start : start + len(data)] = data
        if sealed:
            struct.pack_into(">I", batch, CHECKSUM, calc_crc32c(bytes(batch[ATTRIBUTES:])))

    return edit


DAMAGE = {
    "value": (None, 1, put(b'"n"', b'"m"'), range(20, 40), "checksum"),
    "first batch": (None, 0, put(CHECKSUM, b"oops"), range(20), "checksum"),
    "count": (None, 1, put(COUNT, b"\x7f"), range(20, 40), "checksum"),
    "last offset": (None, 1, put(LAST, b"\x01"), range(20, 40), "checksum"),
    "count of the last batch": (None, 2, put(COUNT, b"\0\0\0\3"), range(40, 60), "checksum"),
    "header name": (None, 1, put(b"name", b"\xff\xfe", sealed=True), [], ""),
    "one record": (None, 1, put(b'\x12{"n": 25}', b"\x7e", sealed=True), [25], "malformed"),
    "unknown codec": (None, 1, put(ATTRIBUTES, b"\0\7", sealed=True), range(20, 40), "decompressed"),
    **{
        codec: (codec, 1, put(RECORDS, b"\xff" * 30, sealed=True), range(20, 40), "decompressed")
        for codec in ("gzip", "snappy", "lz4", "zstd")
    },
}


@pytest.mark.parametrize(("codec", "which", "edit", "lost", "reason"), DAMAGE.values(), ids=DAMAGE)
def test_damage_costs_only_the_messages_that_it_hides(own_broker, opened, drain, codec, which, edit, lost, reason):
    name = three_batches(own_broker, codec)
    damage(own_broker, name, which, edit)
    topic, kept = topic_of(own_broker, name), [n for n in range(60) if n not in lost]
    blocks = drain(opened(topic))
    rejects = [reject for block in blocks for reject in block.rejects]
    assert numbers(blocks) == kept == topic.sample(100)["n"].to_pylist()
    assert [reject.position for reject in rejects] == list(lost)
    assert all(reason in reject.reason for reject in rejects)
    assert progress_of(blocks) == {f"{name}/0": [(0, 60)]}


def test_a_reader_says_where_the_broker_itself_gets_no_further(own_broker, opened, monkeypatch):
    # With no index entry after it, a batch that claims too many offsets hides the rest of the log from the broker.
    name = three_batches(own_broker, **{"index.interval.bytes": "100000"})
    damage(own_broker, name, 1, put(LAST, b"\x01"))
    monkeypatch.setattr("tlstream.io.kafka.reader.PATIENCE_MS", 300)
    reader = opened(topic_of(own_broker, name))
    eventually(lambda: not reader.poll(0.05) and f"{name}/0, but sends nothing from offset 20" in str(reader.trouble()))


def test_damage_on_the_way_is_mended_by_fetching_again(broker, opened, drain, monkeypatch):
    reader = opened(topic_of(broker, three_batches(broker)))
    verdicts, honest = [True, False], fetching._checksum_holds
    monkeypatch.setattr(fetching, "_checksum_holds", lambda data: verdicts.pop(0) if verdicts else honest(data))
    assert numbers(drain(reader)) == list(range(60))
    assert not verdicts


@pytest.mark.parametrize(("version", "codec"), [("0.9.0", None), ("0.10.2", "gzip")])
def test_old_message_formats_are_read_and_their_damage_is_rejected(own_broker, opened, drain, version, codec):
    name = three_batches(own_broker, codec, **{"message.format.version": version})
    damage(own_broker, name, 1, put(12, b"oops"))
    blocks, lost = drain(opened(topic_of(own_broker, name))), range(20, 40) if codec else [1]
    assert numbers(blocks) == [n for n in range(60) if n not in lost]
    assert [reject.position for block in blocks for reject in block.rejects] == list(lost)
