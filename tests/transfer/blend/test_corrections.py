import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from tlstream.transfer.blend.corrections import Correction


@given(st.integers(2, 12), st.integers(0, 10), st.integers(1, 6))
def test_held_out_residuals_are_those_of_refitting_without_each_row(judged, retired, width):
    rng, rows = np.random.default_rng(judged), judged + retired
    P, residuals = rng.normal(size=(rows, width)).astype(np.float32), rng.normal(size=(rows, 1, 2))
    weights, correction = rng.uniform(0.1, 2, rows), Correction("any", [0], np.full(width, 0.5), 2)
    correction.retire(P[judged:], residuals[judged:], weights[judged:])
    held = correction.held_out(P[:judged], residuals[:judged], weights[:judged])
    for row in range(judged):
        ridge = Ridge(0.5, fit_intercept=False).fit(
            P.astype(float), residuals[:, 0], weights * (np.arange(rows) != row)
        )
        assert np.allclose(held[row], residuals[row] - ridge.predict(P[[row]]), atol=1e-3)
