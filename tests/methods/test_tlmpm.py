import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from tlstream import TLMPM, InputError
from tlstream.methods.moments import ClassMoments
from tlstream.methods.mpm import Planes
from tlstream.store.records.tree import flatten, restore

PAPER = {"transfer": 1.0, "shrinkage": 0.0, "ridge": 0.0}


def blobs(n, width=3, classes=2, seed=0, apart=2.0):
    y = np.arange(n) % classes
    return np.random.default_rng(seed).normal(size=(n, width)) + apart * np.eye(classes, width)[y], y


def means_of(X, y):
    return {label: X[y == label].mean(axis=0) for label in np.unique(y)}


def both(source, target):
    domains = np.repeat([0, -1], [len(source[1]), len(target[1])])
    return {"X": np.vstack([source[0], target[0]]), "y": np.r_[source[1], target[1]], "sample_domain": domains}


def test_the_worked_example_from_rows_with_its_moments():
    corners = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    positive = corners @ np.linalg.cholesky([[1, 0.3], [0.3, 0.5]]).T + [1, 1]
    negative = corners @ np.linalg.cholesky([[0.6, -0.2], [-0.2, 1.5]]).T + [-1, 0]
    source = {1: [1.2, 0.4], -1: [-0.9, 0.5]}
    model = TLMPM(**PAPER).fit(np.vstack([positive, negative]), np.repeat([1, -1], 4), source_means=source)
    assert_allclose(
        model.decision_function([[0, 0], [1, 0], [0, 1]]), np.array([0, 0.4466, 0.1067]) + 0.0223, atol=1e-4
    )
    assert_allclose(model.alpha_, 0.5374, atol=1e-4)


def test_eta_is_the_later_classs_share_of_the_transfer_term():
    X, y = blobs(40)
    source = means_of(X + 0.5, y)
    models = [TLMPM(transfer=0.1, shrinkage=0.0, ridge=0.0, eta=eta) for eta in (0, 1)]
    none, whole = (model.fit(X, y, source_means=source).decision_function(X) for model in models)
    assert (whole - none).min() > 0
    assert np.ptp(whole - none) < 1e-9


def test_the_sources_means_are_all_that_the_papers_form_uses():
    source, target = blobs(3000, seed=1), blobs(20)
    from_rows = TLMPM(**PAPER).fit(**both(source, target))
    from_means = TLMPM(**PAPER).fit(*target, source_means=means_of(*source))
    assert_allclose(from_means.decision_function(source[0]), from_rows.decision_function(source[0]), atol=1e-7)


def test_a_linear_kernel_reproduces_the_linear_form():
    (X, y), source = blobs(30), means_of(*blobs(10, seed=1))
    linear = TLMPM(**PAPER).fit(X, y, source_means=source)
    kernel = TLMPM("poly", degree=1, gamma=1.0, coef0=0.0, **PAPER).fit(X, y, source_means=source)
    assert_allclose(kernel.decision_function(X), linear.decision_function(X), atol=1e-4)


def test_the_kernel_form_solves_the_papers_programme_over_the_targets_rows_and_the_means():
    (X, y), source = blobs(12), means_of(*blobs(10, seed=1))
    model = TLMPM("rbf", gamma=0.3, transfer=0.05, shrinkage=0.0, ridge=0.5).fit(X, y, source_means=source)
    basis = np.vstack([X, *means_of(X, y).values(), *source.values()])
    K, G, ridge = rbf_kernel(X, basis, gamma=0.3), rbf_kernel(basis, gamma=0.3), model.planes_.ridge
    gaps = G[12:14] - G[14:]

    m = K[y == 1].mean(axis=0) - K[y == 0].mean(axis=0)
    forms = np.array([*(np.cov(K[y == c].T, bias=True) + ridge * G for c in (1, 0)), 0.05**2 * gaps.T @ gaps])
    start, others = m / (m @ m), null_space(m[None])

    def objective(free):
        coef = start + others @ free
        terms = np.sqrt(forms @ coef @ coef)
        return terms.sum(), (1 / terms) @ (forms @ coef) @ others

    best = minimize(objective, np.zeros(15), jac=True, options={"gtol": 1e-10})
    coef = start + others @ best.x
    b = K[y == 1].mean(axis=0) @ coef - np.sqrt(forms @ coef @ coef) @ [1, 0, 0.5] / best.fun
    assert np.linalg.norm(gaps @ coef) > 0.01  # BFGS is no oracle at the kink τ = 0
    assert_allclose(model.alpha_, 1 / (1 + best.fun**2), atol=1e-5)
    assert_allclose(model.decision_function(X + 0.3), rbf_kernel(X + 0.3, basis, gamma=0.3) @ coef - b, atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_source_with_the_targets_means_costs_nothing(kernel):
    X, y = blobs(30)
    plain = TLMPM(kernel, gamma=0.3, ridge=0.1).fit(X, y)
    same = TLMPM(kernel, gamma=0.3, ridge=0.1, transfer=10.0, shrinkage=0.0).fit(X, y, source_means=means_of(X, y))
    assert_allclose(same.decision_function(X), plain.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, lambda X: X + 1e6], ids=["dense", "sparse", "far"])
def test_wide_rows_give_the_plane_of_the_full_space(form):
    (X, y), (S, labels) = blobs(16, width=300), blobs(40, width=300, seed=1)
    model = TLMPM(transfer=1.0, shrinkage=0.0, ridge=1.0).fit(form(X), y, source_means=means_of(form(S), labels))
    moments = ClassMoments(300).update(X, y), ClassMoments(300).update(S, labels)
    full = Planes([1, 0], *moments, transfer=1.0, ridge=model.planes_.ridge)
    assert_allclose(model.decision_function(form(S)), full.margins(S)[:, 0], atol=1e-3)


@pytest.mark.parametrize(("kernel", "rows"), [("linear", 3000), ("rbf", 60)])
def test_batches_sorted_by_class_give_the_model_of_one_fit(kernel, rows):
    X, y = blobs(rows, classes=3)
    settings = {"gamma": 0.5, "transfer": 1.0, "shrinkage": 5.0, "ridge": 0.1}
    streamed = TLMPM(kernel, **settings).partial_fit(*blobs(50, classes=3, seed=1), sample_domain=0)
    for batch in np.array_split(np.argsort(y), 6):
        streamed.partial_fit(X[batch], y[batch])
    whole = TLMPM(kernel, **settings).fit(**both(blobs(50, classes=3, seed=1), (X, y)))
    assert_allclose(streamed.alpha_, whole.alpha_, atol=1e-3)
    assert_array_equal(streamed.predict(X), whole.predict(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("labels", [6, 200])
def test_a_new_label_moves_the_model_towards_it(kernel, labels):
    model = TLMPM(kernel, n_components=16).fit(**both(blobs(200, seed=1), blobs(labels)))
    row = np.array([[2.0, 1.0, 0.0]])
    before = model.decision_function(row)
    assert model.partial_fit(row, [1]).decision_function(row) > before + 1e-4


def test_memory_stops_growing_and_a_late_class_is_still_learned():
    model, sizes = TLMPM("rbf", ridge=0.1, n_components=16), []
    for seed in range(4):
        model.partial_fit(*blobs(1500, seed=seed))
        leaves = []
        flatten(model, lambda leaf, leaves=leaves: leaves.append(leaf.nbytes))
        sizes.append(sum(leaves))
    assert sizes[-1] == sizes[1]
    far = blobs(20)[0] + 30
    assert (model.partial_fit(far[:10], [7] * 10).predict(far[10:]) == 7).all()
    assert model.score(*blobs(500, seed=9)) > 0.85


def test_cross_validation_trusts_the_source_only_where_that_helps():
    X, y = blobs(40, width=10, apart=3.0)
    test = blobs(2000, width=10, seed=5, apart=3.0)
    swapped = means_of(test[0], 1 - test[1])
    trusting = TLMPM(transfer=1e3, shrinkage=125.0, ridge=0.1).fit(X, y, source_means=swapped)
    assert trusting.score(*test) < 0.7
    assert TLMPM().fit(X, y, source_means=swapped).score(*test) > 0.93

    few, test = blobs(12, width=60), blobs(2000, width=60, seed=5)
    helped = TLMPM().fit(**both(blobs(1000, width=60, seed=1), few))
    assert helped.score(*test) > TLMPM().fit(*few).score(*test) + 0.1


def test_the_sources_means_alone_help_the_kernel_form_with_few_labels():
    few, test = blobs(8, width=60, apart=3.0), blobs(2000, width=60, seed=5, apart=3.0)
    helped = TLMPM("rbf", shrinkage=0.0).fit(*few, source_means=means_of(*blobs(1000, width=60, seed=1, apart=3.0)))
    assert helped.score(*test) > TLMPM("rbf").fit(*few).score(*test) + 0.05


def test_lambda_is_cross_validated_down_where_the_gap_lies_nearly_along_the_classes():
    X, y = blobs(60, width=4, apart=3.0)
    along = {label: mean + np.array([4.0, -4, 2, 0]) for label, mean in means_of(X, y).items()}
    assert TLMPM(shrinkage=0.0, ridge=0.01).fit(X, y, source_means=along).transfer_ < 1


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("as_means", [False, True])
def test_classes_missing_from_either_side_are_predicted(kernel, as_means):
    X, y = blobs(400, width=4, classes=4, apart=8.0)
    source, target = (X[y != 3], y[y != 3]), (X[y != 0][:12], y[y != 0][:12])
    model = TLMPM(kernel)
    model.fit(*target, source_means=means_of(*source)) if as_means else model.fit(**both(source, target))
    assert model.score(X, y) > 0.97
    assert model.alpha_.shape == (6,)


def test_a_class_that_was_only_announced_is_never_predicted():
    X, _ = blobs(10)
    assert set(TLMPM().partial_fit(X, ["b"] * 10, classes=["a", "b"]).predict(X)) == {"b"}
    assert set(TLMPM().partial_fit(X, ["b"] * 10).predict(X)) == {"b"}


def test_a_weight_counts_as_that_many_copies():
    X, y = blobs(30)
    copies, settings = np.arange(30) % 3, {"transfer": 1.0, "shrinkage": 5.0, "ridge": 0.1}
    domains = np.repeat([0, -1], 15)
    weighted = TLMPM(**settings).fit(X, y, copies, sample_domain=domains)
    repeated = TLMPM(**settings).fit(X.repeat(copies, 0), y.repeat(copies), sample_domain=domains.repeat(copies))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_restored_model_learns_on_like_the_original(kernel):
    def frozen(leaf):
        copy = leaf.copy()
        copy.flags.writeable = False
        return copy

    model = TLMPM(kernel).fit(**both(blobs(60, seed=1), blobs(10)))
    restored = restore(flatten(model, lambda leaf: [frozen(leaf)]), lambda kept: kept[0])
    X, y = blobs(10, seed=2)
    assert_array_equal(restored.partial_fit(X, y).decision_function(X), model.partial_fit(X, y).decision_function(X))


@pytest.mark.parametrize(
    ("X", "y", "extra", "message"),
    [
        ([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1], {}, "same mean"),
        ([[0], [1]], [0, 0], {}, "one class"),
        ([[0], [np.nan]], [0, 1], {}, "row 1, column 0"),
        (np.zeros((1002, 1)), np.arange(1002) // 2, {}, "501 classes"),
        ([[0], [1]], [0, 1], {"source_means": {"0": [1]}}, "both text and numbers"),
        ([[0], [1]], [0, 1], {"source_means": {0: ["a"]}}, "could not convert"),
        ([[0], [1]], [0, 1], {"source_means": {0: [1, 2]}}, "1 finite numbers"),
        ([[0], [1]], [0, 1], {"source_means": {0: [np.nan]}}, "1 finite numbers"),
        ([[0], [1]], [0, 1], {"source_means": [[0], [1]]}, "give a dict"),
        ([[0], [1]], [0, 1], {"source_means": {0: [1]}, "sample_domain": [0, -1]}, "one or the other"),
    ],
)
def test_bad_input_is_refused(X, y, extra, message):
    with pytest.raises(InputError, match=message):
        TLMPM().fit(X, y, **extra)


def expected_failures(estimator):
    if estimator.kernel != "rbf":
        return {}
    reason = "copies of a row change the landmarks and the default gamma"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks([TLMPM(), TLMPM(ridge=0.1), TLMPM("rbf")], expected_failed_checks=expected_failures)
def test_scikit_learns_contract(estimator, check):
    check(estimator)
