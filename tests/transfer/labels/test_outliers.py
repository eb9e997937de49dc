import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlstream import TransferRegressor
from tlstream.transfer.labels.outliers import implausible


def priced(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, 5 * X[:, :3].sum(axis=1) + rng.normal(0, 0.5, rows)


@pytest.fixture(scope="module")
def adapted():
    model = TransferRegressor().fit(*priced(1000, 0), sample_domain=0).partial_fit(priced(500, 1)[0])
    return lambda: copy.deepcopy(model)


@pytest.mark.parametrize("step", [1, 300])
@pytest.mark.parametrize("placeholder", [-9999, 999, 1e9])
def test_placeholders_are_set_aside_and_counted(adapted, placeholder, step):
    (X, y), (X_test, y_test), model = priced(300 if step > 1 else 60, 1), priced(1000, 2), adapted()
    y[::14] = placeholder
    for start in range(0, len(y), step):
        model.partial_fit(X[start : start + step], y[start : start + step])
    assert model.status()["set_aside"] == len(y[::14])
    assert np.abs(model.predict(X_test) - y_test).mean() < 0.8


@pytest.mark.parametrize("place", range(3))
def test_one_wild_label_among_the_first_three_does_no_harm(adapted, place):
    (X, y), (X_test, y_test), model = priced(3, 1), priced(1000, 2), adapted()
    y[place] = 50_000
    for row in range(3):
        assert np.abs(model.partial_fit(X[[row]], y[[row]]).predict(X_test) - y_test).mean() < 1


def test_a_target_whose_labels_all_lie_far_from_the_sources_is_learned(adapted):
    (X, y), (X_test, y_test) = priced(40, 1), priced(1000, 2)
    model = adapted().partial_fit(X, y + 5000)
    assert model.status()["set_aside"] == 0
    assert np.abs(model.predict(X_test) - y_test - 5000).mean() < 1.5


@given(st.integers(0, 100), st.sampled_from([20, 300, 5000]), st.sampled_from([0.0, 0.9]))
def test_a_heavy_tail_and_a_heap_of_zeros_are_no_placeholders(seed, rows, zeros):
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(5, 1.5, (rows, 1)) * (rng.random((rows, 1)) >= zeros)
    assert not implausible(amounts, rng.lognormal(5, 1.5, (256, 1))).any()
