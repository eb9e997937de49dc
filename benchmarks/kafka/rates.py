"""Rows a second from Kafka, beside the same rows from Parquet and beside a loop that only reads them."""

import time
from itertools import count, islice

import pyarrow.parquet as pq
from kafka import KafkaConsumer, TopicPartition

from benchmarks.figures import table
from benchmarks.kafka.rows import SVM
from tlstream.io.kafka.feed import feed
from tlstream.io.kafka.options import KafkaAccess
from tlstream.query.status import status
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.runner import Runner
from tlstream.store.store import Store

ARROW_ROWS, JSON_ROWS = {"source": 500_000, "target": 3_000_000}, 500_000


def bare_loop(broker, topic, *, iterate):
    began = time.perf_counter()
    with KafkaConsumer(bootstrap_servers=broker.address, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        read = sum(1 for _ in islice(consumer, JSON_ROWS)) if iterate else 0
        while read < JSON_ROWS:
            read += sum(map(len, consumer.poll(1000, max_records=10_000).values()))
    return JSON_ROWS / (time.perf_counter() - began)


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
        job = Job(**inputs, **SVM, id="id", label="label", store=store, workers=1, until_caught_up=True)
        began = time.perf_counter()
        runner.run(job)
        seconds = time.perf_counter() - began
        assert status(Store(store))["rows"][role] == size
        return size / seconds

    numbers, drawn, lines = count(), rows.draw(max(ARROW_ROWS.values())), []
    small = file_of(rows.draw(2000))
    with Runner() as runner:
        rate("target", small, 2000)
        for role, whole in {"source": drawn, "target": drawn.drop(["label"])}.items():
            size = ARROW_ROWS[role]
            file, topic = file_of(whole[:size]), topic_of(whole[:size], "arrow")
            ours, theirs = rate(role, broker.uri(topic), size), rate(role, file, size)
            lines.append((f"Arrow batches, {size:,} {role} rows", "Parquet", ours, theirs))
            topic = topic_of(whole[:JSON_ROWS], "json")
            bare = max(bare_loop(broker, topic, iterate=iterate) for iterate in (True, False))
            ours = rate(role, broker.uri(topic), JSON_ROWS)
            lines.append((f"One-row JSON, {JSON_ROWS:,} {role} rows", "A bare loop", ours, bare))
    return table(
        ["Messages", "Rows/s", "Compared with", "Its rows/s", "Ratio"],
        [(what, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}") for what, peer, ours, theirs in lines],
    )
