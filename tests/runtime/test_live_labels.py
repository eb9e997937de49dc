"""Reused ids, posted labels and a deadline, on a job that follows real topics."""

import json
import time

from tests.broker import eventually
from tests.jobs import TLSTREAM, turned
from tests.kafka.live import PATIENCE, Process, read_status
from tlstream.query.labelling import Desk
from tlstream.store.store import Store

DAY_MS = 86_400_000


def test_a_live_job_matches_by_time_learns_posts_and_assumes_the_class_of_overdue_rows(broker, begun, tmp_path):
    rows, labels, now = broker.topic(), broker.topic(), int(time.time() * 1000)
    with broker.producer() as producer:

        def send(topic, table, at):
            for record in table.to_pylist():
                producer.send(topic, json.dumps(record).encode(), timestamp_ms=at)

        # The labels' topic is read first, so each day's labels come before the next day's rows.
        for age in (3, 2):
            day = turned(50, age, start=600)
            send(rows, day.drop_columns("y"), now - age * DAY_MS)
            send(labels, day.select(["id", "y"])[:20], now - age * DAY_MS + 1000)
    inputs = ["--target", broker.uri(rows), "--labels", broker.uri(labels), "--unlabelled-as", "no", "--after", "1d"]

    def counts():
        assert job.process.poll() is None, job.log
        about = read_status("s")
        return about["rows"]["labelled"], *(about["labels"][name] for name in ("reused_ids", "matched", "assumed"))

    with Process([*TLSTREAM, "run", "--store", "s", "--workers", 1, *inputs], tmp_path / "log") as job:
        eventually(lambda: counts() == (100, 50, 40, 60), PATIENCE)
        Desk(Store("s")).post([{"id": "r0", "y": "yes"}, {"id": "r649", "y": "yes"}])
        eventually(lambda: counts() == (101, 50, 42, 59), PATIENCE)
