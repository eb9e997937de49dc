import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from tlstream.transfer.blend.weighing import Evidence


@settings(max_examples=25)
@given(st.integers(2, 8), st.integers(1, 60))
def test_weights_match_a_generic_solver(experts, rows):
    rng = np.random.default_rng(rows)
    residuals, prior = (
        rng.normal(size=(experts, 2 * rows)) * rng.uniform(0.5, 3, (experts, 1)),
        rng.dirichlet([1] * experts),
    )
    evidence = Evidence(residuals @ residuals.T, rows, 2)
    solved = minimize(
        lambda w: (w @ evidence.products @ w + evidence.pull * ((w - prior) ** 2).sum()) / rows,
        prior,
        bounds=[(0, 1)] * experts,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert np.allclose(evidence.nearest(prior, np.ones(experts, bool))[0], solved.x, atol=3e-3)
