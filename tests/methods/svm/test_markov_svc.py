import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification, make_moons
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from tlstream import InputError, MarkovSVC

REPEATS = "gamma='scale' and the held-out folds behind predict_proba count rows, not weights; SVC fails it too"
EXPECTED_FAILURES = {f"check_sample_weight_equivalence_on_{form}_data": REPEATS for form in ("dense", "sparse")}


@parametrize_with_checks([MarkovSVC()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_keeps_the_contract_of_scikit_learn(estimator, check):
    check(estimator)


def data(rows, classes=2, seed=0):
    X, y = make_classification(rows, 6, n_informative=4, n_classes=classes, flip_y=0.05, random_state=seed)
    return X / 2, y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_small_problems_have_the_decision_values_of_svc(kernel, classes, form):
    X, y = data(300, classes)
    X, weights = form(X * (np.abs(X) > 0.3)), np.random.default_rng(0).uniform(0.5, 2, 300)
    settings = {"kernel": kernel, "coef0": 1, "class_weight": {0: 2.0}, "decision_function_shape": "ovo", "tol": 1e-5}
    ours, exact = (kind(**settings).fit(X, y, weights) for kind in (MarkovSVC, SVC))
    np.testing.assert_allclose(ours.decision_function(X), exact.decision_function(X), atol=5e-3)


def test_the_laplacian_kernel_and_balanced_classes_match_svc():
    X, y = data(400)
    y = y * (X[:, 0] > 0)
    ours = MarkovSVC(kernel="laplacian", gamma=0.3, class_weight="balanced").fit(X, y)
    exact = SVC(kernel="precomputed", class_weight="balanced").fit(K := laplacian_kernel(X, gamma=0.3), y)
    np.testing.assert_allclose(ours.decision_function(X), exact.decision_function(K), atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_fitted_attributes_are_those_of_svc(kernel, classes):
    X, y = data(120, classes)
    X = np.column_stack([X[:, :4], np.random.default_rng(0).normal(size=120)]) + 3
    ours, exact = (kind(kernel=kernel, tol=1e-6).fit(X, y) for kind in (MarkovSVC, SVC))
    assert ours.support_.tolist() == exact.support_.tolist()
    for name in ["n_support_", "support_vectors_", "dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear"):
        np.testing.assert_allclose(getattr(ours, name), getattr(exact, name), atol=5e-3, err_msg=name)
    assert hasattr(ours, "coef_") == (kernel == "linear")


@pytest.mark.parametrize("classes", [2, 3])
def test_many_subsets_end_at_the_model_of_svc(classes):
    X, y = data(9000, classes)
    ours, exact = (kind(C=3).fit(X[:7000], y[:7000]) for kind in (MarkovSVC, SVC))
    assert np.mean(ours.predict(X[7000:]) != exact.predict(X[7000:])) < 0.005


def test_many_classes_of_long_rows_have_the_decision_values_of_svc():
    X, y = make_classification(1400, 80, n_informative=10, n_classes=4, weights=[0.1, 0.2, 0.3], random_state=0)
    settings = {"decision_function_shape": "ovo", "tol": 1e-4}
    ours, exact = (kind(**settings).fit(X, y) for kind in (MarkovSVC, SVC))
    np.testing.assert_allclose(ours.decision_function(X[:300]), exact.decision_function(X[:300]), atol=2e-3)


def test_a_hundred_classes_are_answered_in_little_memory():
    y = np.arange(3000) % 100
    X = np.column_stack(np.divmod(y, 10)) + np.random.default_rng(0).normal(size=(3000, 2)) / 20
    model = MarkovSVC(gamma=1.0).fit(X[:200], y[:200])
    tracemalloc.start()
    predicted = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(predicted, y)
    assert peak < 45e6


def test_ten_classes_are_as_accurate_as_with_svc():
    X, y = load_digits(return_X_y=True)
    ours, exact = (kind().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for kind in (MarkovSVC, SVC))
    assert ours >= exact - 0.003


@pytest.mark.parametrize("classes", [2, 6])
def test_a_row_gets_the_same_answer_alone_and_in_a_batch(classes):
    X, y = data(2500, classes)
    model = MarkovSVC().fit(X, y)
    assert model.n_support_.sum() > 600
    alone = np.concatenate([model.decision_function(row[None]) for row in X[:20]])
    np.testing.assert_allclose(alone, model.decision_function(X)[:20], atol=1e-4)
    before = model.decision_function(X[:1])
    after = model.partial_fit(X[:500] + 0.1, y[:500][::-1]).decision_function(X[:1])
    np.testing.assert_allclose(after, model.decision_function(X)[:1], atol=1e-4)
    assert not np.allclose(before, after, atol=1e-3)


def test_weights_count_as_copies_and_zero_as_deletion():
    X, y = data(300)
    copies = np.random.default_rng(0).integers(4, size=300)
    weighted = MarkovSVC(gamma=0.5).fit(X, y, copies)
    repeated = MarkovSVC(gamma=0.5).fit(X.repeat(copies, axis=0), y.repeat(copies))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=3e-3)
    assert copies[weighted.support_].all()


def test_threads_and_repeats_change_nothing():
    X, y = data(12_000)
    one, two = (MarkovSVC(n_jobs=jobs, budget=2000).fit(X, y).decision_function(X) for jobs in (1, 2))
    assert np.array_equal(one, two)


def test_a_budgeted_model_is_the_expansion_that_its_attributes_describe():
    X, y = data(6000)
    model = MarkovSVC(gamma=0.5, budget=200).fit(X, y)
    rebuilt = rbf_kernel(X, model.support_vectors_, gamma=0.5) @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), rebuilt, atol=2e-3)
    assert abs(model.dual_coef_.sum()) < 1e-6


@pytest.mark.parametrize("share", [0.5, 0.05])
@pytest.mark.parametrize("budget", [30_000, 200])
def test_probabilities_are_nearly_as_good_as_platt_scaling_of_svc(share, budget):
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < share
    X = rng.normal(size=(len(y), 3)) + np.outer(y, [2.5, 0, 0])
    platt = CalibratedClassifierCV(SVC(gamma=0.05), cv=3, ensemble=False).fit(X[:4000], y[:4000])
    found = MarkovSVC(gamma=0.05, budget=budget).fit(X[:4000], y[:4000]).predict_proba(X[4000:])
    assert log_loss(y[4000:], found) < log_loss(y[4000:], platt.predict_proba(X[4000:])) + 0.015


def test_a_model_that_memorised_noise_does_not_claim_to_be_sure():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1300, 20)), rng.integers(2, size=1300)
    model = MarkovSVC(C=100).fit(X[:300], y[:300])
    assert model.score(X[:300], y[:300]) == 1
    assert model.predict_proba(X[300:]).max(axis=1).mean() < 0.6


@pytest.mark.parametrize("classes", [2, 5])
def test_the_likeliest_class_is_the_predicted_one(classes):
    X, y = data(3000, classes)
    lazy, eager = (MarkovSVC(probability=eagerly).fit(X[:600], y[:600]) for eagerly in (False, True))
    assert np.array_equal(lazy.predict_proba(X).argmax(axis=1), lazy.predict(X))
    assert np.array_equal(lazy.predict_proba(X), eager.predict_proba(X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("offset", [1e9, [1e9, 0, 0, -1e9, 0, 0]])
def test_features_near_1e9_give_the_same_predictions(kernel, offset):
    X, y = data(1500)
    near, far = (MarkovSVC(kernel=kernel).fit(rows, y).predict(rows) for rows in (X, X + offset))
    assert np.mean(near != far) < 0.01


def test_a_column_that_drowns_the_others_is_pointed_out():
    X, y = data(300)
    with pytest.warns(UserWarning, match="column 2 varies"):
        MarkovSVC().fit(X * [1, 1, 1e4, 1, 1, 1], y)


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({}, lambda X, y: (np.where(np.arange(6) == 4, np.nan, X), y), "nan in row 0, column 4"),
        ({}, lambda X, y: (sparse.csr_array(X * 1e30), y), "scale values beyond"),
        ({}, lambda X, y: (X, 0 * y), "only one class"),
        ({}, lambda X, y: (X, y + 0.5), "continuous"),
        ({}, lambda X, y: (X, y[1:]), "inconsistent numbers"),
        ({}, lambda X, y: (X[:, 0], y), "Reshape your data"),
        ({}, lambda X, y: (X, y, -y), "sample_weight holds -1"),
        ({}, lambda X, y: (X, np.arange(len(y))), "600 classes, and the limit is 500"),
        ({"budget": 3}, lambda X, y: (X, y), "too small for 2 classes"),
        ({"C": 0}, lambda X, y: (X, y), "'C' parameter"),
        ({"kernel": "poly"}, lambda X, y: (X + 1e9, y), "too far from 0"),
    ],
)
def test_bad_input_is_refused_in_one_line(settings, change, message):
    with pytest.raises(InputError, match=message) as refusal:
        MarkovSVC(**settings).fit(*change(*data(600)))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "prime"])
@pytest.mark.parametrize("spoil", [np.nan, 1e14], ids=["nan", "overflow"])
def test_refused_rows_leave_the_model_as_it_was(method, spoil):
    X, y = data(900)
    model, undisturbed = (MarkovSVC(kernel="poly", gamma=1.0).fit(X[:600], y[:600]) for _ in range(2))
    with pytest.raises(InputError):
        getattr(model, method)(X[:50] * spoil, y[:50] + 1)
    for each in (model, undisturbed):
        each.partial_fit(X[600:], y[600:])
    np.testing.assert_array_equal(model.decision_function(X), undisturbed.decision_function(X))


def test_calibrated_probabilities_outlive_a_change_of_constants_but_not_more_learning(monkeypatch):
    X, y = make_moons(1200, noise=0.3, random_state=0)
    model = MarkovSVC().fit(X[:600], y[:600]).calibrate()
    before = model.predict_proba(X)
    with monkeypatch.context() as changed:
        changed.setattr("tlstream.methods.svm.calibration.FOLDS", 2)
        del model.learner_.slopes
        np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.partial_fit(X[600:], y[600:]).slopes_ is None
