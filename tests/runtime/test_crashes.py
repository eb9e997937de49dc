"""The command as a process: killed, stopped, doubled, and watched for what it leaves behind."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from tests.jobs import TLSTREAM, command, rings, until
from tlstream import load
from tlstream.query.status import status
from tlstream.store.store import Store

FILES, ROWS = 150, 20_000


def test_a_job_that_is_stopped_killed_and_frozen_still_counts_every_row_once(tmp_path):
    pq.write_table(rings(5000), tmp_path / "source.parquet")
    (tmp_path / "target").mkdir()
    for number in range(FILES):
        rows = rings(ROWS, seed=number)
        labels = [*rows["ring"][:10].to_pylist(), *[None] * (ROWS - 10)]
        pq.write_table(rows.set_column(3, "ring", pa.array(labels)), tmp_path / "target" / f"{number}.parquet")
    job = ["run", "--source", "source.parquet", "--target", "target", "--label", "ring", "--store", "store"]
    store, started = Store(tmp_path / "store"), []

    def start(workers):
        """Start the job, and freeze it as soon as it has committed."""
        before = store.versions()[-1:]
        process = subprocess.Popen(
            [*TLSTREAM, *job, "--workers", workers], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        )
        started.append(process)
        until(lambda: store.versions()[-1:] != before or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        process.send_signal(signal.SIGSTOP)
        return process, psutil.Process(process.pid).children(recursive=True)

    def gone(processes):
        return not psutil.wait_procs(processes, 0)[1] or all(
            p.status() == "zombie" for p in processes if p.is_running()
        )

    try:
        process, family = start("2")
        sockets = [link for member in family if member.is_running() for link in member.net_connections()]
        process.send_signal(signal.SIGTERM)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0 and status(store)["job"]["state"] == "stopped"
        addresses = {end.ip.removeprefix("::ffff:") for link in sockets for end in (link.laddr, link.raddr) if end}
        assert addresses and addresses <= {"127.0.0.1", "::1"}
        until(lambda: gone(family), 10)

        process, family = start("1")
        (scratch,) = (Path(member.cmdline()[-1]) for member in family if "janitor" in " ".join(member.cmdline()))
        assert scratch.is_dir()
        process.kill()
        process.wait()
        until(lambda: gone(family) and not scratch.exists(), 20)
        assert status(store)["rows"]["target"] < FILES * ROWS

        frozen, _ = start("1")
        assert command(*job, cwd=tmp_path).returncode == 0
        finished = store.versions()
        frozen.send_signal(signal.SIGCONT)
        assert frozen.wait(60) == 1 and "another job has taken over" in frozen.stderr.read()
    finally:
        for process in started:
            process.kill()

    about = status(store)
    assert about["version"] == finished[-1]
    assert about["rows"] == {"source": 5000, "target": FILES * ROWS, "labelled": FILES * 10, "rejected": 0}
    assert about["model"]["target_rows"] == FILES * ROWS
    test = rings(1000, seed=7)
    assert np.mean(load(store).predict(test) != test["ring"].to_numpy()) < 0.05
