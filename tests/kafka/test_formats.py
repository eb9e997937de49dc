"""Whole jobs on topics as companies keep them."""

import json

import numpy as np
import pytest

from tests.broker import eventually
from tests.io.codecs.test_formats import record
from tests.jobs import rings
from tests.kafka.live import read_status
from tests.registry import protobuf_class
from tlstream import load
from tlstream.io.kafka import reader
from tlstream.io.kafka.topic import KafkaOptions, open_topic

AVRO = record(id="long", x="double", y="double", noise="double", ring=["null", "string"])
Point = protobuf_class(
    """name: "point.proto" message_type { name: "Point"
        field { name: "id" number: 1 type: TYPE_INT64 } field { name: "x" number: 2 type: TYPE_DOUBLE }
        field { name: "y" number: 3 type: TYPE_DOUBLE } field { name: "noise" number: 4 type: TYPE_DOUBLE }
        field { name: "ring" number: 5 type: TYPE_STRING } }""",
    "Point",
)


def dumps(value):
    return json.dumps(value).encode()


def event(op, after, before=None):
    key = dumps({"id": (after or before)["id"]})
    return dumps({"schema": None, "payload": {"before": before, "after": after, "source": {}, "op": op}}), key


def rows(count, seed):
    return [{"id": n, **row} for n, row in enumerate(rings(count, seed, shift=seed / 2).to_pylist())]


@pytest.fixture
def run(broker, cli, tmp_path):
    """Run a job in this process on the topics given, and return its store."""

    def run(source, target, *flags):
        store = tmp_path / target
        topics = [f"--source={broker.uri(source)}", f"--target={broker.uri(target)}", "--until-caught-up"]
        code, _, err = cli("run", *topics, "--label=ring", "--C=1", "--gamma=1", "--store", store, *flags)
        assert code == 0, err
        return store

    return run


def test_the_same_rows_in_five_formats_give_the_same_model(broker, registry, run):
    point = registry.writer("protobuf", Point)
    writers = {
        "json": dumps,
        "avro": registry.writer("avro", AVRO),
        "protobuf": lambda row: point(Point(**row)),
        "connect": lambda row: dumps({"schema": {"type": "struct", "fields": []}, "payload": row}),
        "debezium": lambda row: event("c", row),
    }
    target = [row | {"ring": row["ring"] if row["id"] < 20 else None} for row in rows(100, 1)]
    answers = {}
    for name, write in writers.items():
        topics = broker.topic(), broker.topic()
        for topic, some in zip(topics, (rows(200, 0), target), strict=True):
            broker.send(topic, list(map(write, some)), linger_ms=200)
        store = run(*topics, "--id=id", f"--kafka-registry={registry.url}")
        assert read_status(store)["rows"] == {"source": 200, "target": 100, "labelled": 20, "rejected": 0}
        answers[name] = load(store).predict_proba(rings(200, 2).drop_columns("ring"))
        np.testing.assert_array_equal(answers[name], answers["json"], name)


@pytest.mark.parametrize("flags", [["--id=id"], []], ids=["by id", "by key"])
def test_an_update_mends_its_row_and_a_delete_is_no_reject(broker, run, cli, flags):
    source, target, some = broker.topic(), broker.topic(), rows(30, 1)
    broker.send(source, [event("r", row) for row in rows(200, 0)])
    broker.send(target, [event("c", row | {"ring": None}) for row in some])
    run(source, target, *flags)
    updates = [event("u", row, row | {"ring": None}) for row in some[:10]]
    gone = event("d", None, some[11])
    broker.send(target, [*updates, event("u", some[10] | {"ring": None, "x": 0.125}), gone, (None, gone[1])])
    store = run(source, target, *flags)
    assert read_status(store)["rows"] == {"source": 200, "target": 30, "labelled": 10, "rejected": 0}
    asked = cli("ask", store, "-n", "30")[1].splitlines()[1:]
    assert len(asked) == 20
    assert [line.split(",")[0] for line in asked if ",0.125," in line] == ["10"]


def test_a_registry_outage_is_waited_out_and_rejects_nothing(broker, registry, monkeypatch):
    monkeypatch.setattr(reader, "RETRY_SECONDS", 0.05)
    name, write = broker.topic(partitions=2), registry.writer("avro", AVRO)
    broker.send(name, [dumps(row) if row["id"] < 10 else write(row) for row in rows(40, 0)])
    registry.outage, blocks = 503, []
    topic = open_topic(broker.uri(name), KafkaOptions(registry=registry.url))
    reading = topic.reader({}, 0, 1, topic.mark(None, {}), follow=False)
    eventually(lambda: blocks.extend(reading.poll(0.05)) or "registry" in str(reading.trouble()))
    registry.outage = None
    eventually(lambda: blocks.extend(reading.poll(0.05)) or reading.finished)
    reading.close()
    assert sorted(n for block in blocks for n in block.table["id"].to_pylist()) == list(range(40))
    assert not reading.trouble() and not any(block.rejects for block in blocks)
