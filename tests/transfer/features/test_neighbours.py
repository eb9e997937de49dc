import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from tlstream.transfer.features.nearest import Neighbours


def test_the_weights_fall_on_the_nearest_other_anchors():
    anchors = np.random.default_rng(0).normal(size=(200, 5))
    weights = Neighbours(None, anchors, 6, 2.0, True).weights(anchors, skip_self=True).tocsr()
    assert np.array_equal(weights.indices.reshape(200, 6), NearestNeighbors(n_neighbors=6).fit(anchors).kneighbors()[1])
    assert np.allclose(weights.sum(axis=1), 1)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(8, 400), st.integers(1, 4))
def test_of_equally_near_anchors_the_first_are_taken(count, width):
    rng = np.random.default_rng(count)
    anchors, rows = rng.integers(4, size=(count, width)) * 1.0, rng.integers(4, size=(20, width)) * 1.0
    nearest = np.argsort(((rows[:, None] - anchors) ** 2).sum(axis=2), axis=1, kind="stable")[:, :6]
    assert np.array_equal(Neighbours(None, anchors, 6, 2.0, False).weights(rows, skip_self=False).places, nearest)
