"""`tlstream serve` against scikit-learn's SVC behind the same web stack, on ijcnn1; and how soon `status` answers.

The suite also takes the README's picture of the report.
"""

import asyncio
import http.client
import multiprocessing
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle, product
from operator import itemgetter
from pathlib import Path
from statistics import median

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright
from sklearn.svm import SVC
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route

from benchmarks import datasets
from benchmarks.figures import IMAGES, publish, table
from tlstream.serving.server import listen, web_server
from tlstream.serving.service import SMALL_BODY

TLSTREAM = Path(sys.executable).with_name("tlstream")
PEER = "scikit-learn `SVC`"
LOADS = list(product((1, 1000), (1, 8)))
"""Rows in a request, and connections."""

ROUNDS, SECONDS = 3, 1.0
TARGET_ROWS, TARGET_LABELS = 10_000, 200


def run(data):
    X, columns = datasets.read("ijcnn1", data)
    y, train = columns["label"], columns["split"] == "train"
    rows = pa.table({f"f{n}": column for n, column in enumerate(X.round(6).T)} | {"label": y})
    source, rest = rows.filter(train), rows.filter(~train)
    target, asked = rest.slice(0, TARGET_ROWS), rest.take(np.linspace(TARGET_ROWS, len(rest) - 1, 5000, dtype=int))
    labels = pa.array(target["label"].to_numpy(), mask=np.arange(TARGET_ROWS) % (TARGET_ROWS // TARGET_LABELS) > 0)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        folder = Path(scratch)
        pq.write_table(source, folder / "source.parquet")
        pq.write_table(target.drop(["label"]).append_column("label", labels), folder / "target.parquet")
        learn = [TLSTREAM, "run", "--source", "source.parquet", "--label", "label", "--store"]
        subprocess.run([*learn, "alone"], cwd=folder, check=True)
        subprocess.run([*learn, "blend", "--target", "target.parquet"], cwd=folder, check=True)
        ports = {
            PEER: servers.enter_context(serving_peer(source)),
            "tlstream, source only": servers.enter_context(serving(folder / "alone")),
            f"tlstream, blend with {TARGET_LABELS} target labels": servers.enter_context(serving(folder / "blend")),
        }
        publish("serving-rates", compare(ports, asked))
        publish("status-start", status_start(folder / "blend"))
        picture(folder)


@contextmanager
def serving(store):
    with subprocess.Popen([TLSTREAM, "serve", store, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
        finally:
            server.terminate()


@contextmanager
def serving_peer(source):
    with listen("127.0.0.1", 0, None) as listener:
        server = multiprocessing.get_context("spawn").Process(target=peer, args=(source, listener))
        server.start()
        port = listener.getsockname()[1]
    try:
        yield port
    finally:
        server.terminate()
        server.join()


def peer(source, listener):
    """The least that serves an SVC: it checks no field, gives no probabilities and keeps no metrics."""
    names = source.column_names[:-1]
    X, features = np.column_stack(source.select(names).columns), itemgetter(*names)
    indicator = np.isin(X, (0, 1)).all(axis=0)
    mean, scale = np.where(indicator, 0, X.mean(axis=0)), np.where(indicator, 1, X.std(axis=0))
    model = SVC(C=10, gamma=0.1, cache_size=1000).fit((X - mean) / scale, source["label"].to_numpy())

    def answer(body):
        predicted = model.predict((np.array(list(map(features, orjson.loads(body)))) - mean) / scale)
        answers = [{"prediction": label} for label in predicted.tolist()]
        return Response(orjson.dumps({"version": 1, "predictions": answers}), media_type="application/json")

    async def predict(request):
        body = await request.body()
        return answer(body) if len(body) <= SMALL_BODY else await run_in_threadpool(answer, body)

    web_server(lambda: Starlette(routes=[Route("/predict", predict, methods=["POST"])])).run([listener])


def compare(ports, asked):
    records = asked.drop(["label"]).to_pylist()
    errors = {name: error(port, records, asked["label"].to_numpy()) for name, port in ports.items()}
    rates = {key: [] for key in product(ports, LOADS)}
    for _, (size, connections), name in product(range(ROUNDS), LOADS, ports):
        bodies = [orjson.dumps(records[at : at + size]) for at in range(0, len(records), size)]
        rates[name, (size, connections)].append(asyncio.run(rate(ports[name], bodies, connections)))

    def cell(name, load):
        ours, theirs = median(rates[name, load]), median(rates[PEER, load])
        return f"{ours:,.{0 if ours >= 100 else 1}f}" + ("" if name == PEER else f" ({ours / theirs:.2f}x)")

    header = [f"{size:,} row{'s' * (size > 1)}, {count} connection{'s' * (count > 1)}" for size, count in LOADS]
    lines = [[name, *(cell(name, load) for load in LOADS), f"{errors[name]:.2%}"] for name in ports]
    return table(["Requests per second", *header, "Error"], lines)


def error(port, records, truth):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/predict", orjson.dumps(records))
    answers = orjson.loads(connection.getresponse().read())["predictions"]
    connection.close()
    return np.mean(np.array([answer["prediction"] for answer in answers]) != truth)


async def rate(port, bodies, connections):
    """Requests per second from clients that each wait for one answer before they ask again."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    requests = cycle([head % len(body) + body for body in bodies])

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answered = 0
        while time.perf_counter() < started + SECONDS:
            writer.write(next(requests))
            headers = await reader.readuntil(b"\r\n\r\n")
            assert headers.startswith(b"HTTP/1.1 200"), headers
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
            answered += 1
        writer.close()
        return answered

    started = time.perf_counter()
    counts = await asyncio.gather(*(client() for _ in range(connections)))
    return sum(counts) / (time.perf_counter() - started)


def status_start(store):
    def seconds(command):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    commands = {'`python -c "import pyarrow"`': [sys.executable, "-c", "import pyarrow"]}
    commands["`tlstream status`"] = [TLSTREAM, "status", store]
    times = np.median([[seconds(command) for command in commands.values()] for _ in range(11)], axis=0)
    lines = [[name, f"{1000 * each:.0f}", f"{each / times[0]:.2f}"] for name, each in zip(commands, times, strict=True)]
    return table(["Command", "Milliseconds", "Ratio"], lines)


def picture(folder):
    """The top of the demo's report, down to its second row of charts."""
    subprocess.run([TLSTREAM, "demo", "--store", "demo"], cwd=folder, check=True)
    subprocess.run([TLSTREAM, "report", "demo", "-o", "report.html"], cwd=folder, check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 800})
        page.goto((folder / "report.html").as_uri())
        last = page.locator("#confusion").bounding_box()
        top = {"x": 0, "y": 0, "width": 1120, "height": last["y"] + last["height"] + 11}
        page.screenshot(path=IMAGES / "report.png", full_page=True, clip=top)
