"""Which jobs start Ray."""

from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

from tests.jobs import rings
from tlstream.runtime import runner
from tlstream.runtime.planning import sizing
from tlstream.runtime.planning.settings import read_job


class RayStarted(Exception):
    pass


@pytest.fixture
def shards(tmp_path, monkeypatch):
    """Run a job on files of so many rows, and give the shard actors that it asks Ray for."""

    @contextmanager
    def refuse(actors):
        raise RayStarted(actors - 1)
        yield

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(runner, "private_ray", refuse)
    monkeypatch.setattr(sizing, "ROWS_FOR_A_WORKER", 500)
    monkeypatch.setattr(sizing, "ROWS_FOR_RAY", 1000)

    def run(source, target=(), cpus=4, **settings):
        monkeypatch.setattr(runner, "local_cpus", lambda: cpus)
        for role, counts in (("source", source), ("target", target)):
            settings[role] = [f"{role}{count}.parquet" for count in counts]
            for count, name in zip(counts, settings[role], strict=True):
                table = rings(count, seed=count)
                pq.write_table(table if role == "source" else table.drop_columns("ring"), name)
        try:
            with runner.Runner() as running:
                running.run(read_job(None, {"store": "store", "label": "ring", "C": 1, "gamma": 1} | settings))
        except RayStarted as started:
            return started.args[0]
        return 0

    return run


def test_only_the_rows_that_are_unread_count_towards_starting_ray(shards):
    assert shards([1200]) == 3
    assert shards([900]) == 0
    assert shards([900, 800]) == 0
    assert shards([900, 800, 1100]) == 3


def test_target_rows_count_for_less_than_source_rows(shards):
    assert shards([100], [30_000]) == 4
    assert shards([100], [3000]) == 0


def test_one_cpu_needs_no_ray(shards):
    assert shards([1200], cpus=1) == 0


def test_workers_that_are_asked_for_are_actors_unless_next_to_nothing_is_new(shards):
    assert shards([100], workers=2) == 2
    shards([100])
    assert shards([100, 50], workers=2) == 0
    assert shards([100, 50, 1500], workers=1) == 1
