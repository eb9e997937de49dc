"""Requests per second, from wrk: a client in Python would take as much of the machine as the server does."""

import re
import subprocess
from contextlib import ExitStack
from itertools import product
from statistics import median
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import datasets
from benchmarks.business.tasks import SOURCE_ROWS, TASKS
from benchmarks.figures import table
from benchmarks.serving.servers import TLSTREAM, TREES, serving, serving_peer

PEER, OURS, WORKERS = f"LightGBM, {TREES} trees", "tlstream", "tlstream, `--workers 2`"
LOADS = [(1, 1), (1, 8), (1, 64), (1000, 1), (1000, 8)]
"""Rows in a request, and connections."""
ROUNDS, SECONDS = 3, 3
TARGET_ROWS, TARGET_LABELS, ASKED_ROWS = 10_000, 200, 5000

SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
    for body in io.lines(arguments[1]) do
        requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
    end
end
function request()
    sent = sent % #requests + 1
    return requests[sent]
end
"""
"""For wrk: post the lines of a file in turn."""


class Task(NamedTuple):
    source: pa.Table
    target: pa.Table
    asked: pa.Table


def numeric_task(data):
    X, columns = datasets.read("ijcnn1", data)
    rows = pa.table({f"f{n}": column for n, column in enumerate(X.round(6).T)} | {"label": columns["label"]})
    train = columns["split"] == "train"
    return _task(rows.filter(train), rows.filter(~train))


def business_task(data, name="flight_delay"):
    rows = pq.read_table(data / "tables" / f"{name}.parquet")
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    sides = (pc.field("domain").isin(TASKS[name][side]) for side in ("source", "target"))
    source, rest = (rows.filter(side).drop(["domain"]) for side in sides)
    return _task(source[:SOURCE_ROWS], rest)


def _task(source, rest):
    target, unlabelled = rest[:TARGET_ROWS], np.arange(TARGET_ROWS) % (TARGET_ROWS // TARGET_LABELS) > 0
    target = target.drop(["label"]).append_column("label", pa.array(target["label"].to_numpy(), mask=unlabelled))
    return Task(source, target, rest.take(np.linspace(TARGET_ROWS, len(rest) - 1, ASKED_ROWS, dtype=int)))


def compare(task, folder):
    folder.mkdir()
    pq.write_table(task.source, folder / "source.parquet")
    pq.write_table(task.target, folder / "target.parquet")
    learn = "run --source source.parquet --target target.parquet --label label --store store"
    subprocess.run([*TLSTREAM, *learn.split()], cwd=folder, check=True)
    records = task.asked.drop(["label"]).to_pylist()
    (folder / "post.lua").write_text(SCRIPT)
    for size in {size for size, _ in LOADS}:
        bodies = (orjson.dumps(records[at : at + size]) for at in range(0, len(records), size))
        (folder / f"{size}.jsonl").write_bytes(b"\n".join(bodies))
    with ExitStack() as servers:
        ports = {
            PEER: servers.enter_context(serving_peer(task.source)),
            OURS: servers.enter_context(serving(folder / "store")),
            WORKERS: servers.enter_context(serving(folder / "store", "--workers", "2")),
        }
        errors = {name: error(port, records, task.asked["label"].to_numpy()) for name, port in ports.items()}
        rate(ports[WORKERS], folder, *LOADS[1], seconds=3)  # Until the second worker has started too.
        rates = {key: [] for key in product(ports, LOADS)}
        for _, load, name in product(range(ROUNDS), LOADS, ports):
            rates[name, load].append(rate(ports[name], folder, *load))
            # wrk leaves requests unanswered, which must not run into the next server's turn.
            predict(ports[name], records[:1000])

    def cell(name, load):
        """One worker is set against the peer, and two against one."""
        ours, theirs = median(rates[name, load]), median(rates[PEER if name == OURS else OURS, load])
        return f"{ours:,.{0 if ours >= 100 else 1}f}" + ("" if name == PEER else f" ({ours / theirs:.2f}x)")

    header = [f"{size:,} row{'s' * (size > 1)}, {count} connection{'s' * (count > 1)}" for size, count in LOADS]
    lines = [[name, *(cell(name, load) for load in LOADS), f"{errors[name]:.2%}"] for name in ports]
    return table(["Requests per second", *header, "Error"], lines)


def predict(port, records):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/predict", orjson.dumps(records)) as reply:
        return np.array([answer["prediction"] for answer in orjson.loads(reply.read())["predictions"]])


def error(port, records, truth):
    return np.mean(predict(port, records) != truth)


def rate(port, folder, rows, connections, seconds=SECONDS):
    """Each connection waits for one answer before it asks again."""
    command = f"wrk -t1 -c{connections} -d{seconds} -s post.lua http://127.0.0.1:{port}/predict -- {rows}.jsonl"
    said = subprocess.run(command.split(), cwd=folder, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in said, said
    return float(re.search(r"Requests/sec: +([\d.]+)", said)[1])
