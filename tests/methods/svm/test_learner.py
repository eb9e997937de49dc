"""Streams as they really come, judged by the true boundary or by a batch fit of the same rows."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import recall_score
from sklearn.svm import SVC

from tlstream import InputError, MarkovSVC
from tlstream.store.records.tree import flatten, restore


def saddle(rows, classes=2, blur=0.2, seed=0):
    """Classes are bands of a curved function, blurred at their edges."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    height = X[:, 0] * X[:, 1] + X[:, 2] + blur * rng.normal(size=rows)
    return X, np.digitize(height, np.linspace(-1, 1.5, classes + 1)[1:-1])


def error(model, classes=2):
    return 1 - model.score(*saddle(10_000, classes, blur=0, seed=1))


def new(**settings):
    return MarkovSVC(C=3, gamma=0.3, **settings)


def stream(model, X, y, chunk):
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    return model


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("order", ["shuffled", "sorted", "reversed"])
def test_any_order_of_chunks_ends_as_accurate_as_fit(order, classes):
    X, y = saddle(12_000, classes)
    rows = {"shuffled": np.arange(len(y)), "sorted": np.argsort(y), "reversed": np.argsort(-y)}[order]
    assert error(stream(new(), X[rows], y[rows], 1000), classes) < error(new().fit(X, y), classes) + 0.003


def test_a_first_class_larger_than_the_archive_keeps_its_full_weight():
    rng = np.random.default_rng(0)
    X, y = np.r_[rng.normal(0, 1, 150_000), rng.normal(3, 1, 3000)][:, None], np.repeat([0, 1], [150_000, 3000])
    grid = np.linspace(1, 4, 301)[:, None]
    streamed, batch = (
        grid[model.predict(grid).argmax(), 0] for model in (stream(new(budget=5000), X, y, 10_000), new().fit(X, y))
    )
    # Had the archive's tenth of the first class counted as a tenth, the boundary would lie 0.7 lower.
    assert streamed == pytest.approx(batch, abs=0.15)


def test_one_class_so_far_is_predicted_with_certainty():
    X, _ = saddle(50)
    model = new().partial_fit(X, ["b"] * 50)
    assert set(model.predict(X)) == {"b"}
    model.partial_fit(X, ["b"] * 50, classes=["a", "b", "c"])
    assert model.predict_proba(X[:1]).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("late_rows", [1, 40])
def test_a_late_class_is_learned_when_the_budget_is_full(late_rows):
    X, y = saddle(10_000)
    model = stream(new(budget=150), X, y + 1, 1000)
    late = np.random.default_rng(0).normal(size=(late_rows, 3)) / 4 + [0, 0, 6]
    model.partial_fit(late, np.zeros(late_rows, int))
    assert not model.predict(late).any()
    test, truth = saddle(5000, blur=0, seed=1)
    assert model.score(test, truth + 1) > 0.95


def test_one_row_at_a_time_matches_svc_even_after_a_wild_first_row():
    X, y = saddle(800)
    model = stream(MarkovSVC(C=3), X, y, 1)
    assert model.gamma_ == pytest.approx(1 / (3 * X[:500].var()))
    assert error(model) < error(SVC(C=3).fit(X, y)) + 0.005
    X[0] = 1e12
    assert error(stream(new(), X[:600], y[:600], 1)) < 0.05


def test_one_positive_in_a_thousand_is_found():
    def rare(seed):
        X, y = np.random.default_rng(seed).normal(size=(60_000, 4)), np.arange(60_000) % 1000 == 999
        return X + np.outer(y, [5, 5, 0, 0]), y

    test, truth = rare(1)
    for model in (new().fit(*rare(0)), stream(new(), *rare(0), 700)):
        assert recall_score(truth, model.predict(test)) > 0.9
        assert model.predict(test).sum() < 65


@pytest.mark.parametrize("chunk", [2000, 100_000])
def test_a_fifth_of_the_labels_wrong_does_not_break_a_tight_budget(chunk):
    X, y = saddle(100_000, blur=0)
    model = stream(new(budget=400), X, y ^ (np.random.default_rng(0).random(len(y)) < 0.2), chunk)
    assert model.n_support_.sum() <= 400
    assert error(model) < 0.05


def test_duplicates_take_no_room_and_keep_their_vote():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(40_000, 2)).astype(float)
    truth = X.sum(axis=1) % 2 == 0
    model = stream(MarkovSVC(gamma=2.0), X, truth ^ (rng.random(len(X)) < 0.3), 5000)
    assert model.n_support_.sum() <= 32
    assert model.score(X, truth) == 1
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(0.7, abs=0.05)


def test_the_state_stops_growing():
    X, y = saddle(600_000)
    model, sizes = new(budget=200), []
    for start in range(0, len(y), 10_000):
        sizes.append(len(pickle.dumps(model.partial_fit(X[start : start + 10_000], y[start : start + 10_000]))))
    assert max(sizes[10:]) < 1.2 * max(sizes[:10])
    assert error(model) < 0.02


def test_sparse_support_vectors_stay_sparse_under_a_budget():
    X = sparse.random_array((3000, 5000), density=0.01, format="csr", rng=0)
    model = stream(new(budget=20), X, np.arange(3000) % 2, 500)
    assert np.diff(model.support_vectors_.indptr).max() <= 256


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    chunks=st.lists(st.tuples(st.sampled_from([1, 3, 80, 600]), st.sets(st.integers(0, 3), min_size=1)), min_size=1),
    budget=st.sampled_from([8, 50, 30_000]),
    sampler=st.sampled_from(["tempered", "m-isvm", "iid"]),
    kernel=st.sampled_from(["rbf", "linear"]),
)
def test_any_stream_keeps_the_budget_and_a_restored_model_learns_on_alike(chunks, budget, sampler, kernel):
    def frozen(array):
        array = array.copy()
        array.flags.writeable = False
        return array

    rng, model, twin = np.random.default_rng(0), *(new(budget=budget, sampler=sampler, kernel=kernel) for _ in range(2))
    for rows, classes in chunks[:6]:
        y = rng.choice(sorted(classes), rows)
        X = np.round(rng.normal(size=(rows, 2)) + y[:, None], 1)
        model.partial_fit(X, y)
        twin = restore(flatten(twin.partial_fit(X, y), frozen), lambda leaf: leaf)
        assert model.n_support_.sum() <= budget
        assert np.array_equal(model.predict_proba(X), twin.predict_proba(X))


def test_a_refused_chunk_leaves_the_model_as_it_was():
    X, y = saddle(1000)
    model = new().partial_fit(X, y)
    before = pickle.dumps(model)
    for bad in [(np.r_[X, [[np.inf] * 3]], np.r_[y, 5]), (X[:, :2], y), (X, y.astype(str))]:
        with pytest.raises(InputError):
            model.partial_fit(*bad)
    assert pickle.dumps(model) == before
    expected = model.decision_function(X)
    assert np.array_equal(model.partial_fit(X, 1 - y, sample_weight=0 * y).decision_function(X), expected)


def test_primed_rows_count_once_also_across_shards():
    X, y = saddle(900, blur=1)
    exact = SVC(C=3, gamma=0.3).fit(X, y).decision_function(X)
    primed = new().prime(X[:600], y[:600])
    alone = copy.deepcopy(primed).partial_fit(X, y)
    merged = MarkovSVC.merge([copy.deepcopy(primed).partial_fit(X[shard::3], y[shard::3]) for shard in range(3)])
    np.testing.assert_allclose(alone.decision_function(X), exact, atol=0.01)
    np.testing.assert_allclose(merged.decision_function(X), exact, atol=0.01)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shards", [2, 16])
def test_shards_of_a_sorted_stream_merge_into_the_model_of_all_rows(shards, classes):
    X, y = saddle(12_000, classes)
    models = [new().partial_fit(X[rows], y[rows]) for rows in np.array_split(np.argsort(y), shards)]
    before = pickle.dumps(models)
    merged = MarkovSVC.merge([new(), *models])
    assert error(merged, classes) < error(new().fit(X, y), classes) + 0.003
    assert merged.n_rows_seen_ == len(y)
    assert pickle.dumps(models) == before


def test_merging_keeps_the_budget():
    X, y = saddle(20_000)
    merged = MarkovSVC.merge([new(budget=200).fit(X[shard::4], y[shard::4]) for shard in range(4)])
    assert merged.n_support_.sum() <= 200
    assert error(merged) < 0.025


def test_models_with_different_kernels_are_not_merged():
    X, y = saddle(100)
    with pytest.raises(InputError, match=r"gamma is 0\.3 and 2\.0"):
        MarkovSVC.merge([new().fit(X, y), MarkovSVC(C=3, gamma=2.0).fit(X, y)])
