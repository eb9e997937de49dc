"""The properties that docs/methods/m-isvm.md states."""

import numpy as np
import pytest
from sklearn.svm import SVC

from tlstream import MarkovSVC
from tlstream.methods.svm.chain import log_acceptance, paper_chain, tempered_chain


def gaussians(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], rows)
    return rng.normal(size=(rows, 5)) + 0.4 * y[:, None], y


def paper(sampler="m-isvm", **settings):
    return MarkovSVC(C=1, gamma=0.2, sampler=sampler, **settings)


@pytest.mark.parametrize(
    ("current", "candidate", "same_class", "stuck", "expected"),
    [
        (2, 0.5, True, False, np.exp(-0.5)),
        (1.5, 3, True, False, np.exp(-1.5)),
        (1.5, 3, False, False, 1),
        (2, 0.5, True, True, 1.2 * np.exp(-0.5)),
        (1.5, 3, True, True, 1),
    ],
)
def test_acceptance_follows_step_8(current, candidate, same_class, stuck, expected):
    assert np.exp(log_acceptance(float(current), float(candidate), same_class, stuck, 1.2)) == pytest.approx(expected)


def test_a_constant_model_accepts_every_candidate():
    kept = paper_chain(np.zeros(1000), np.arange(1000) % 2, 200, 5, 1.2, np.random.default_rng(0))
    twin = np.random.default_rng(0)
    start, candidates = twin.integers(1000, size=200)[0], twin.integers(1000, size=200)
    assert kept.tolist() == [start, *candidates[:199]]


def test_the_chains_keep_rows_of_lower_loss_than_the_pool():
    X, y = gaussians(5000)
    margins, rng = y * X.sum(axis=1) * 0.6, np.random.default_rng(0)
    loss = np.maximum(0, 1 - margins)
    assert loss[paper_chain(margins, (y > 0).astype(int), 1000, 5, 1.2, rng)].mean() < 0.8 * loss.mean()
    cold, warm, off = (loss[tempered_chain(margins, beta, 5, rng)].mean() for beta in (2.0, 0.5, 0.0))
    assert cold < warm < off == loss.mean()


def test_a_chain_that_crawls_is_filled_up_uniformly():
    margins = np.r_[1.0, np.full(9999, -1e6)]
    kept = paper_chain(margins, np.zeros(10_000, int), 20_000, 5, 1.2, np.random.default_rng(0))
    assert len(kept) == 20_000
    assert len(set(kept)) > 5000


def test_an_increment_sees_only_its_sample_and_the_last_support_vectors():
    X, y = gaussians(600)
    model = paper("iid", chain_length=300, tol=1e-5).partial_fit(X[:300], y[:300])
    rows = np.r_[model.support_, 300:600]
    exact = SVC(C=1, gamma=0.2, tol=1e-6).fit(X[rows], y[rows])
    found = model.partial_fit(X[300:], y[300:]).decision_function(X)
    np.testing.assert_allclose(found, exact.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("sampler", ["m-isvm", "x-isvm"])
def test_a_seed_repeats_the_result_and_no_row_counts_twice(sampler):
    X, y = gaussians(1500)
    first, again, other = (paper(sampler, chain_length=100, random_state=seed).fit(X, y) for seed in (1, 1, 2))
    assert np.array_equal(first.decision_function(X), again.decision_function(X))
    assert first.support_.tolist() != other.support_.tolist()
    assert np.abs(first.dual_coef_).max() <= 1
    assert first.n_support_.sum() <= 10 * 100


@pytest.mark.parametrize("form", ["batch", "stream"])
def test_the_chain_needs_far_fewer_support_vectors_for_about_the_same_error(form):
    (X, y), test = gaussians(12_000), gaussians(10_000, seed=1)
    plain, markov = paper("iid").fit(X, y), paper()
    if form == "batch":
        markov.fit(X, y)
    else:
        for rows in np.split(np.arange(12_000), 10):
            markov.partial_fit(X[rows], y[rows])
    assert 1 - plain.score(*test) == pytest.approx(0.195, abs=0.015)
    assert markov.score(*test) > plain.score(*test) - 0.015
    assert markov.n_support_.sum() <= 0.6 * plain.n_support_.sum()


def test_a_sample_that_misses_a_class_is_given_a_row_of_it():
    X, y = np.r_[gaussians(2000)[0], [[9.0] * 5]], np.r_[np.zeros(2000), 1]
    assert paper(chain_length=20).fit(X, y).n_support_[1] == 1
