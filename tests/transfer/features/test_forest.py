import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor

from tlstream import TransferRegressor
from tlstream.tables.kinds import CATEGORY, NUMBER
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.bins import Bins
from tlstream.transfer.features.forest import Binned, Forest


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_trees_answer_as_xgboost_does(classes, monkeypatch):
    rng, train, trained = np.random.default_rng(0), xgboost.train, []
    X = np.column_stack([rng.normal(size=(1500, 2)), rng.integers(3, size=1500), rng.integers(150, size=1500)])
    y = (np.digitize(X[:, 0], [-0.5, 0.5]) + X[:, 2] + X[:, 3] % 7).astype(int) % classes
    X[rng.random(X.shape) < 0.1] = np.nan
    bins = Bins.fit([X], np.array([NUMBER, NUMBER, CATEGORY, CATEGORY]))
    monkeypatch.setattr(
        xgboost, "train", lambda *given, **more: trained.append((train(*given, **more), given[1])) or trained[0][0]
    )
    rows = Binned(Batch(X)[bins], np.eye(classes)[y], np.ones(1500), np.zeros((1500, classes - (classes == 2))))
    ours = Forest.fit(bins, rows, None, True, rounds=15, max_depth=5).scores(Batch(X))
    booster, matrix = trained[0]
    assert np.allclose(ours, booster.predict(matrix, output_margin=True).reshape(ours.shape), atol=1e-5)


def test_on_a_table_of_many_levels_and_telling_gaps_it_matches_boosted_trees():
    rng = np.random.default_rng(0)
    dept, size, effects = rng.integers(80, size=9000), rng.normal(size=9000), rng.normal(size=80)
    gap = rng.random(9000) < 0.2
    y = effects[dept] * (1 + (size > 0) * ~gap) + 2 * gap + rng.normal(0, 0.2, 9000)
    X = pd.DataFrame({"dept": pd.Categorical(dept.astype(str)), "size": np.where(gap, np.nan, size)})
    ours = TransferRegressor().fit(X[:6000], y[:6000], sample_domain=0).partial_fit(X[6000:])
    theirs = HistGradientBoostingRegressor().fit(X[:6000], y[:6000])
    assert ours.score(X[6000:], y[6000:]) > theirs.score(X[6000:], y[6000:]) - 0.01
