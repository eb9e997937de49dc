import numpy as np
import pytest
from scipy import sparse

from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.views import VIEWS, View


@pytest.mark.parametrize("name", VIEWS)
def test_a_wide_row_lands_in_one_place_whether_sparse_or_dense_alone_or_not(name):
    rng = np.random.default_rng(0)
    source, target = (sparse.csr_matrix(rng.poisson(0.1, (150, 300)) * 1.0) for _ in range(2))
    view, (_, rows) = View.fit(
        name, lambda batch: batch.X, [source, target], [np.eye(2)[rng.integers(2, size=150)]], None, rng
    )
    assert np.allclose(Batch(target.toarray())[view], rows)
    assert np.allclose(Batch(target[[3]])[view], rows[3])
