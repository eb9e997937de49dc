"""`tlstream serve` against LightGBM behind the same web stack, on ijcnn1; and how soon `status` answers.

The suite also runs the demo for the README's table, and takes the picture of its report.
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

import lightgbm
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright
from pyarrow import csv
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route

from benchmarks import datasets
from benchmarks.figures import IMAGES, publish, table
from tlstream.demo.wine import Demo
from tlstream.serving.server import listen, web_server
from tlstream.serving.service import SMALL_BODY

TLSTREAM = [sys.executable, "-m", "tlstream"]
PEER = "LightGBM, 200 trees"
OURS = "tlstream"
LOADS = [(1, 1), (1, 8), (1, 64), (1000, 1), (1000, 8)]
"""Rows in a request, and connections."""

ROUNDS, SECONDS = 3, 1.0
DEMO_SEEDS, CLICKS = 5, 31
DEMO_COUNTS = (0, 8, 16, 32, 64, 128)
"""These go on past the demo's own, to show the source's lead shrink."""
TIMED_CLICK = """async answer => {
    const text = id => document.getElementById(id).textContent, before = {row: text("row"), labelled: text("labelled")};
    const start = performance.now(), times = [];
    document.querySelector(`#classes [value=${answer}]`).click();
    for (const id in before) {
        do await new Promise(requestAnimationFrame);
        while (text(id) === before[id] || !document.querySelector("#values div"));
        times.push(performance.now() - start);
    }
    return times;
}"""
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
        learn = "run --source source.parquet --target target.parquet --label label --store store"
        subprocess.run([*TLSTREAM, *learn.split()], cwd=folder, check=True)
        ports = {
            PEER: servers.enter_context(serving_peer(source)),
            OURS: servers.enter_context(serving(folder / "store")),
            "tlstream, `--workers 2`": servers.enter_context(serving(folder / "store", "--workers", "2")),
        }
        publish("serving-rates", compare(ports, asked))
        publish("status-start", status_start(folder / "store"))
        servers.close()
        publish("demo", demo(folder))
        publish("labelling", in_a_browser(folder))


@contextmanager
def serving(store, *options):
    command = [*TLSTREAM, "serve", store, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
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
    """The least that serves a booster, by its quickest call: it checks no field and keeps no metrics."""
    names = source.column_names[:-1]
    X, features = np.column_stack(source.select(names).columns), itemgetter(*names)
    fitted = lightgbm.LGBMClassifier(n_estimators=200, verbose=-1).fit(X, source["label"].to_numpy())
    booster, classes = fitted.booster_, fitted.classes_.tolist()

    def answer(body):
        chances = booster.predict(np.array(list(map(features, orjson.loads(body)))), num_threads=1)
        answers = [{"prediction": classes[chance > 0.5], "probability": chance} for chance in chances.tolist()]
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
        """One worker is set against the peer, and two against one."""
        ours, theirs = median(rates[name, load]), median(rates[PEER if name == OURS else OURS, load])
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
    commands["`tlstream status`"] = [*TLSTREAM, "status", store]
    times = np.median([[seconds(command) for command in commands.values()] for _ in range(11)], axis=0)
    lines = [[name, f"{1000 * each:.0f}", f"{each / times[0]:.2f}"] for name, each in zip(commands, times, strict=True)]
    return table(["Command", "Milliseconds", "Ratio"], lines)


def demo(folder):
    rounds = [list(Demo(folder / f"wine-{seed}", seed).run(DEMO_COUNTS, workers=None)) for seed in range(DEMO_SEEDS)]
    means = np.mean(np.array(rounds, float), axis=0)
    lines = [
        [f"{labels:.0f}", *("" if np.isnan(share) else f"{share:.1%}" for share in shares), f"{saved:.0f}"]
        for (labels, *shares, _), saved in zip(means, np.median(np.array(rounds, float)[..., -1], axis=0), strict=True)
    ]
    return table(["Red wines labelled", "tlstream", "White wines only", "Red wines only", "Labels saved"], lines)


def in_a_browser(folder):
    """The pictures of the demo's report and page, and how soon that page answers a click."""
    wine = Demo(folder / "wine", seed=0)
    list(wine.run(workers=None))
    answers = csv.read_csv(wine.folder / "answers.csv").to_pydict()
    truth = dict(zip(answers["id"], answers["good"], strict=True))
    with sync_playwright() as playwright, serving(wine.store, "--learn") as port:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 800})
        page.goto(wine.report().as_uri())
        last = page.locator("#confusion").bounding_box()
        top = {"x": 0, "y": 0, "width": 1120, "height": last["y"] + last["height"] + 11}
        page.screenshot(path=IMAGES / "report.png", full_page=True, clip=top)

        page.set_viewport_size({"width": 820, "height": 620})
        page.goto(f"http://127.0.0.1:{port}/label")
        times = []
        for _ in range(CLICKS):
            page.wait_for_selector("#values div")
            page.wait_for_selector("#labelled:text-matches('[0-9]')")
            times.append(page.evaluate(TIMED_CLICK, truth[page.inner_text("#row").split()[-1]]))
        page.screenshot(path=IMAGES / "label.png")
    # The first label waits for the learner to start.
    lines = zip(("The next row", "Learned, and the new score shown"), np.transpose(times[1:]), strict=True)
    rows = [[name, f"{np.median(each):,.0f}", f"{each.max():,.0f}"] for name, each in lines]
    return table([f"Milliseconds, over {CLICKS - 1} clicks", "Median", "Longest"], rows)
