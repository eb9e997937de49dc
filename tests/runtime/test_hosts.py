"""A job on the driver's own threads."""

import signal
import threading

import pyarrow.parquet as pq
from threadpoolctl import threadpool_info, threadpool_limits

from tests.jobs import rings, until
from tlstream import load
from tlstream.query.status import status
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner
from tlstream.store.store import Store

ROWS = 100_000


def test_a_job_that_is_stopped_resumes_exactly_and_leaves_the_process_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(rings(200), "source.parquet")
    pq.write_table(rings(ROWS, seed=1).drop_columns("ring"), "target.parquet")
    job = read_job(None, {"source": "source.parquet", "target": "target.parquet", "label": "ring", "store": "store"})
    to_stop = {"target"}

    def stop(phase, read, version):
        if read and phase.name in to_stop:
            to_stop.clear()
            signal.raise_signal(signal.SIGTERM)

    with Runner() as runner:
        runner.run(job, stop)
        assert 0 < status(Store("store"))["rows"]["target"] < ROWS
        with threadpool_limits(2):
            before = threadpool_info()
            runner.run(job)
            assert threadpool_info() == before
    assert runner.pool is None
    assert status(Store("store"))["rows"]["target"] == load("store").status()["target_rows"] == ROWS
    until(lambda: not any(thread.name.startswith(("Shard", "Learner")) for thread in threading.enumerate()), 10)
