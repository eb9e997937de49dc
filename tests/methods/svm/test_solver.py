import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from tlstream.errors import InputError
from tlstream.kernels.kernel import Kernel
from tlstream.methods.svm import solver
from tlstream.methods.svm.solver import solve_dual

KERNEL = Kernel("rbf", 0.3)


def problem(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=rows), rng.uniform(0.1, 3, rows)


@pytest.mark.parametrize("rows", [50, 1200, 2200])
def test_classification_with_a_bound_for_each_row_matches_libsvm(rows):
    X, value, bounds = problem(rows)
    y = np.sign(value)
    theta, bias = solve_dual(KERNEL, X, y, np.minimum(0, y * bounds), np.maximum(0, y * bounds), tol=1e-6)
    exact = SVC(gamma=0.3, tol=1e-7).fit(X, y, sample_weight=bounds)
    np.testing.assert_allclose(rbf_kernel(X, gamma=0.3) @ theta + bias, exact.decision_function(X), atol=3e-4)


@pytest.mark.parametrize("rows", [50, 900])
def test_regression_on_two_tasks_matches_libsvm_from_an_infeasible_start(rows):
    X, y, bounds = problem(rows)
    tasks = np.where(X[:, 2] > 0.5, -1, 7)
    G = (0.5 + (tasks[:, None] == tasks)) * rbf_kernel(X, gamma=0.3)
    theta, bias = solve_dual(KERNEL, X, y, -bounds, bounds, epsilon=0.1, tasks=tasks, shared=0.5, start=y + 1, tol=1e-6)
    exact = SVR(kernel="precomputed", epsilon=0.1, tol=1e-7).fit(G, y, sample_weight=bounds)
    np.testing.assert_allclose(G @ theta + bias, exact.predict(G), atol=3e-4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(rows=st.sampled_from([1, 2, 7, 128, 512, 513, 800]), epsilon=st.sampled_from([0, 0.2]), seed=st.integers(0, 99))
def test_the_solution_is_feasible_and_no_pair_of_rows_can_improve_it(rows, epsilon, seed):
    X, y, sizes = problem(rows, seed)
    X[rows // 2 :] = np.round(X[rows // 2 :])
    lower, upper = np.array([[-1], [1]]) * sizes * np.random.default_rng(seed).integers(2, size=(2, rows))
    theta, _ = solve_dual(KERNEL, X, y, lower, upper, epsilon=epsilon)
    assert abs(theta.sum()) < 1e-8
    assert ((lower <= theta) & (theta <= upper)).all()
    g = y - rbf_kernel(X, gamma=0.3) @ theta
    rises = (g - np.where(theta >= 0, epsilon, -epsilon))[theta < upper]
    falls = (g - np.where(theta > 0, epsilon, -epsilon))[theta > lower]
    assert rises.max(initial=-np.inf) - falls.min(initial=np.inf) < 1.2e-3


@pytest.mark.parametrize("outlier", [0, 1e4])
@pytest.mark.parametrize("rows", [1400, 2600])
def test_lazy_and_large_blocks_match_libsvm_also_when_some_rows_are_far_out(rows, outlier):
    X, value, _ = problem(rows)
    X[:40] = np.round(8 * X[:40]) / 8 + outlier
    y = np.sign(value)
    theta, bias = solve_dual(KERNEL, X, y, np.minimum(0, y), np.maximum(0, y), tol=1e-4)
    exact = SVC(gamma=0.3, tol=1e-5).fit(X, y).decision_function(X)
    np.testing.assert_allclose(rbf_kernel(X, gamma=0.3) @ theta + bias, exact, atol=3e-3)


def test_a_hopeless_problem_stops_with_a_warning(monkeypatch):
    monkeypatch.setattr(solver, "STEPS_PER_ROW", 20)
    X, value, _ = problem(500)
    y = np.sign(value)
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        solve_dual(Kernel("linear"), 1e4 * X, y, np.minimum(0, y), np.maximum(0, y))


@pytest.mark.parametrize("rows", [50, 600])
def test_a_kernel_that_overflows_is_refused(rows):
    X, y, bounds = problem(rows)
    with pytest.raises(InputError, match="overflow"):
        solve_dual(Kernel("poly", 1.0, 9), 1e6 * X, y, -bounds, bounds)
