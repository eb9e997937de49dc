import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tlstream import TransferClassifier
from tlstream.methods.copies import folds, originals
from tlstream.transfer.features.ridge import Ridge


def rings(rows, seed):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X, X[:, 0] ** 2 + X[:, 1] ** 2 < 1.4


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([0.0, 1e9]), st.booleans())
def test_originals_are_the_first_equal_rows_in_any_units(seed, scale, offset, thin):
    rng = np.random.default_rng(seed)
    drawn = rng.integers(60, size=200)
    X = (rng.normal(size=(60, 5)) + offset)[drawn] * scale
    found = originals(sparse.csr_matrix(X) if thin else X, drawn % 2)
    assert found.tolist() == [drawn.tolist().index(row) for row in drawn]


def test_rows_that_are_equal_by_chance_or_labelled_differently_are_their_own():
    rng = np.random.default_rng(0)
    assert originals(rng.integers(2, size=(500, 6)) * 1.0, np.zeros(500)).tolist() == list(range(500))
    X = rng.normal(size=(20, 4))[[*range(20), 0, 0, 1]]
    assert originals(X, np.r_[np.zeros(20), 0, 1, 0])[20:].tolist() == [20, 21, 1]


def test_copies_share_a_fold():
    X, y = rings(30, 0)
    assert folds(np.vstack([X, X[::-1]]), np.r_[y, y[::-1]], 4).tolist() == [
        row % 4 for row in [*range(30), *range(29, -1, -1)]
    ]


def test_a_ridge_is_not_flattered_by_copies():
    rng = np.random.default_rng(0)
    P, noise = rng.normal(size=(60, 50)), rng.normal(size=(60, 1))
    rows = np.tile(np.arange(60), 5)
    assert Ridge(P[rows], noise[rows], np.ones(300)).unexplained < 0.5
    assert Ridge(P[rows], noise[rows], np.ones(300), np.full(300, 5)).unexplained > 0.9


def test_an_oversampled_source_is_learned_as_well_as_a_plain_one():
    (X, y), rows = rings(400, 0), np.tile(np.arange(400), 5)
    plain, copied = (TransferClassifier().fit(X[at], y[at], sample_domain=0) for at in (slice(None), rows))
    for _ in range(2):
        assert copied.score(*rings(2000, 1)) == pytest.approx(plain.score(*rings(2000, 1)), abs=0.02)
        for model in (plain, copied):
            model.partial_fit(rings(500, 2)[0])
