import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from tests.methods.matrix import oracle
from tlstream.methods.matrix.ho_kashyap import contrasts, fit_pair

PHI = np.tile([1.0, -1.0], 10)
problems = settings(derandomize=True, deadline=None, max_examples=20)
seeds, constants = st.integers(0, 1000), st.sampled_from([0.01, 1.0, 100.0])


def problem(seed, clusters=3):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(20, 3, 4)) + PHI[:, None, None] * rng.normal(size=(3, 4))
    positive, negative = A[PHI > 0][:clusters], A[PHI < 0][:clusters]
    return A, contrasts(positive.reshape(-1, 12), negative.reshape(-1, 12)), *oracle.differences(positive, negative)


@problems
@given(seeds, constants, constants)
def test_the_objective_never_rises_and_the_margins_never_fall(seed, c, between):
    A, D, deltas, gamma = problem(seed)
    path = [fit_pair(A, PHI, np.ones(20), D, c, between, 0.0, rounds) for rounds in range(1, 30)]
    objectives = [oracle.objective(A, PHI, deltas, gamma, c, between, *fitted[:4]) for fitted in path]
    assert_allclose([fitted.objective for fitted in path], objectives)
    assert (np.diff(objectives) <= 1e-10).all()
    assert (np.diff([fitted.b for fitted in path], axis=0) >= 0).all()


@problems
@given(seeds, st.integers(1, 10))
def test_the_contrasts_give_r_bc_and_gamma_bounds_it(seed, clusters):
    _, D, deltas, gamma = problem(seed, clusters)
    u, v = np.split(np.random.default_rng(seed).normal(size=7), [3])
    r_bc = ((D @ np.outer(u, v).ravel()) ** 2).sum()
    assert len(D) == min(2 * clusters - 1, 12)
    assert r_bc == pytest.approx(np.mean((u @ deltas @ v) ** 2))
    assert (D**2).sum(axis=1).max() == pytest.approx(gamma)
    assert gamma * (u @ u) * (v @ v) >= r_bc


@problems
@given(seeds, constants, constants)
def test_each_solve_zeroes_the_gradient_in_its_own_variables(seed, c, between):
    A, D, deltas, gamma = problem(seed)
    before, after = (fit_pair(A, PHI, np.ones(20), D, c, between, 0.0, rounds) for rounds in (1, 2))

    def J(u, v, v0):
        return oracle.objective(A, PHI, deltas, gamma, c, between, u, v, v0, after.b)

    def gradient(function, at):
        return (approx_fprime(at, function, 1e-4) + approx_fprime(at, function, -1e-4)) / 2

    assert_allclose(gradient(lambda u: J(u, before.v, before.v0), after.u), 0, atol=1e-6)
    assert_allclose(gradient(lambda x: J(after.u, x[:4], x[4]), np.append(after.v, after.v0)), 0, atol=1e-6)
