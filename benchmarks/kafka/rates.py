"""Rows a second from Kafka, beside the same rows from Parquet and beside a loop that only reads them."""

import io
import json
import time
from collections import deque
from itertools import chain, count, islice

import fastavro
import pyarrow.parquet as pq
from kafka import KafkaConsumer, TopicPartition

from benchmarks.figures import table
from benchmarks.runtime.rows import SVM
from tests.registry import SchemaRegistry
from tlstream.io.kafka.feed import feed
from tlstream.io.kafka.options import KafkaAccess
from tlstream.query.status import status
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.runner import Runner
from tlstream.store.store import Store

ARROW_ROWS = {"source": 500_000, "target": 3_000_000}
ONE_ROW_MESSAGES = {"source": 300_000, "target": 1_000_000}


def bare_loop(broker, topic, size, decode=None):
    """The faster of kafka-python's iterator and large polls."""

    def polled(consumer):
        while True:
            yield from consumer.poll(1000, max_records=10_000).values()

    def rate(messages_of):
        began = time.perf_counter()
        with KafkaConsumer(bootstrap_servers=broker.address, auto_offset_reset="earliest") as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            messages = islice(messages_of(consumer), size)
            deque(map(decode, messages) if decode else messages, maxlen=0)
        return size / (time.perf_counter() - began)

    return max(rate(iter), rate(lambda consumer: chain.from_iterable(polled(consumer))))


def avro_topic(broker, registry, part):
    """A topic of the rows, and the least that decodes one of its messages."""
    fields = [{"name": name, "type": "long" if name == "id" else "double"} for name in part.column_names]
    schema = {"type": "record", "name": "Row", "fields": fields}
    prefix, parsed = (
        registry.register("rows", {"schema": json.dumps(schema)})["id"].to_bytes(5),
        fastavro.parse_schema(schema),
    )

    def encoded(row):
        fastavro.schemaless_writer(sink := io.BytesIO(), parsed, row)
        return prefix + sink.getvalue()

    broker.send(topic := broker.topic(), map(encoded, part.to_pylist()))
    return topic, lambda message: fastavro.schemaless_reader(io.BytesIO(message.value[5:]), parsed)


def rates(broker, rows, folder):
    def topic_of(part, format):
        name = broker.topic()
        feed([part], broker.uri(name), KafkaAccess(), format=format)
        return name

    def file_of(part):
        pq.write_table(part, path := folder / f"{next(numbers)}.parquet")
        return str(path)

    def rate(role, uri, size):
        store = str(folder / f"store-{next(numbers)}")
        inputs = {"source": small} | {role: uri}
        job = Job(
            **inputs,
            **SVM,
            id="id",
            label="label",
            store=store,
            workers=1,
            until_caught_up=True,
            kafka={"registry": registry.url},
        )
        began = time.perf_counter()
        runner.run(job)
        seconds = time.perf_counter() - began
        assert status(Store(store))["rows"][role] == size
        return size / seconds

    numbers, drawn, lines = count(), rows.draw(max(ARROW_ROWS.values())), []
    small = file_of(rows.draw(2000))
    with Runner() as runner, SchemaRegistry() as registry:
        rate("target", small, 2000)
        for role, whole in {"source": drawn, "target": drawn.drop(["label"])}.items():
            size = ARROW_ROWS[role]
            file, topic = file_of(whole[:size]), topic_of(whole[:size], "arrow")
            ours, theirs = rate(role, broker.uri(topic), size), rate(role, file, size)
            lines.append((f"Arrow batches, {size:,} {role} rows", "Parquet", ours, theirs))
            size = ONE_ROW_MESSAGES[role]
            topic = topic_of(whole[:size], "json")
            bare = bare_loop(broker, topic, size)
            ours = rate(role, broker.uri(topic), size)
            lines.append((f"One-row JSON, {size:,} {role} rows", "A bare loop", ours, bare))
        topic, decode = avro_topic(broker, registry, whole[:size])
        ours, bare = rate("target", broker.uri(topic), size), bare_loop(broker, topic, size, decode)
        lines.append((f"One-row Avro, {size:,} target rows", "A bare loop that decodes", ours, bare))
        registry.shutdown()
    return table(
        ["Messages", "Rows/s", "Compared with", "Its rows/s", "Ratio"],
        [(what, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}") for what, peer, ours, theirs in lines],
    )
