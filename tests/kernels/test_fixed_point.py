import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tlstream.kernels.fixed_point import VNNI
from tlstream.kernels.kernel import Kernel, spread_over
from tlstream.kernels.rows import Rows

pytestmark = pytest.mark.skipif(not VNNI, reason="only a CPU with AVX-512 VNNI computes in fixed point")
EVERYONE = np.arange(301)


def rounded_sums(kernel, rows, used, weights):
    coef = spread_over(np.zeros(len(used)), weights)
    return kernel.sums(rows, EVERYONE, rows, used, coef, 1, fixed_point=True)[0, : len(EVERYONE)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    dense=st.sampled_from([8, 9, 33, 300]),
    others=st.sampled_from([0, 40]),
    reach=st.sampled_from([0.1, 1, 10]),
    unit=st.sampled_from([1e-12, 1, 1e12]),
    lopsided=st.booleans(),
)
def test_sums_stay_within_the_stated_error(dense, others, reach, unit, lopsided):
    rng = np.random.default_rng(dense)
    X = np.c_[rng.normal(size=(301, dense)), rng.random((301, others)) < 0.1]
    X[:, 0] *= 1000 if lopsided else 1
    X[5] = 0
    X, weights = unit * X, rng.normal(size=301)
    kernel, rows = Kernel("rbf", reach / X.var(axis=0).sum()), Rows.of(X, np.zeros(X.shape[1]))
    exact = np.exp(-kernel.gamma * cdist(X, X, "sqeuclidean")) @ weights
    errors = rounded_sums(kernel, rows, EVERYONE, weights) - exact
    assert np.sqrt(np.mean(errors**2)) < 2 * kernel.rounding_error(rows, weights)


def test_taking_rows_out_in_other_groups_leaves_no_error_behind():
    rng, kernel = np.random.default_rng(0), Kernel("rbf", 0.05)
    X, weights = rng.normal(size=(301, 20)), rng.normal(size=301)
    rows, sums = Rows.of(X, np.zeros(20)), np.exp(-0.05 * cdist(X, X, "sqeuclidean")) @ weights
    together = rounded_sums(kernel, rows, EVERYONE, weights)
    apart = sum(rounded_sums(kernel, rows, part, weights[part]) for part in np.array_split(rng.permutation(301), 3))
    assert np.std(together - apart) < np.std(together - sums) / 10
