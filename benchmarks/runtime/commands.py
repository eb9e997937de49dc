"""Time and watch tlstream's commands."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

TLSTREAM = [sys.executable, "-m", "tlstream"]


class Timing(NamedTuple):
    whole: float
    before_reading: float


def timed(*arguments):
    """Seconds from launch to exit, and to the job's word that it has begun to read."""
    began, reading, lines = time.perf_counter(), 0.0, []
    with subprocess.Popen([*TLSTREAM, *map(str, arguments)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
        for line in job.stderr:
            lines.append(line.decode())
            if not reading and b"reading the" in line:
                reading = time.perf_counter() - began
    if job.returncode:
        raise RuntimeError("".join(lines))
    return Timing(time.perf_counter() - began, reading)


def peak_memory(*arguments):
    """Seconds, and the most megabytes (proportional set size) that the command and all of Ray held at once."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen([*TLSTREAM, *map(str, arguments)], stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in (job, *job.children(recursive=True))))
            time.sleep(0.5)
    if job.returncode:
        raise RuntimeError(f"tlstream {arguments[0]} failed")
    return time.perf_counter() - began, peak / 2**20


def seconds(work):
    began = time.perf_counter()
    outcome = work()
    return time.perf_counter() - began, outcome


def as_table(X, y=None):
    """Dense rows as columns, and sparse ones as lists of indices and values."""
    if hasattr(X, "indptr"):
        columns = {"indices": X.indices, "values": X.data}
        columns = {name: pa.ListArray.from_arrays(X.indptr, part) for name, part in columns.items()}
    else:
        columns = {f"f{number}": column for number, column in enumerate(X.T)}
    return pa.table(columns if y is None else columns | {"label": y})


def parquet(name, table):
    pq.write_table(table, name, row_group_size=131_072)
    return name
