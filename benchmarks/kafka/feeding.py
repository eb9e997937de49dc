"""`tlstream feed`, beside a loop that only sends messages that are ready in memory."""

import time

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from kafka import KafkaProducer

from benchmarks.figures import table
from tests.jobs import command

BATCH_ROWS = 10_000


def encoded(part, format):
    if format == "json":
        return list(map(orjson.dumps, part.to_pylist()))
    messages = []
    for batch in part.to_batches(BATCH_ROWS):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), part.schema) as writer:
            writer.write_batch(batch)
        messages.append(sink.getvalue().to_pybytes())
    return messages


def bare_loop(broker, messages):
    topic, began = broker.topic(), time.perf_counter()
    producer = KafkaProducer(bootstrap_servers=broker.address, acks="all", linger_ms=5, batch_size=1 << 18)
    for message in messages:
        producer.send(topic, message)
    producer.flush()
    producer.close()
    return time.perf_counter() - began


def feeding(broker, rows, folder):
    lines = []
    for format, count in (("arrow", 100), ("arrow", 10_000_000), ("json", 500_000)):
        pq.write_table(part := rows.draw(count), path := folder / "rows.parquet")
        theirs, uri, began = bare_loop(broker, encoded(part, format)), broker.uri(broker.topic()), time.perf_counter()
        command("feed", path, uri, "--format", format, check=True)
        ours = time.perf_counter() - began
        lines.append((f"{count:,}, as {format}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"))
    return table(["Rows", "`feed`, s", "A bare loop, s", "Rate"], lines)
