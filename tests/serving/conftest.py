import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tests.jobs import TLSTREAM
from tlstream import TransferClassifier, save
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner
from tlstream.serving.bodies import Limits
from tlstream.serving.server import create_app, listen, web_server
from tlstream.serving.service import Settings


class Reply(NamedTuple):
    code: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    """Real HTTP to a server on loopback."""

    def __init__(self, port):
        self.port = port

    def __call__(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            payload = json.dumps(body).encode() if isinstance(body, list | dict) else body
            connection.request("GET" if body is None else "POST", path, payload, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def until(self, path, condition):
        deadline = time.monotonic() + 120
        while not condition(reply := self(path)):
            assert time.monotonic() < deadline, reply
            time.sleep(0.01)
        return reply


@pytest.fixture
def connect():
    return Client


@pytest.fixture
def launch():
    """Start `tlstream serve` as a user does, in a process group of its own. Gives the process and a client."""
    started = []

    def start(store, *options, port=0):
        command = [*TLSTREAM, "serve", store, "--port", str(port), *options]
        started.append(server := subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True))
        return server, Client(int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1]))

    yield start
    for server in started:
        with server, suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def serve():
    """Start a server on a thread, and return a client for it."""
    with ExitStack() as running:

        def start(store, token=None, **limits):
            listener = running.enter_context(listen("127.0.0.1", 0, token))
            server = web_server(partial(create_app, Settings(str(store), Limits(**limits), token, poll=0.01)))
            thread = threading.Thread(target=server.run, args=([listener],))
            client = Client(listener.getsockname()[1])
            thread.start()
            running.callback(thread.join)
            running.callback(setattr, server, "should_exit", True)
            return client

        yield start


def _parts(count, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    width, depth = rng.normal(shift, 1, (2, count))
    metal = rng.choice(["brass", "steel", "zinc"], count)
    grade = np.where(width + depth + (metal == "steel") + rng.normal(0, 0.4, count) > 2 * shift, "pass", "fail")
    return pa.table({"width": width, "depth": depth, "metal": metal}), grade


@pytest.fixture(scope="session")
def rows():
    return _parts(40, seed=2, shift=0.5)[0]


@pytest.fixture(scope="session")
def model():
    fitted = TransferClassifier(random_state=0).fit(*_parts(300, seed=0), sample_domain=0)
    fitted.partial_fit(_parts(200, seed=3, shift=0.5)[0], sample_domain=-1)
    for seed in (4, 5, 6):
        fitted.partial_fit(*_parts(16, seed, shift=0.5), sample_domain=-1)
    return fitted


@pytest.fixture
def store(model, tmp_path):
    save(model, tmp_path / "store")
    return tmp_path / "store"


class Plant(NamedTuple):
    """A job's store with unlabelled target rows, and what only the tests know of them, by id."""

    store: Path
    rows: dict[str, dict]
    truth: dict[str, str]


@pytest.fixture(scope="session")
def first_plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    tables = {}
    for name, count, seed, shift in (("source", 300, 0, 0.0), ("target", 150, 1, 0.5)):
        table, grade = _parts(count, seed, shift)
        ids = [f"{name}-{n:03}" for n in range(count)]
        table = table.append_column("part", [ids]).append_column("secret", [[f"secret {n}" for n in range(count)]])
        tables[name] = table if name == "target" else table.append_column("grade", [grade])
        csv.write_csv(tables[name], folder / f"{name}.csv")
    inputs = {name: str(folder / f"{name}.csv") for name in tables}
    with Runner() as runner:
        runner.run(
            read_job(None, inputs | {"store": str(folder / "s"), "label": "grade", "id": "part", "ignore": "secret"})
        )
    rows = dict(zip(ids, tables["target"].to_pylist(), strict=True))
    return Plant(folder / "s", rows, dict(zip(ids, grade.tolist(), strict=True)))


@pytest.fixture
def plant(first_plant, tmp_path):
    return first_plant._replace(store=shutil.copytree(first_plant.store, tmp_path / "plant"))


@pytest.fixture(scope="session")
def stamped():
    """Make a model whose every answer tells which version it was made for."""
    from tlstream import MarkovSVC

    return lambda number: MarkovSVC().fit([[-1.0], [1.0]], [f"low {number}", f"high {number}"])
