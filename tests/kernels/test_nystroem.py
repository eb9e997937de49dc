import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from tlstream.kernels.kernel import Kernel
from tlstream.kernels.nystroem import Nystroem, median_gamma

X = np.random.default_rng(0).normal(size=(3000, 4))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_products_with_a_landmark_are_the_kernel_even_if_landmarks_repeat(form):
    landmarks = np.vstack([X[:30], X[:30]])
    features = Nystroem(Kernel("rbf", 0.3), form(landmarks))
    assert features.width == 30
    products = features.transform(form(X)) @ features.transform(form(landmarks)).T
    assert_allclose(products, rbf_kernel(X, landmarks, gamma=0.3), atol=1e-4)


def test_a_rank_keeps_the_best_approximation_of_that_rank():
    Z = Nystroem(Kernel("rbf", 0.3), X[:50], rank=10).transform(X[:50])
    K = rbf_kernel(X[:50], gamma=0.3)
    assert np.linalg.norm(K - Z @ Z.T, 2) == pytest.approx(np.linalg.eigvalsh(K)[-11], rel=1e-4)


def test_dot_and_total_agree_with_the_features():
    features = Nystroem(Kernel("rbf", 0.3), X[:20])
    Z = features.transform(X)
    assert_allclose(features.dot(X, Z[0]), Z @ Z[0], atol=1e-9)
    assert_allclose(features.total(X, X[:, 0]), X[:, 0] @ Z, atol=1e-7)


def test_landmarks_that_span_nothing_map_every_row_to_zero():
    assert not Nystroem(Kernel("linear", 1.0), np.zeros((3, 4))).transform(X).any()


def test_the_default_width_ignores_repeats_and_the_gap_between_groups():
    rows = np.vstack([np.repeat(X[:1], 100, axis=0), X[1:20]])
    squared = pdist(rows, "sqeuclidean")
    gamma = median_gamma([rows, rows + 1e6], np.random.default_rng(0))
    assert gamma == pytest.approx(1 / np.median(squared[squared > 0]), rel=1e-6)
