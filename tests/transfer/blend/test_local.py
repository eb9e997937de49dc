import numpy as np

from tlstream.transfer.blend.local import Local


def test_held_out_residuals_are_those_of_refitting_without_each_row():
    rng = np.random.default_rng(0)
    Z, Y, weights = rng.normal(size=(10, 3)), rng.normal(size=(10, 2)), rng.uniform(0.1, 1, 10)
    for row, held in enumerate(Local(0.05).held_out(Z, Y, weights)):
        others, expert = np.arange(10) != row, Local(0.05)
        expert.fit(Z[others], Y[others], weights[others])
        assert np.allclose(held, Y[row] - expert.predict(Z[[row]]))
