"""Scoring a topic into another, beside the estimator on the same rows in memory."""

import threading
import time

import pyarrow.parquet as pq

from benchmarks.figures import table
from benchmarks.runtime.rows import SVM
from tests.jobs import command
from tlstream.io.kafka.feed import feed
from tlstream.io.kafka.topic import KafkaOptions, open_topic
from tlstream.serving.follower import Follower
from tlstream.serving.scoring import Scoring
from tlstream.store.store import Store

ROWS = {"arrow": 1_000_000, "json": 100_000}


def scoring(broker, rows, folder):
    for name, count in (("source", 20_000), ("target", 200)):
        pq.write_table(rows.draw(count), folder / f"{name}.parquet")
    flags = [f"--{name}={value}" for name, value in SVM.items()]
    inputs = ["--source=source.parquet", "--target=target.parquet", "--id=id", "--label=label"]
    command("run", *inputs, *flags, "--store=store", cwd=folder, check=True)
    models, lines = Follower(Store(folder / "store")), []
    models.refresh()
    for format, count in ROWS.items():
        queries, uris = rows.draw(count).drop(["label"]), [broker.uri(broker.topic()) for _ in range(2)]
        feed([queries], uris[0], KafkaOptions(), format=format)
        began = time.perf_counter()
        models.served.model.predict_proba(queries)
        theirs, began = count / (time.perf_counter() - began), time.perf_counter()
        scorer = Scoring(models, *(open_topic(uri, KafkaOptions()) for uri in uris), group=format)
        scorer.run(threading.Event(), until_caught_up=True)
        ours = count / (time.perf_counter() - began)
        assert scorer.answered == count
        lines.append((f"{count:,}, as {format}", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"))
    return table(["Rows", "Scored, rows/s", "The estimator, rows/s", "Ratio"], lines)
