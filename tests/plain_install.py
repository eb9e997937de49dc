"""Every command and every dependency, once. scripts/check-lowest runs this; the main suite covers it all elsewhere."""

import io
import json
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import fastavro

import tlstream
from tests.broker import eventually
from tests.jobs import TLSTREAM, command
from tests.kafka.live import Process, read_status
from tests.registry import protobuf_class
from tests.s3 import free_port

WINE = Path(tlstream.__file__).parent / "demo"
WHITE, RED = (WINE / f"winequality-{colour}.csv" for colour in ("white", "red"))


def test_files_go_from_inspect_to_a_served_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [line.rpartition(";")[0] for line in RED.read_text().splitlines()[:200]]
    Path("red.csv").write_text("\n".join(rows))
    for arguments in [
        ["inspect", WHITE, "red.csv", "--label=quality"],
        ["run", "--source", WHITE, "--target=red.csv", "--label=quality", "--task=regress", "--store=store"],
        ["ask", "store", "-o", "todo.xlsx"],
        ["run", "--store=store", "--labels=todo.xlsx"],
        ["predict", "store", "red.csv", "--interval=0.9", "-o", "predictions.parquet"],
        ["status", "store"],
        ["report", "store", "-o", "report.html"],
    ]:
        code, _, err = cli(*arguments)
        assert code == 0, (arguments, err)
    url = f"http://127.0.0.1:{(port := free_port())}"
    record = dict.fromkeys(rows[0].replace('"', "").split(";"), 1.0)

    def fetch(path, body=None):
        assert server.process.poll() is None, server.log
        with suppress(OSError), urlopen(url + path, body and json.dumps(body).encode()) as reply:
            return reply.read()

    with Process([*TLSTREAM, "serve", "store", "--port", port], tmp_path / "log") as server:
        assert b"prediction" in eventually(lambda: fetch("/predict", [record]))
        assert fetch("/predict", [record] * 500) and fetch("/metrics") and fetch("/openapi.json") and fetch("/")


def test_a_job_on_ray_learns_from_kafka_into_s3_and_scores_a_topic(broker, bucket, registry, cli):
    schema = {"type": "record", "name": "Row", "fields": [{"name": "alcohol", "type": "double"}]}
    fastavro.schemaless_writer(avro := io.BytesIO(), schema, {"alcohol": 9.5})
    field = 'field { name: "alcohol" number: 1 type: TYPE_DOUBLE }'
    Wine = protobuf_class(f'name: "wine.proto" message_type {{ name: "Wine" {field} }}', "Wine")
    descriptor = b64encode(Wine.DESCRIPTOR.file.serialized_pb).decode()
    registry.register("avro", {"schema": json.dumps(schema)})
    registry.register("protobuf", {"schema": descriptor, "schemaType": "PROTOBUF"})
    source, target, answers = (broker.topic() for _ in range(3))
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        messages = [b"\0\0\0\0\1" + avro.getvalue(), b"\0\0\0\0\2\0" + Wine(alcohol=11).SerializeToString()]
        broker.send(target, messages * 20, compression_type=codec)
    assert cli("feed", RED, broker.uri(source))[0] == 0
    store, shared = f"s3://{bucket}/store", ["--until-caught-up", f"--kafka-registry={registry.url}"]
    topics = [f"--source={broker.uri(source)}", f"--target={broker.uri(target)}"]
    done = command("run", *topics, "--label=quality", "--workers=1", "--store", store, *shared)
    assert done.returncode == 0, done.stderr
    assert read_status(store)["rows"] == {"source": 1599, "target": 160, "labelled": 0, "rejected": 0}
    assert cli("predict", store, broker.uri(target), "-o", broker.uri(answers), *shared)[0] == 0
    assert len(broker.received(answers)) == 160
