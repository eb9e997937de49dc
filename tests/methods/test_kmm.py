import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from tlstream import KMM, InputError
from tlstream.methods.kmm import NoOverlapWarning


def shifted(n_source, n_target, shift=0.5, width=2, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_source, width)), rng.normal(size=(n_target, width)) + shift * np.eye(width)[0]


def exact_mmd(source, target, weights, gamma):
    coef = np.r_[weights / len(source), np.full(len(target), -1 / len(target))]
    return np.sqrt(max(coef @ rbf_kernel(np.vstack([source, target]), gamma=gamma) @ coef, 0))


def test_identical_domains_get_weights_of_one():
    rows, _ = shifted(100, 1, width=5)
    kmm = KMM(gamma=1.0, ridge=1e-8).fit(rows, rows)
    assert_allclose(kmm.weights_, 1, atol=1e-4)
    assert kmm.effective_size_ == pytest.approx(100)


@pytest.mark.parametrize(("ridge", "bound"), [(1e-8, 1000), (1e-8, 2), (0.1, 3)])
def test_the_objective_matches_a_generic_qp_solver(ridge, bound):
    source, target = shifted(40, 30, shift=0.8, width=3)
    K = rbf_kernel(source, gamma=0.5) + ridge * (1 + 40 / 30) * np.eye(40)
    kappa = 40 * rbf_kernel(source, target, gamma=0.5).mean(axis=1)

    def objective(beta):
        return beta @ K @ beta / 2 - kappa @ beta, K @ beta - kappa

    mean_one = {"type": "eq", "fun": lambda beta: beta.mean() - 1}
    options = {"ftol": 1e-12, "maxiter": 1000}
    best = minimize(objective, np.ones(40), jac=True, bounds=[(0, bound)] * 40, constraints=mean_one, options=options)
    weights = KMM(gamma=0.5, ridge=ridge, bound=bound).fit(source, target).weights_
    assert objective(weights)[0] == pytest.approx(best.fun, rel=1e-6)
    assert_allclose(weights, best.x, atol=1e-2)


@pytest.mark.filterwarnings("ignore::tlstream.methods.kmm.NoOverlapWarning")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    sizes=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    shift=st.sampled_from([0, 1, 4, 100]),
    bound=st.sampled_from([1.01, 5, 1000]),
    ridge=st.sampled_from([1e-8, 0.1, 100]),
    seed=st.integers(0, 1000),
)
def test_weights_are_feasible_no_worse_than_uniform_and_truly_reported(sizes, shift, bound, ridge, seed):
    source, target = shifted(*sizes, shift, seed=seed)
    kmm = KMM(bound=bound, ridge=ridge).fit(source, target)
    assert 0 <= kmm.weights_.min() <= kmm.weights_.max() <= bound
    assert kmm.weights_.mean() == pytest.approx(1)
    before, after = (exact_mmd(source, target, w, kmm.gamma_) for w in (np.ones(len(source)), kmm.weights_))
    assert after**2 <= before**2 + 1e-5
    assert_allclose([kmm.mmd_before_**2, kmm.mmd_after_**2], [before**2, after**2], atol=1e-4)


def test_the_reported_mmd_includes_what_a_few_landmarks_miss():
    source, target = shifted(1200, 900, shift=1.0, width=10)
    kmm = KMM(gamma=0.1, n_components=16).fit(source, target)
    assert kmm.mmd_before_ == pytest.approx(exact_mmd(source, target, np.ones(1200), 0.1), rel=0.1)
    assert kmm.mmd_after_ == pytest.approx(exact_mmd(source, target, kmm.weights_, 0.1), rel=0.25)


def test_a_large_source_gets_the_true_density_ratio_without_holding_its_features():
    source, target = shifted(400_000, 20_000)
    KMM().fit(source[:9], source[:9])  # compiling is not what is measured
    tracemalloc.start()
    kmm = KMM(n_components=32).fit(source, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ratio = np.exp(0.5 * source[:, 0] - 0.125)
    assert np.corrcoef(kmm.weights_, ratio)[0, 1] > 0.95
    assert kmm.effective_size_ == pytest.approx(len(ratio) / np.mean(ratio**2), rel=0.05)
    assert peak < 400_000 * 32 * 8 / 2


def test_copies_of_a_row_each_get_its_weight():
    source, target = shifted(30, 50)
    copies = KMM(0.5, ridge=0.01 / (1 / 600 + 1 / 50)).fit(np.tile(source, (20, 1)), target)
    distinct = KMM(0.5, ridge=0.01 / (1 / 30 + 1 / 50)).fit(source, target)
    assert_allclose(copies.weights_, np.tile(distinct.weights_, 20), atol=1e-2)
    assert_allclose(KMM().fit(np.ones((5, 2)), np.ones((3, 2))).weights_, 1)


@pytest.mark.parametrize(
    "change",
    [lambda X: np.c_[X, np.full(len(X), 7e6)], lambda X: X * 1e4 + 1e9, sparse.csr_matrix, sparse.coo_array],
    ids=["constant column", "other units", "csr", "coo"],
)
def test_the_form_of_the_input_does_not_matter(change):
    source, target = shifted(80, 60)
    assert_allclose(KMM().fit(change(source), change(target)).weights_, KMM().fit(source, target).weights_, atol=5e-3)


@pytest.mark.parametrize(("width", "apart"), [(1, 8), (2, 8), (50, 12), (2, 1e6)])
def test_domains_that_do_not_overlap_are_said_not_to(width, apart):
    with pytest.warns(NoOverlapWarning, match="do not overlap"):
        kmm = KMM().fit(*shifted(300, 300, apart, width))
    assert not kmm.overlap_
    assert np.isfinite(kmm.weights_).all()
    assert KMM().fit(*shifted(300, 300, 1.5, width)).overlap_


def test_domains_of_different_widths_are_refused():
    with pytest.raises(InputError, match="3 features"):
        KMM().fit(np.ones((4, 2)), np.ones((4, 3)))


class TowardsItself(KMM):
    """The checks call `fit(X, y)` with labels, where KMM takes a second table. This passes X as both."""

    def fit(self, X, y=None):
        return super().fit(X, X)


@parametrize_with_checks([TowardsItself()])
def test_scikit_learns_contract(estimator, check):
    check(estimator)
