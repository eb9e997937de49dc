"""Fixtures for running the product as its users do."""

import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tlstream import load
from tlstream.cli.main import main
from tlstream.query.status import status
from tlstream.store.store import Store

TLSTREAM = [sys.executable, "-m", "tlstream"]


def rings(rows, seed=0, shift=0.0):
    """Points inside or outside a circle, which no line separates, with a column of noise."""
    rng = np.random.default_rng(seed)
    x, y, noise = rng.normal(size=(3, rows))
    inside = np.where(x**2 + y**2 < 1.4, "in", "out")
    return pa.table({"x": x + shift, "y": y, "noise": noise, "ring": inside})


def command(*arguments, **options):
    return subprocess.run([*TLSTREAM, *map(str, arguments)], capture_output=True, text=True, **options)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


@pytest.fixture
def cli(capsys):
    """Call a command in this process, and give its exit status, output and errors."""

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return call


def turned(rows, seed, start=0, *, target=True):
    """Rows with ids. The target's boundary is turned against the source's, so its labels matter."""
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    y = np.where(X[:, 0] + X[:, 1] + (1.5 * X[:, 2] - X[:, 3]) * target > 0, "yes", "no")
    features = {f"x{number}": column.round(4) for number, column in enumerate(X.T)}
    return pa.table({"id": [f"r{start + number}" for number in range(rows)], **features, "y": y})


class Begun:
    """A job in the current folder whose store `s` has read a source, and `target` without its labels."""

    target = turned(600, 1)

    def __init__(self, cli):
        self.cli, self.store = cli, Store("s")

    @staticmethod
    def rows(name, table):
        csv.write_csv(table.drop_columns("y"), name)
        return "--target", name

    @staticmethod
    def labels(name, table, *, flipped=False):
        y = np.where((table["y"].to_numpy() == "yes") != flipped, "yes", "no")
        csv.write_csv(pa.table({"id": table["id"], "y": y}), name)
        return "--labels", name

    def run(self, *arguments, code=0):
        ended, _, said = self.cli("run", "--store", "s", *arguments)
        assert ended == code, said
        return said

    @property
    def status(self):
        return status(self.store)

    def accuracy(self):
        unseen = turned(2000, 999)
        return np.mean(load("s").predict(unseen) == unseen["y"].to_numpy())


@pytest.fixture(scope="session")
def begun_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("begun")
    csv.write_csv(turned(500, 0, target=False).drop_columns("id"), folder / "source.csv")
    inputs = ["--source", folder / "source.csv", *Begun.rows(folder / "target.csv", Begun.target)]
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, ["run", *inputs, "--id", "id", "--label", "y", "--store", folder / "s"])])
    return folder / "s"


@pytest.fixture
def begun(begun_store, cli, tmp_path, monkeypatch):
    shutil.copytree(begun_store, tmp_path / "s")
    monkeypatch.chdir(tmp_path)
    return Begun(cli)
