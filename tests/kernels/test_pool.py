import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tlstream.kernels.pool import Pool


def filled(size, y, keys, rows):
    pool = Pool(size, by_class=True)
    if len(rows):
        pool.add(rows[:, None], y[rows], keys[rows])
    return pool


@given(st.lists(st.integers(0, 3), min_size=1, max_size=80), st.integers(4, 30), st.integers(0, 80))
def test_merged_shards_hold_what_one_pool_would_and_the_true_shares(labels, size, cut):
    y, rows = np.array(labels), np.arange(len(labels))
    keys = np.random.default_rng(size).random(len(y))
    whole, merged = filled(size, y, keys, rows), filled(size, y, keys, rows[cut:])
    merged.merge(filled(size, y, keys, rows[:cut]))
    assert sorted(merged.X[:, 0]) == sorted(whole.X[:, 0])
    assert len(merged) <= size
    assert np.array_equal(y[merged.X[:, 0]], merged.y)
    assert np.allclose(np.bincount(merged.y, merged.weights) / len(merged), np.bincount(y) / len(y))
