import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import LinearConstraint, minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from tlstream import KMM, InputError, TransferSVC, TransferSVR
from tlstream.store.records.tree import flatten, restore

EXACT = {"gamma": 0.5, "tol": 1e-6}
learners = pytest.mark.parametrize("learner", [TransferSVC, TransferSVR])


def task(learner, n_source=40, n_target=12, seed=0):
    """A shifted target with a slightly different rule. Numeric outputs come standardised."""
    rng = np.random.default_rng(seed)
    domains = np.repeat([0, -1], [n_source, n_target])
    X = rng.normal(size=(len(domains), 2)) - 0.5 * domains[:, None]
    y = X[:, 0] - (1 + 0.5 * domains) * X[:, 1] + rng.normal(0, 0.4, len(X))
    return X, np.sign(y) if learner is TransferSVC else (y - y.mean()) / y.std(), domains


def outputs(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def reference(learner, **settings):
    return (SVC if learner is TransferSVC else SVR)(tol=1e-8, **settings)


@learners
def test_a_linear_kernel_matches_a_generic_solver_on_the_primal(learner):
    X, y, domains = task(learner, 20, 8)
    model = learner(C=0.7, mu=2.0, kernel="linear", reweight=True, tol=1e-6).fit(X, y, sample_domain=domains)
    # The unknowns are w₀, v_source, v_target, b and one slack for each row.
    f = np.c_[X, X * (domains == 0)[:, None], X * (domains < 0)[:, None], np.ones(28)]
    if learner is TransferSVC:
        fits = LinearConstraint(np.c_[y[:, None] * f, np.eye(28)], 1)
    else:
        fits = LinearConstraint(np.c_[np.r_[f, -f], np.tile(np.eye(28), (2, 1))], np.r_[y, -y] - 0.1)
    square, linear = np.r_[2.0, 2, 1, 1, 1, 1, np.zeros(29)], np.r_[np.zeros(7), 0.7 * model.weights_]
    best = minimize(
        lambda z: (square @ z**2 / 2 + linear @ z, square * z + linear),
        np.r_[np.zeros(7), np.full(28, 5.0)],
        jac=True,
        bounds=[(None, None)] * 7 + [(0, None)] * 28,
        constraints=fits,
        options={"ftol": 1e-13, "maxiter": 1000},
    ).x
    assert np.ptp(model.weights_) > 0.5
    assert_allclose(outputs(model, X), X @ (best[:2] + best[4:6]) + best[6], atol=1e-4)


@learners
def test_zero_weight_equals_deleting_the_row(learner):
    X, y, domains = task(learner)
    kept = np.arange(len(y)) % 3 > 0
    zeroed = learner().fit(X, y, kept * 1.0, sample_domain=domains)
    assert_allclose(outputs(zeroed, X), outputs(learner().fit(X[kept], y[kept], sample_domain=domains[kept]), X))


@learners
def test_a_weight_counts_as_that_many_copies(learner):
    X, y, domains = task(learner)
    copies, model = 1 + np.arange(len(y)) % 3, learner(C=1.0, mu=1.0, reweight=False, **EXACT)
    weighted = outputs(model.fit(X, y, copies, sample_domain=domains), X)
    model.fit(X.repeat(copies, 0), y.repeat(copies), sample_domain=domains.repeat(copies))
    assert_allclose(weighted, outputs(model, X), atol=1e-4)


@learners
def test_a_tiny_mu_is_the_pooled_svm_with_kmms_weights(learner):
    X, y, domains = task(learner)
    model = learner(C=3e-6, mu=1e-6, reweight=True, **EXACT).fit(X, y, sample_domain=domains)
    weights = np.r_[KMM(0.5).fit(X[:40], X[40:]).weights_, np.ones(12)]
    used = weights > 0
    pooled = reference(learner, C=3.0, gamma=0.5).fit(X[used], y[used], weights[used])
    assert_allclose(outputs(model, X), outputs(pooled, X), atol=1e-3)


@learners
def test_without_reweighting_it_is_plain_parameter_transfer_for_several_sources(learner):
    X, y, domains = task(learner)
    domains[:15] = 4
    model = learner(C=2.0, mu=0.5, reweight=False, **EXACT).fit(X, y, sample_domain=domains)
    K = rbf_kernel(X, gamma=0.5)
    plain = reference(learner, C=2.0, kernel="precomputed").fit((2 + (domains[:, None] == domains)) * K, y)
    assert_allclose(outputs(model, X), outputs(plain, (2 + (domains < 0)) * K), atol=1e-4)


@learners
def test_with_no_target_label_it_is_the_sources_svm_at_full_scale(learner):
    X, y, _ = task(learner)
    model = learner(C=1.0, mu=1.0, **EXACT).fit(X, y, sample_domain=0)
    assert_allclose(outputs(model, X), outputs(reference(learner, C=2.0, gamma=0.5).fit(X, y), X), atol=1e-4)


def test_unlabelled_target_rows_move_the_model_to_where_the_target_is():
    rng = np.random.default_rng(0)
    source, target = rng.normal(0, 1, (300, 1)), rng.normal(1, 0.3, (300, 1))
    model = TransferSVR(kernel="linear")
    plain = model.fit(source, source[:, 0] ** 2, sample_domain=0).predict(target)
    matched = model.fit(source, source[:, 0] ** 2, sample_domain=0, X_unlabelled=target).predict(target)
    assert np.abs(matched - target[:, 0] ** 2).mean() < np.abs(plain - target[:, 0] ** 2).mean() / 3


def test_a_source_that_does_not_overlap_keeps_even_weights():
    X, y, domains = task(TransferSVR, n_target=40)
    model = TransferSVR(C=1.0, mu=1.0).fit(X + 50 * domains[:, None], y, sample_domain=domains)
    assert model.overlap_ == {0: False}
    assert_array_equal(model.weights_, 1)


@learners
def test_the_search_parts_the_domains_when_the_source_misleads(learner):
    X, y, domains = task(learner, 200, 230)
    train = slice(230)
    model = learner().fit(X[train], np.where(domains < 0, y, -y)[train], sample_domain=domains[train])
    assert model.mu_ >= 1
    assert model.score(X[230:], y[230:]) > 0.7


def test_the_search_drops_kmms_weights_when_they_discard_useful_rows():
    rng = np.random.default_rng(0)
    X, elsewhere = rng.uniform(-3, 3, (230, 1)), rng.normal(2, 0.1, (2000, 1))
    data = {"X": X, "y": np.sin(3 * X[:, 0]), "sample_domain": np.repeat([0, -1], [218, 12]), "X_unlabelled": elsewhere}
    chosen, forced = TransferSVR(gamma=3.0).fit(**data), TransferSVR(gamma=3.0, reweight=True).fit(**data)
    assert (chosen.reweight_, forced.reweight_) == (False, True)
    assert chosen.score(X, data["y"]) > forced.score(X, data["y"])


def test_each_output_is_its_own_regression_in_its_own_units():
    X, y, domains = task(TransferSVR)
    Y, model = np.c_[y, 1e6 + 100 * X[:, 0] ** 2, np.full(len(y), 7.0)], TransferSVR(C=1.0, mu=1.0, **EXACT)
    apart = [model.fit(X, column, sample_domain=domains).predict(X) for column in Y.T]
    assert_allclose(model.fit(X, Y, sample_domain=domains).predict(X), np.transpose(apart), atol=1e-3, rtol=0)
    assert_allclose(apart[2], 7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_many_classes_vote_even_if_a_side_lacks_some(form):
    y = np.tile(np.arange(13), 10)
    X = np.random.default_rng(0).normal(size=(130, 13)) + 9 * np.eye(13)[y]
    domains = np.where((y == 0) | ((np.arange(130) < 26) & (y != 1)), -1, 0)
    model = TransferSVC(C=1.0, mu=0.1, reweight=False).fit(form(X), y, sample_domain=domains)
    assert model.score(form(X), y) == 1


@learners
def test_a_restored_model_predicts_the_same(learner):
    X, y, domains = task(learner)
    model = learner().fit(X, y, sample_domain=domains)
    restored = restore(flatten(model, lambda leaf: [leaf.copy()]), lambda kept: kept[0])
    assert_array_equal(outputs(restored, X), outputs(model, X))


def test_one_class_is_refused():
    with pytest.raises(InputError, match="one class, 'a'"):
        TransferSVC().fit([[0], [1]], ["a", "a"])


def expected_failures(_):
    reason = "copies of a row change the default gamma and the folds, and the check's 1e-7 is finer than float32"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks([TransferSVC(), TransferSVR()], expected_failed_checks=expected_failures)
def test_scikit_learns_contract(estimator, check):
    check(estimator)
