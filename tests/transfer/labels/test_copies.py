import copy

import numpy as np
import pytest
from scipy import sparse

from tlstream import TransferClassifier, TransferRegressor, load, save


@pytest.fixture(scope="module")
def reds(wine):
    X, y = wine("red")
    rows = np.random.default_rng(0).permutation(np.unique(X, axis=0, return_index=True)[1])
    return X[rows], y[rows]


@pytest.fixture(scope="module")
def adapted(wine, reds):
    X, y = wine("white")
    model = TransferClassifier().fit(X[::5], y[::5], sample_domain=0).partial_fit(reds[0][:600])
    return lambda: copy.deepcopy(model)


@pytest.mark.parametrize("jitter", [0.0, 0.01])
@pytest.mark.parametrize("rows", [np.tile(np.arange(10), 80), np.zeros(600, int)], ids=["resent", "stuck"])
def test_copies_are_counted_and_change_nothing_for_other_rows(adapted, reds, rows, jitter):
    X, y = reds
    model = adapted().partial_fit(X[:10], y[:10])
    before, noise = model.predict_proba(X[600:]), jitter * X.std(axis=0) * np.random.default_rng(0).normal(size=X.shape)
    for part in np.array_split(np.arange(len(rows)), 8):
        model.partial_fit(X[rows[part]] + noise[part], y[rows[part]])
    status = model.status()
    assert (status["labels"], status["copies"], status["score"]["rows"]) == (10 + len(rows), len(rows), 10)
    assert np.mean((model.predict_proba(X[600:]) == before).all(axis=1)) > 0.99


def test_near_copies_that_flood_the_unlabelled_rows_too_are_found(adapted, reds):
    (X, y), model, rng = reds, adapted(), np.random.default_rng(0)
    rows = np.tile(np.arange(600, 610), 10)
    for _ in range(12):
        near = X[rows] + 0.01 * X.std(axis=0) * rng.normal(size=(100, 11))
        model.partial_fit(near).partial_fit(near, y[rows])
    assert model.status()["copies"] == 1190


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_copies_within_one_long_batch_are_found_without_a_source(reds, form):
    (X, y), rows = reds, np.tile(np.arange(100), 50)
    status = TransferClassifier().fit(form(X[rows]), y[rows]).status()
    assert (status["labels"], status["copies"]) == (5000, 4900)


@pytest.mark.parametrize("width", [1, 2, 30])
def test_unrelated_rows_are_hardly_ever_taken_for_copies(width):
    X = np.random.default_rng(0).lognormal(size=(3000, width))
    model = TransferClassifier().partial_fit(X[:1500])
    assert model.partial_fit(X[1500:], X[1500:, 0] > 1).status()["copies"] <= 15


def test_a_row_that_keeps_its_label_against_the_blend_is_answered_from_memory(adapted, reds, tmp_path):
    X, y = reds
    model = adapted().partial_fit(X[:100], y[:100])
    row = X[100 + model.predict_proba(X[100:])[:, 1].argmax()][None]
    for _ in range(4):
        model.partial_fit(row.repeat(5, axis=0), np.zeros(5, int))
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").predict_proba(row)[0, 0] >= 0.95


def test_equal_rows_whose_labels_differ_all_count(adapted, reds):
    X, y = reds
    model, votes = adapted().partial_fit(X[:100], y[:100]), np.arange(200) % 5 == 0
    model.partial_fit(X[[700] * 200], votes.astype(int))
    assert model.status()["copies"] == 0
    assert model.predict_proba(X[[700]])[0, 1] == pytest.approx(0.2, abs=0.08)


def test_a_table_of_few_values_has_no_copies():
    X = np.random.default_rng(0).integers(2, size=(900, 4)) * 1.0
    status = TransferClassifier().fit(X, X.sum(axis=1) % 2).status()
    assert status["copies"] == 0 and status["score"]["rows"] > 800


def test_copies_can_be_corrected(adapted, reds):
    X, y = reds
    model, ids = adapted().partial_fit(X[:50], y[:50], ids=np.arange(50)), 100 + np.arange(20)
    rows = X[[700] * 20]
    assert model.partial_fit(rows, np.full(20, 7), ids=ids).predict(rows[:1]) == 7
    status = model.partial_fit(rows, np.zeros(20, int), ids=ids).status()
    assert (status["labels"], status["copies"], status["classes"]) == (70, 19, ["0", "1"])
    assert model.predict_proba(rows[:1])[0, 0] >= 0.95
    status = model.partial_fit(rows[5:], np.ones(15, int), ids=ids[5:]).status()
    assert status["labels"] == 70 and model.predict(rows[:1]) == 1


def test_numbers_are_copied_too(reds):
    X, y = reds[0][:, :-1], reds[0][:, -1]
    model = TransferRegressor().fit(X[:300], y[:300], sample_domain=0).partial_fit(X[300:340], y[300:340])
    before = model.predict(X[600:])
    model.partial_fit(X[[300] * 500], y[[300] * 500])
    assert np.median(np.abs(model.predict(X[600:]) - before)) == 0
    assert model.predict(X[[300]]) == pytest.approx(y[300], abs=0.01)
