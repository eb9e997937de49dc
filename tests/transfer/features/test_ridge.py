import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from tlstream.transfer.features.ridge import PENALTIES, Ridge


def test_the_held_out_error_is_scikit_learns():
    rng = np.random.default_rng(0)
    P = rng.normal(size=(60, 30))
    Y = P[:, :2] + rng.normal(size=(60, 2)) + 5
    ours, theirs = Ridge(P, Y, np.ones(60)), RidgeCV(PENALTIES).fit(P, Y)
    assert ours.unexplained == pytest.approx(-theirs.best_score_ / Y.var(axis=0).mean(), rel=1e-3)
    assert np.allclose(ours.predict(P), theirs.predict(P), atol=1e-3)
