"""Merges while a source is read, in jobs on the driver's threads."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from tests.jobs import rings
from tlstream import TransferClassifier, load
from tlstream.runtime.committing import session
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.runner import Runner
from tlstream.runtime.workers import learner, trainer
from tlstream.transfer.sources.summary import SourceSummary, plan_source

TEST = rings(1000, seed=9)


class KilledError(Exception):
    pass


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(store, meter=lambda *progress: None, **inputs):
        with Runner() as runner:
            runner.run(Job(**inputs or {"source": "*.parquet"}, label=["ring"], C=4, gamma=0.5, store=store), meter)
        return load(store)

    return run


def pool_of(model):
    (summary,) = model.engine_.sources.values()
    return summary.pool


def error(model):
    return np.mean(model.predict(TEST) != TEST["ring"].to_numpy())


def test_a_draft_lets_a_job_commit_early_and_leaves_no_trace_even_after_a_kill(run, monkeypatch):
    for number in range(4):
        pq.write_table(rings(1000, seed=number), f"{number}.parquet")
    monkeypatch.setattr(trainer, "FEWEST_FILE_ROWS", 1000)
    calm = run("calm")

    def merge_at_once(self, wait, afresh, finish=learner.Learner.finish_merge):
        return finish(self, True, afresh)

    def kill_after_a_commit(phase, read, version):
        if version:
            raise KilledError

    monkeypatch.setattr(learner.Learner, "finish_merge", merge_at_once)
    monkeypatch.setattr(learner, "DRAFT_ROWS", 500)
    monkeypatch.setattr(trainer, "HANDOVER_SECONDS", 0)
    monkeypatch.setattr(session, "FILE_GAP", 0)
    with pytest.raises(KilledError):
        run("killed", kill_after_a_commit)
    draft = load("killed")
    assert len(pool_of(draft)) == 500 < pool_of(draft).rows < 4000 and error(draft) < 0.05

    def meets_no_draft(model, *given, observe=TransferClassifier.observe):
        assert len(pool_of(model)) > 500
        observe(model, *given)

    shutil.copytree("killed", "redirected")
    csv.write_csv(rings(50).drop_columns("ring"), "target.csv")
    monkeypatch.setattr(TransferClassifier, "observe", meets_no_draft)
    assert run("redirected", target="target.csv").status()["target_rows"] == 50

    resumed = run("killed")
    assert len(pool_of(resumed)) == pool_of(resumed).rows == 4000
    assert np.array_equal(resumed.predict_proba(TEST), calm.predict_proba(TEST))


def test_a_sorted_source_that_fits_one_update_is_learned_without_priming(run, monkeypatch):
    pq.write_table(rings(3000).sort_by("ring"), "sorted.parquet")
    monkeypatch.setattr(SourceSummary, "prime", lambda *given: pytest.fail("the sample was learned twice"))
    assert error(run("store")) < 0.02


def test_a_merge_does_not_depend_on_its_threads():
    X = np.random.default_rng(0).normal(size=(4000, 5))
    y = X[:, 0] * X[:, 1] > X[:, 2] / 4
    plan = plan_source(X[:500], y[:500], task="classify", C=1, gamma=0.2)
    shards = [SourceSummary(plan, seed=0) for _ in range(2)]
    for lane, shard in enumerate(shards):
        shard.update(X[lane::2], y[lane::2])
    one, two = (SourceSummary.merge(shards, threads) for threads in (1, 2))
    assert np.array_equal(one.answer(X, one.classes), two.answer(X, two.classes))
    assert one.svm.get_params() == two.svm.get_params() == shards[0].svm.get_params()
