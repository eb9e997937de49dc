from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.methods.matrix import oracle
from tlstream import CBCMatMHKS, InputError, MatMHKS
from tlstream.store.records.tree import flatten, restore


def matrices(count, shape, classes=2, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(count) % classes
    return rng.normal(1, 1, (count, *shape)) + rng.normal(size=(classes, *shape))[y], y


def balance_scale():
    X = np.array(list(product(range(1, 6), repeat=4)))
    return X, np.sign(X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    shape=st.sampled_from([(1, 1), (1, 5), (5, 1), (3, 4), (33, 2), (2, 70)]),
    ridge=st.sampled_from([0.01, 1, 100]),
    between=st.sampled_from([0.01, 1, 100]),
    clusters=st.sampled_from([1, 3, 50]),
)
def test_every_pair_equals_the_plain_loop_over_the_papers_steps(shape, ridge, between, clusters):
    A, y = matrices(24, shape, classes=3)
    model = CBCMatMHKS(ridge, between, clusters).fit(A, y)
    centres = [flat.reshape(-1, *shape) for flat in model.cluster_centers_]
    assert [len(part) for part in centres] == [min(clusters, 8)] * 3
    for pair, (u, v, v0, _, J) in enumerate(oracle.fit_pairs(A, y, centres, ridge, between)):
        assert_allclose(np.outer(model.left_[pair], model.right_[pair]), np.outer(u, v), atol=1e-7)
        assert_allclose([model.intercept_[pair], model.objective_[pair]], [v0, J], atol=1e-7)


@pytest.mark.parametrize("clusters", [1, 4])
def test_without_the_between_class_term_it_is_matmhks(clusters):
    A, y = matrices(30, (3, 4))
    plain = MatMHKS().fit(A, y)
    assert_array_equal(CBCMatMHKS(0.1, 0, clusters).fit(A, y).decision_function(A), plain.decision_function(A))
    ((u, v, v0, _, _),) = oracle.fit_pairs(A, y, [A[:1], A[1:2]], 0.1, 0)
    assert_allclose(plain.decision_function(A), u @ A @ v + v0, atol=1e-7)


@pytest.mark.parametrize(("data", "least"), [(load_iris(return_X_y=True), 0.95), (balance_scale(), 0.86)])
def test_the_defaults_reach_the_papers_accuracy(data, least):
    halves = StratifiedShuffleSplit(5, test_size=0.5, random_state=0)
    assert cross_val_score(CBCMatMHKS(shape=(2, 2)), *data, cv=halves).mean() >= least


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, np.ndarray.tolist])
def test_flat_rows_with_a_shape_are_the_same_matrices(form):
    A, y = matrices(30, (3, 4), classes=3)
    flat = form(A.reshape(30, 12))
    expected = CBCMatMHKS().fit(A, y).decision_function(A)
    model = CBCMatMHKS(shape=[3, 4]).fit(flat, y)
    assert_allclose(model.decision_function(flat), expected)
    assert_allclose(model.decision_function(A), expected)


@pytest.mark.parametrize(("width", "shape"), [(7, (1, 7)), (257, (3, 86))])
def test_flat_rows_need_no_shape(width, shape):
    X, y = matrices(60, (width,))
    model = MatMHKS().fit(X[:40], y[:40])
    assert model.shape_ == shape
    assert model.score(X[40:], y[40:]) >= 0.9


def test_a_restored_model_predicts_the_same():
    A, y = matrices(30, (3, 4), classes=3)
    model = CBCMatMHKS().fit(A, np.array(["a", "b", "c"])[y])
    restored = restore(flatten(model, lambda leaf: [leaf.copy()]), lambda kept: kept[0])
    assert_array_equal(restored.decision_function(A), model.decision_function(A))
    assert_array_equal(restored.predict(A), model.predict(A))


def test_constant_matrices_give_the_commoner_class():
    assert CBCMatMHKS().fit(np.ones((5, 2, 2)), [0, 1, 1, 1, 0]).predict(np.ones((1, 2, 2))).tolist() == [1]


@pytest.mark.parametrize(
    ("shape", "X", "y", "message"),
    [
        ((2, 2), np.eye(2, 6), [0, 1], "holds 6 values"),
        ((3, 2), np.ones((2, 2, 3)), [0, 1], "holds 2 x 3 values"),
        ((-2, -3), np.eye(2, 6), [0, 1], "two positive"),
        ((6,), np.eye(2, 6), [0, 1], "two positive"),
        (None, np.eye(2), [1, 1], "one class"),
        (None, 1e200 * np.eye(2), [0, 1], "scale values"),
    ],
)
def test_bad_input_is_refused(shape, X, y, message):
    with pytest.raises(InputError, match=message):
        MatMHKS(shape=shape).fit(X, y)


def test_a_fit_that_overflows_is_refused():
    with pytest.raises(InputError, match="overflow"):
        CBCMatMHKS(between=1e300).fit(1e14 * np.eye(2), [0, 1])


def test_transposed_matrices_are_refused():
    A, y = matrices(10, (2, 3))
    with pytest.raises(InputError, match=r"\(3, 2\)"):
        MatMHKS().fit(A, y).predict(A.mT)


@parametrize_with_checks([MatMHKS(), CBCMatMHKS()])
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_a_refused_fit_leaves_the_model_as_it_was():
    X, y = matrices(40, (3, 4))
    model = MatMHKS().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(InputError, match="one class"):
        model.fit(X[:, :2], 0 * y)
    assert_array_equal(model.decision_function(X), before)
