import copy
from dataclasses import replace

import numpy as np
from sklearn.svm import SVC

from tlstream.transfer.sources.summary import SourceSummary, plan_source


def accuracy(summary, X, y):
    summary.settle()
    return np.mean(summary.classes[summary.answer(X, summary.classes).argmax(axis=1)] == y)


def searched(X, y):
    summary = SourceSummary(plan_source(X, y, task="classify"), 0)
    summary.update(X, y)
    return summary


def test_the_search_finds_sharp_settings_and_smooth_ones():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 8, size=(6000, 2))
    for y in (np.floor(X).sum(axis=1) % 2, X[:, 0] + rng.normal(0, 3, 6000) > 4):
        best = max(SVC(C=10, gamma=gamma).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for gamma in (0.01, 3))
        assert accuracy(searched(X[:2000], y[:2000]), X[2000:], y[2000:]) > best - 0.015


def test_the_search_does_not_settle_on_never():
    X = np.random.default_rng(0).uniform(size=(16_000, 2))
    y = np.hypot(*(X - 0.5).T) < 0.04
    assert accuracy(searched(X[:8000], y[:8000]), X[8000:][y[8000:]], True) > 0.75


def test_given_settings_are_kept(blobs):
    X, y = blobs(200, 0)
    assert plan_source(X, y, task="classify", C=1000.0).C == 1000
    assert plan_source(X, y, task="classify", gamma=0.123).gamma == 0.123


def test_primed_shards_of_a_sorted_stream_merge_with_exact_counts(blobs):
    X, y = blobs(6000, 0, classes=3, spread=0.5)
    seed = SourceSummary(plan_source(X[:300], y[:300], task="classify"), 0)
    seed = SourceSummary(replace(seed.plan, pool_rows=2048), 0)
    seed.prime(X[:300], y[:300])
    shards = [copy.deepcopy(seed) for _ in range(3)]
    for label, shard in enumerate(shards):
        shard.update(X[y == label], y[y == label])
    early, merged = SourceSummary.merge(shards[:1]), SourceSummary.merge(shards)
    assert (early.rows, set(early.sample.y)) == (np.sum(y == 0), {0, 1, 2})
    assert merged.sample.counts == dict(enumerate(np.bincount(y)))
    assert len(merged.sample) <= 2048
    assert accuracy(merged, X, y) > 0.995
