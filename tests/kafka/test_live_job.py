"""`tlstream run` on topics: late labels, bad records and deleted offsets, across restarts."""

import json
import signal
import subprocess

import numpy as np
import pyarrow as pa
from kafka import TopicPartition

from tests.broker import arrow, eventually
from tests.jobs import TLSTREAM
from tests.kafka.live import WORKERS, Process, Stream, read_status
from tlstream.io.kafka.options import PASSWORD
from tlstream.store.parts import read_table
from tlstream.store.store import Store

GOOD = b'{"a": 1, "b": 1, "c": 1}'
BAD = [
    b"not JSON",
    b"\xff\xfe",
    None,
    b"[7]",
    b'{"id": "x1", "a": "high", "b": 1, "c": 1}',
    b'{"id": "x2", "a": 1e999, "b": 1, "c": 1}',
    b'{"id": "x3", "a": Infinity, "b": 1, "c": 1}',
    b'{"id": "x4", "a": {"deep": ' * 40 + b"1" + b"}}" * 40,
    b'{"id": "x5", "a": "' + b"1" * (17 << 20) + b'"}',
    arrow(pa.table({"id": ["x6"], "a": [1.0], "b": [1.0], "c": [1.0]}))[:-30],
    arrow(pa.table({"id": ["x7"], "a": [np.inf], "b": [1.0], "c": [1.0]})),
    arrow(pa.table({"id": ["x8"], "a": [{"odd": [1]}], "b": [b"\xff"], "c": [[1.0]]})),
    arrow(pa.table({"another": [1], "schema": ["altogether"]})),
    arrow(pa.table({"a": ["1" * 70_000_000]}), "zstd"),
]


def test_labels_and_bad_records_are_counted_exactly_across_partitions_and_restarts(
    own_broker, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv(PASSWORD, own_broker.password)
    stream, store = Stream(own_broker), tmp_path / "store"
    target = stream.topics["target"]
    secure = [flag.replace(own_broker.address, own_broker.listener("sasl_ssl")) for flag in stream.flags()]
    secure += ["--kafka-user", own_broker.user, "--kafka-ca-file", own_broker.folder / "tls/ca.pem"]
    run = [*TLSTREAM, "run", "--store", store, "--kafka-group", target]

    stream.send_source(2000)
    (first, labels), (second, early) = stream.new_target(600), stream.new_target(100)
    flipped = [label | {"quality": "up" if label["quality"] == "down" else "down"} for label in labels[:300]]
    with Process([*run, *secure, "--workers", WORKERS], tmp_path / "log") as job:
        stream.await_exact(store, job)
        stream.send_json("target", first, target=600)
        own_broker.send(target, [*BAD, GOOD], partition=1, compression_type="zstd", max_request_size=1 << 25)
        stream.counts["rejected"] += len(BAD)
        stream.counts["target"] += 1
        stream.send_json("labels", flipped[:200] + early, labelled=200)
        stream.await_exact(store, job)
        eventually(lambda: read_status(store)["labels"]["pending"] == 100)

        rival = subprocess.run([*run, *stream.flags()], capture_output=True, text=True)
        assert (rival.returncode, "another job is running" in rival.stderr) == (2, True)
        job.process.send_signal(signal.SIGINT)
        assert job.wait() == 0
    misled = stream.accuracy(store)

    files = Store(store)
    rejects = files.read(lambda manifest: read_table(files, manifest, "rejects"))
    assert set(rejects["input"].to_pylist()) == {f"{target}/1"}
    assert sorted(rejects["position"].to_pylist()) == list(range(200, 200 + len(BAD)))
    kept = b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert own_broker.password.encode() not in kept + job.log.encode()

    # Now corrections, repeats, labels for old rows (some in the target topic), and the rows of the early labels.
    # Whichever partition is read first, half the corrections come before the mistakes that they correct.
    for part, partition in [(flipped[:150], 0), (flipped[150:], 2), (labels[:150], 2), (labels[150:300], 0)]:
        own_broker.send(stream.topics["labels"], [json.dumps(label).encode() for label in part], partition)
    stream.send_json("labels", labels[290:300], labelled=100)
    stream.send_json("target", labels[300:350] + second, target=100, labelled=150)
    subprocess.run([*run, *stream.flags(), "--workers=1", "--until-caught-up"], check=True)
    about = json.loads(cli("status", store, "--json")[1])
    assert about["rows"] == stream.counts == {"source": 2000, "target": 701, "labelled": 450, "rejected": len(BAD)}
    assert (about["labels"]["pending"], about["labels"]["match_rate"], about["model"]["labels"]) == (0, 1, 450)
    assert [entry["lag"] for entry in about["inputs"]] == [0, 0, 0]
    assert misled < 0.5 < 0.93 < stream.accuracy(store)
    with own_broker.admin() as admin:
        offsets = admin.list_group_offsets(target)[target]
        assert sum(at.offset for place, at in offsets.items() if place.topic == target) == 751 + len(BAD)

        own_broker.send(target, [GOOD] * 10, partition=0)
        read = offsets[TopicPartition(target, 0)].offset
        admin.delete_records({TopicPartition(target, 0): read + 4})
    refused = subprocess.run([*run, *stream.flags()], capture_output=True, text=True)
    assert refused.returncode == 2
    assert f"offsets {read} to {read + 3} of {target}/0" in refused.stderr.splitlines()[-1]


def test_a_topic_that_is_nearly_all_rejected_stops_the_job_with_the_reason(broker, cli, tmp_path, monkeypatch):
    # The driver judges the rejects, so the job can do without Ray's start.
    monkeypatch.setattr("tlstream.runtime.runner.needs_ray", lambda *given: False)
    stream = Stream(broker)
    stream.send_source(500)
    stream.send_json("target", stream.new_target(30)[0])
    broker.send(stream.topics["target"], [b"1,2,3"] * 3000)
    code, _, err = cli("run", *stream.flags(), "--store", tmp_path)
    assert (code, "not valid JSON" in err.splitlines()[-1]) == (2, True), err
