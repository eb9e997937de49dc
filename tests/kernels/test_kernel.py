import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from tlstream.errors import InputError
from tlstream.kernels.kernel import KINDS, Kernel
from tlstream.kernels.rows import Rows


def by_definition(kernel, A, B):
    if kernel.name == "linear":
        return A @ B.T
    if kernel.name == "poly":
        return (kernel.gamma * A @ B.T + kernel.coef0) ** kernel.degree
    return np.exp(-kernel.gamma * cdist(A, B, "sqeuclidean" if kernel.name == "rbf" else "cityblock"))


def table(rng, rows, columns, filled=1.0):
    return rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < filled)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    name=st.sampled_from(list(KINDS)),
    rows=st.sampled_from([1, 2, 63, 64, 127, 128, 129, 300]),
    others=st.sampled_from([1, 23, 24, 25, 130]),
    columns=st.sampled_from([1, 3, 31, 32, 33, 64, 65, 200, 300]),
    filled=st.sampled_from([0.0, 0.1, 0.6, 1.0]),
    forms=st.tuples(*[st.sampled_from([np.float32, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])] * 2),
)
def test_values_and_sums_follow_the_definition(name, rows, others, columns, filled, forms):
    rng = np.random.default_rng(rows + columns)
    A, B, coef = table(rng, rows, columns, filled), table(rng, others, columns, filled), table(rng, others, 3, 0.5)
    kernel = Kernel(name, 1 / columns, 3, 0.5)
    K, given_A, given_B = by_definition(kernel, A, B), forms[0](A), forms[1](B)
    slack = 5e-6 * max(1, np.abs(K).max())
    np.testing.assert_allclose(kernel.gram(given_A, given_B), K, atol=slack)
    np.testing.assert_allclose(kernel.expand(given_A, given_B, coef), K @ coef, atol=10 * slack)
    np.testing.assert_allclose(kernel.expand(given_A, given_B, coef[:, 0]), K @ coef[:, 0], atol=10 * slack)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("gamma", [0.2, 200])
def test_packed_rows_give_the_same_values(name, gamma):
    rng, zero, kernel = np.random.default_rng(0), np.zeros(40), Kernel(name, gamma / 40, 2, 1.0)
    many = table(rng, 300, 40, 0.9)
    few = many[:3] + 0.01
    found = kernel.values_of_packed(kernel.pack(Rows.of(many, zero)), Rows.of(few, zero))[:, :300]
    expected = by_definition(kernel, few, many)
    np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize("width", [150, 400])
def test_dense_columns_beside_short_long_empty_and_far_rows_follow_the_definition(width):
    rng, kernel = np.random.default_rng(0), Kernel("rbf", 0.01)
    X = table(rng, 301, width, rng.choice([0, 0.02, 0.1, 0.6], (301, 1)))
    X[:, :7], X[::50] = table(rng, 301, 7, 0.9), 0
    X[5::60, 3] += 1e4
    X = np.round(64 * X) / 64
    K, coef = by_definition(kernel, X, X), table(rng, 301, 2)
    np.testing.assert_allclose(kernel.gram(X), K, atol=2e-5)
    np.testing.assert_allclose(kernel.expand(X, X, coef), K @ coef, atol=1e-4)
    np.testing.assert_allclose(kernel.expand(X, X, coef[:, 0]), K @ coef[:, 0], atol=1e-4)


def test_the_exponential_is_accurate_over_its_whole_range():
    x = np.arange(0, 40, 1 / 64)[:, None]
    np.testing.assert_allclose(Kernel("laplacian", np.log(2)).gram([[0.0]], x)[0], 2 ** -x[:, 0], rtol=4e-7)


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_near_1e9_do_not_cancel(name, form):
    X, kernel = table(np.random.default_rng(0), 200, 4) + 1e9, Kernel(name, 0.3)
    np.testing.assert_allclose(kernel.gram(form(X)), by_definition(kernel, X, X), atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_clusters_far_from_each_other_do_not_cancel(name):
    rng, kernel = np.random.default_rng(0), Kernel(name, 0.3)
    X = np.round(8 * table(rng, 200, 4)) / 8 + 1e5 * rng.integers(2, size=(200, 4))
    np.testing.assert_allclose(kernel.gram(X), by_definition(kernel, X, X), atol=1e-5)


def test_a_large_linear_expansion_equals_the_matrix_product():
    rng = np.random.default_rng(0)
    A, B, coef = table(rng, 2000, 5), table(rng, 1500, 5), table(rng, 1500, 2)
    np.testing.assert_allclose(Kernel("linear").expand(A, B, coef), A @ (B.T @ coef), atol=1e-3)


def test_a_wide_sparse_matrix_is_never_made_dense():
    X = sparse.random_array((400, 1_000_000), density=1e-5, format="csr", rng=0)
    kernel, squares = Kernel("rbf", 0.1), X.multiply(X).sum(axis=1)
    kernel.gram(X[:1])
    tracemalloc.start()
    K = kernel.gram(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    np.testing.assert_allclose(K, np.exp(-0.1 * (squares[:, None] + squares - 2 * (X @ X.T).toarray())), atol=1e-5)


def test_no_rows_give_empty_results():
    kernel, some, none = Kernel(), np.ones((3, 2)), np.ones((0, 2))
    assert kernel.gram(some, none).shape == (3, 0)
    assert kernel.gram(none, some).shape == (0, 3)
    assert kernel.expand(some, none, np.ones(0)).tolist() == [0, 0, 0]


def test_mismatched_shapes_are_refused():
    with pytest.raises(InputError, match="equal width"):
        Kernel().gram(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(InputError, match="3 coefficients were given for 2 rows"):
        Kernel().expand(np.ones((2, 3)), np.ones((2, 3)), np.ones(3))
    with pytest.raises(InputError, match="no kernel 'sigmoid'"):
        Kernel("sigmoid")
