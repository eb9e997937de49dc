import numpy as np
from sklearn.neighbors import NearestNeighbors

from tlstream.transfer.experts.neighbours import Neighbours


def test_the_weights_fall_on_the_nearest_other_anchors():
    anchors = np.random.default_rng(0).normal(size=(200, 5))
    weights = Neighbours(anchors, 6, 2.0).weights(anchors, skip_self=True)
    assert np.array_equal(weights.indices.reshape(200, 6), NearestNeighbors(n_neighbors=6).fit(anchors).kneighbors()[1])
    assert np.allclose(weights.sum(axis=1), 1)
