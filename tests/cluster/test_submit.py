"""A head and two worker nodes as real processes, reached through the Jobs API."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.broker import eventually
from tests.jobs import TLSTREAM, command
from tests.kafka.live import PATIENCE, Process, Stream, kill, read_status
from tests.s3 import free_port
from tlstream import load
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.submit import PACKAGE, dependencies, portable_job

ROOT = Path(__file__).parents[2]
# They share one cluster, which the last two change.
pytestmark = pytest.mark.xdist_group("cluster")


def fetch(port, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    reply = connection.getresponse()
    return reply.status, reply.read()


@pytest.fixture
def client(cluster):
    """The environment of a user who has the token, a secret of their own, and a stale address."""
    mine = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    stale = f"http://127.0.0.1:{free_port()}"
    return mine | {"RAY_AUTH_TOKEN": cluster.token, "TLSTREAM_KAFKA_PASSWORD": "my-own-secret", "RAY_ADDRESS": stale}


def test_a_job_file_means_the_same_wherever_it_is_run(tmp_path):
    (tmp_path / "here").mkdir()
    (path := tmp_path / "here/job.toml").write_text(
        'source = "é \\"q\\".csv"\nlabel = 7\nstore = "s3://b/p"\nC = 1e-7\naddress = "127.0.0.1:1"\n'
        '[kafka]\nca_file = "ca.pem"\n[matrix]\nshape = [2, 3]\n[read]\ndelimiter = "tab"\n'
    )
    (moved := tmp_path / "job.toml").write_text(portable_job(path, {"workers": 3}))
    assert read_job(moved) == read_job(path, {"workers": 3}).model_copy(update={"address": None})
    assert "seed" not in read_job(moved).model_fields_set


def test_the_dependencies_that_are_shipped_are_the_packages_own_but_for_ray():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [line for line in declared if not line.startswith("ray")]
    assert {re.match(r"[\w-]+", line)[0] for line in dependencies()} == {
        re.match(r"[\w-]+", line)[0] for line in wanted
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "job's temporary folder"),
        (["--store=s3://b/p"], "does not answer at http://127.0.0.1:"),
        (["--store=s3://b/p", "--address=127.0.0.1:6379"], "dashboard"),
        (["--store=s3://b/p", "--target=kafka://me:hunter2@127.0.0.1:1/t"], "holds credentials"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(flags, message):
    done = command("submit", ROOT / "jobs/files.toml", f"--address=http://127.0.0.1:{free_port()}", *flags)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr and "hunter2" not in done.stderr


def test_the_cluster_wants_its_token_but_the_deployments_probes_need_none(cluster, client):
    job = [ROOT / "jobs/files.toml", "--address", cluster.url, "--store=s3://b/p"]
    done = command("submit", *job, env=client | {"RAY_AUTH_TOKEN": "wrong-token"})
    assert (done.returncode, "wants its token" in done.stderr, "wrong-token" in done.stderr) == (2, True, False)
    assert fetch(cluster.dashboard, "/api/gcs_healthz")[0] == 200
    assert fetch(cluster.agent, "/api/local_raylet_healthz")[0] == 200


def test_the_package_is_shipped_from_a_wheel_install_and_the_exit_status_comes_back(cluster, client, tmp_path):
    # As a virtual environment holds it: under a .gitignore that names everything.
    site = tmp_path / "site"
    shutil.copytree(PACKAGE, site / "tlstream", ignore=shutil.ignore_patterns("__pycache__"))
    (site / ".gitignore").write_text("*")
    with open(site / "tlstream/errors.py", "a") as file:
        file.write("print('imported from', __file__)")
    with open(site / "tlstream/runtime/workers/cluster.py", "a") as file:
        file.write("NOTICE_SECONDS = 0")
    job = [ROOT / "jobs/files.toml", "--address", cluster.url, "--store", tmp_path / "store", "--ship=package"]
    done = command("submit", *job, "--workers=3", env=client, cwd=site)
    assert re.search(rf"imported from {cluster.home}\S+py_modules", done.stdout), done
    assert done.returncode == 2
    assert "needs 3 CPUs" in done.stdout


def test_plain_ray_job_submit_learns_from_s3_into_s3(cluster, s3_server, bucket):
    for colour in ("white", "red"):
        table = pyarrow.csv.read_csv(
            PACKAGE / f"demo/winequality-{colour}.csv", parse_options=pyarrow.csv.ParseOptions(delimiter=";")
        )
        with s3_server.files().open_output_stream(
            f"{bucket}/{colour}/part.{'parquet' if colour == 'white' else 'csv'}"
        ) as out:
            (pq.write_table if colour == "white" else pyarrow.csv.write_csv)(table[:1000], out)
    store = f"s3://{bucket}/store"
    flags = [f"--source=s3://{bucket}/white", f"--target=s3://{bucket}/red/*.csv", f"--store={store}"]
    ray = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster.url]
    entry = ["--working-dir", ROOT / "jobs", "--", "python", "run.py", "files.toml", *flags]
    done = subprocess.run([*ray, *entry], env=cluster.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert read_status(store)["rows"] == {"source": 1000, "target": 1000, "labelled": 1000, "rejected": 0}
    truth = table["quality"].to_numpy()[1000:]
    assert np.mean(load(store).predict(table[1000:].drop(["quality"])) == truth) > np.bincount(truth).max() / len(truth)


def test_losing_a_node_or_s3_loses_no_row_and_stopping_commits_first(cluster, client, broker, bucket, tmp_path):
    stream, store, port = Stream(broker), f"s3://{bucket}/store", free_port()
    stream.send_some(source=3000, target=1000, labels=400)
    uris = [f"--{role}={broker.uri(topic)}" for role, topic in stream.topics.items()]
    submit = [*TLSTREAM, "submit", ROOT / "jobs/kafka.toml", "--address", cluster.url, "--ship=nothing"]
    with (
        Process([*submit, *uris, "--store", store, "--workers=2"], tmp_path / "job.log", env=client) as job,
        Process([*TLSTREAM, "serve", store, "--poll=0.5", "--port", port], tmp_path / "server.log"),
    ):
        stream.await_exact(store, job)
        nodes = [[raylet, *raylet.children(recursive=True)] for raylet in map(psutil.Process, cluster.raylets)]
        actors = [sum(process.name().startswith("ray::Host") for process in node) for node in nodes]
        # On one machine the driver may attach itself, and so the learner, to any node. That one is spared.
        assert min(actors) == 1

        stream.send_some()
        kill(*nodes[actors.index(1)])
        stream.send_some()
        version = stream.await_exact(store, job)["version"]
        assert "a new one goes on" in eventually(lambda: "died" in job.log and job.log)
        assert "shares one until the cluster grows" in job.log
        cluster.grow()
        cluster.s3_proxy.fault = lambda method, path: 503
        stream.send_some()
        eventually(lambda: "waiting: s3://" in job.log)
        cluster.s3_proxy.spoil("PUT", "versions/", "reset", "lost-500")
        eventually(lambda: "has a CPU of its own again" in job.log, PATIENCE)
        stream.await_exact(store, job)

        def answers():
            records = [{name: row[name] for name in "abc"} for row in stream.unseen.to_pylist()]
            code, body = fetch(port, "/predict", records, **{"Content-Type": "application/json"})
            return code == 200 and json.loads(body)["version"] >= version and json.loads(body)["predictions"]

        predicted = [answer["prediction"] for answer in eventually(answers)]
        assert np.mean(np.array(predicted) == stream.unseen["quality"].to_numpy()) > 0.93
        watched = set(re.findall(r"tlstream_\w+", (ROOT / "deploy/prometheus/alerts.yaml").read_text()))
        assert set() < watched <= set(re.findall(r"# TYPE (\w+)", fetch(port, "/metrics")[1].decode()))

        # Source rows are committed seconds after they are read, so these are read and not yet committed.
        stream.send_source(1000)
        stream.send_json("labels", stream.truth[-1:], labelled=1)
        eventually(lambda: read_status(store)["rows"]["labelled"] == stream.counts["labelled"])
        job.process.send_signal(signal.SIGINT)
        assert job.wait() == 0
    after = read_status(store)
    assert (after["rows"], after["job"]["state"]) == (stream.counts, "stopped")
    code, metadata = fetch(cluster.dashboard, "/api/jobs/", Authorization=f"Bearer {cluster.token}")
    assert (code, "STOPPED" in metadata.decode()) == (200, True)
    for secret in (cluster.token, "my-own-secret", os.environ["AWS_SECRET_ACCESS_KEY"]):
        assert secret not in metadata.decode() + job.log


def test_a_job_waits_for_a_cluster_that_grows(cluster, tmp_path):
    job = ["run", ROOT / "jobs/files.toml", "--address", cluster.address, "--store", tmp_path / "store", "--workers=3"]
    with Process([*TLSTREAM, *job], tmp_path / "log", env=cluster.environment) as running:
        eventually(lambda: "waiting for 3 free CPUs" in running.log, PATIENCE)
        cluster.grow()
        assert running.wait() == 0, running.log
