"""Fixtures for running the product as its users do."""

import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest

from tlstream.cli.main import main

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
