"""Record batches that are damaged in a real broker's log."""

import struct
import tracemalloc

import pytest
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import calc_crc32c

from tests.broker import eventually
from tests.io.kafka.test_topic import numbers, progress_of, records, topic_of
from tlstream.io.kafka import unpacking

CHECKSUM, ATTRIBUTES, LAST, COUNT, RECORDS = 17, 21, 23, 57, 61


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
    "value": (None, 1, put(b'"n"', b'"m"'), range(20, 40)),
    "first batch": (None, 0, put(CHECKSUM, b"oops"), range(20)),
    "count": (None, 1, put(COUNT, b"\x7f"), range(20, 40)),
    # The broker answers with this batch for every offset that it claims, up to the next in its index.
    "last offset": (None, 1, put(LAST, b"\x01"), range(20, 59)),
    "count of the last batch": (None, 2, put(COUNT, b"\0\0\0\3"), range(40, 60)),
    "one record": (None, 1, put(b'\x12{"n": 25}', b"\x7e", sealed=True), range(25, 40)),
    "unknown codec": (None, 1, put(ATTRIBUTES, b"\0\7", sealed=True), range(20, 40)),
    **{
        codec: (codec, 1, put(RECORDS, b"\xff" * 30, sealed=True), range(20, 40))
        for codec in ("gzip", "snappy", "lz4", "zstd")
    },
}


@pytest.mark.parametrize(("codec", "which", "edit", "lost"), DAMAGE.values(), ids=DAMAGE)
def test_damage_costs_only_the_messages_that_it_hides(own_broker, opened, drain, codec, which, edit, lost):
    name = three_batches(own_broker, codec)
    damage(own_broker, name, which, edit)
    topic, kept = topic_of(own_broker, name), [n for n in range(60) if n not in lost]
    blocks = drain(opened(topic))
    rejects = [reject for block in blocks for reject in block.rejects]
    assert numbers(blocks) == kept == topic.sample(100)["n"].to_pylist()
    assert [reject.position for reject in rejects] == list(lost)
    assert all("checksum" in reject.reason for reject in rejects)
    assert progress_of(blocks) == {f"{name}/0": [(0, 60)]}


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_batch_that_would_unpack_past_the_limit_is_rejected_without_unpacking(
    broker, opened, drain, codec, monkeypatch
):
    monkeypatch.setattr(unpacking, "MOST_BATCH_BYTES", 1 << 20)
    name, large = broker.topic(), 40 << 20
    with broker.producer(
        compression_type=codec, linger_ms=10_000, batch_size=2 * large, max_request_size=2 * large
    ) as out:
        for batch in (records(range(3)), [b" " * (large // 1000)] * 1000, records(range(3, 6))):
            for message in batch:
                out.send(name, message)
            out.flush()
    topic = topic_of(broker, name)
    tracemalloc.start()
    try:
        blocks, peak = drain(opened(topic)), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    rejects = [reject for block in blocks for reject in block.rejects]
    assert numbers(blocks) == list(range(6)) and peak < large / 2
    assert [reject.position for reject in rejects] == list(range(3, 1003))
    assert all("would unpack to more than" in reject.reason for reject in rejects)
    # The program's own consumers have no such limit.
    assert len(broker.received(name)) == 1006


def test_a_reader_says_where_the_broker_itself_gets_no_further(own_broker, opened, monkeypatch):
    # With no index entry after it, a batch that claims too many offsets hides the rest of the log from the broker.
    name = three_batches(own_broker, **{"index.interval.bytes": "100000"})
    damage(own_broker, name, 1, put(LAST, b"\x01"))
    monkeypatch.setattr("tlstream.io.kafka.reader.PATIENCE_MS", 300)
    reader = opened(topic_of(own_broker, name))
    eventually(lambda: not reader.poll(0.05) and f"{name}/0, but sends nothing from offset 20" in str(reader.trouble()))


def test_damage_on_the_way_is_mended_by_fetching_again(broker, opened, drain, monkeypatch):
    reader = opened(topic_of(broker, three_batches(broker)))
    verdicts, honest = [True, False, False], DefaultRecordBatch.validate_crc
    monkeypatch.setattr(DefaultRecordBatch, "validate_crc", lambda data: verdicts.pop(0) if verdicts else honest(data))
    assert numbers(drain(reader)) == list(range(60))
    assert not verdicts


@pytest.mark.parametrize(("version", "codec"), [("0.9.0", None), ("0.10.2", "gzip")])
def test_old_message_formats_are_read_and_their_damage_is_rejected(own_broker, opened, drain, version, codec):
    name = three_batches(own_broker, codec, **{"message.format.version": version})
    damage(own_broker, name, 1, put(12, b"oops"))
    blocks, lost = drain(opened(topic_of(own_broker, name))), range(20, 40) if codec else [1]
    assert numbers(blocks) == [n for n in range(60) if n not in lost]
    assert [reject.position for block in blocks for reject in block.rejects] == list(lost)
