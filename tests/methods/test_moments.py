import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tlstream.methods.moments import ClassMoments


@settings(derandomize=True, deadline=None, max_examples=40)
@given(seed=st.integers(0, 1000), cuts=st.lists(st.integers(0, 40), max_size=4), offset=st.sampled_from([0, 1e8]))
def test_any_split_into_shards_merges_to_numpys_moments(seed, cuts, offset):
    rng = np.random.default_rng(seed)
    Z, y, weights = rng.normal(offset, 1, (40, 3)), np.sort(rng.choice(["a", "b", "c"], 40)), rng.random(40)
    merged = ClassMoments(3)
    for rows in np.split(np.arange(40), sorted(cuts)):
        merged.merge(ClassMoments(3).update(Z[rows], y[rows], weights[rows]))
    assert merged.classes == sorted(set(y))
    for code, label in enumerate(merged.classes):
        rows, shares = Z[y == label], weights[y == label]
        assert_allclose(merged.counts[code], shares.sum())
        assert_allclose(merged.means[code], np.average(rows, axis=0, weights=shares), rtol=1e-13, atol=1e-12)
        assert_allclose(merged.covariances[code], np.cov(rows.T, aweights=shares, bias=True), atol=1e-6)


def test_rows_that_come_one_by_one_give_numpys_moments():
    rng, moments = np.random.default_rng(0), ClassMoments(3)
    Z, y, weights = rng.normal(5, 1, (30, 3)), np.arange(30) % 2, rng.random(30)
    for row in np.arange(30)[:, None]:
        moments.update(Z[row], y[row], weights[row])
    assert_allclose(moments.means[1], np.average(Z[1::2], axis=0, weights=weights[1::2]))
    assert_allclose(moments.covariances[1], np.cov(Z[1::2].T, aweights=weights[1::2], bias=True))


def test_a_class_whose_weights_are_all_zero_is_empty():
    moments = ClassMoments(1).update(np.array([[1.0], [5.0]]), np.array([0, 1]), np.array([0.0, 2.0]))
    assert moments.counts.tolist() == [0, 2]
    assert moments.means.ravel().tolist() == [0, 5]


def test_read_only_moments_go_on_learning():
    moments = ClassMoments(1).update(np.array([[1.0]]), np.array([0]))
    for array in (moments.counts, moments.means, moments.covariances):
        array.flags.writeable = False
    assert moments.update(np.array([[3.0]]), np.array([0])).means.item() == 2
