"""From a label's sending to the first snapshot that holds it, under a steady stream of unlabelled rows."""

import json
import threading
import time

import numpy as np
import pyarrow.parquet as pq

from benchmarks.figures import table
from tests.broker import eventually
from tests.jobs import TLSTREAM
from tests.kafka.live import Process, read_status
from tlstream import load
from tlstream.store.store import Store

RATE, SECONDS, LABELS = 5000, 40, 200


def latency(broker, rows, folder):
    stream, store = rows.draw(RATE * (SECONDS + 20)), folder / "store"
    pq.write_table(rows.draw(20_000), folder / "source.parquet")
    pq.write_table(stream.drop(["label"]), folder / "target.parquet")
    target, labels = broker.topic(2), broker.topic()
    run = [*TLSTREAM, "run", "--source", folder / "source.parquet", "--target", broker.uri(target)]
    run += ["--labels", broker.uri(labels), "--id=id", "--label=label", "--store", store]
    feed = [*TLSTREAM, "feed", folder / "target.parquet", broker.uri(target), "--format=json", "--rate", RATE]
    sent, seen = [], []

    def send(first):
        # Each label is for a row that was sent about two seconds before, at a moment unrelated to the commits.
        began = time.perf_counter()
        for due in np.sort(np.random.default_rng(0).uniform(0, SECONDS, LABELS)):
            time.sleep(max(0, began + due - time.perf_counter()))
            row = first + len(sent) + int((due - 2) * RATE)
            sent.append(time.perf_counter())
            producer.send(labels, json.dumps({"id": row, "label": stream["label"][row].as_py()}).encode())

    with Process(run, folder / "job.log") as job, broker.producer(linger_ms=0) as producer:
        eventually(lambda: read_status(store), 120)
        with Process(feed, folder / "feed.log"):
            eventually(lambda: read_status(store)["rows"]["target"] > 2 * RATE)
            before, version = read_status(store), None
            threading.Thread(target=send, args=[before["rows"]["target"]], daemon=True).start()
            while len(seen) < LABELS:
                assert job.process.poll() is None, job.log
                time.sleep(0.01)
                if version != (version := Store(store).latest()):
                    now = read_status(store)
                    seen += [time.perf_counter()] * (now["rows"]["labelled"] - len(seen))
        assert load(store).status()["labels"] == LABELS
    waits = np.subtract(seen, sent)
    flow = (now["rows"]["target"] - before["rows"]["target"]) / (now["committed_at"] - before["committed_at"])
    times = [f"{seconds:.2f} s" for seconds in np.percentile(waits, [50, 95, 100])]
    return table(
        ["Labels", "Rows/s read", "Median", "95th percentile", "Longest", "Within 1 s"],
        [[LABELS, f"{flow:,.0f}", *times, f"{np.mean(waits < 1):.1%}"]],
    )
