import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from tlstream import InputError, MarkovSVC
from tlstream.methods.svm import solver


def blobs(sizes):
    X, y = make_blobs(sizes, n_features=3, cluster_std=4, random_state=0)
    return X / 10, y


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_small_classes_have_the_decision_values_of_svc_from_one_fit_or_two_chunks(kernel):
    X, y = blobs([3, 20, 30, 40, 60, 150, 200])
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    settings = {"kernel": kernel, "C": 5, "gamma": 1.0, "decision_function_shape": "ovo", "tol": 1e-5}
    exact = SVC(**settings).fit(X, y, weights).decision_function(X)
    streamed = MarkovSVC(**settings)
    for rows in (y != 2, y == 2):
        streamed.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    for ours in (MarkovSVC(**settings).fit(X, y, weights), streamed):
        np.testing.assert_allclose(ours.decision_function(X), exact, atol=5e-3)


def test_a_score_is_the_decision_value_against_the_strongest_rival():
    X, y = blobs([30] * 7)
    model, pairwise = MarkovSVC().fit(X, y), np.full((len(y), 7, 7), np.inf)
    scores, (firsts, seconds) = model.decision_function(X), np.triu_indices(7, 1)
    values = model.set_params(decision_function_shape="ovo").decision_function(X)
    pairwise[:, firsts, seconds], pairwise[:, seconds, firsts] = values, -values
    np.testing.assert_allclose(scores, pairwise.min(axis=2), atol=1e-5)


def test_pairs_that_overflow_or_never_converge_are_still_reported(monkeypatch):
    X, y = blobs([40] * 6)
    with pytest.raises(InputError, match="overflow"):
        MarkovSVC(kernel="poly", gamma=1.0, degree=9).fit(1e6 * X, y)
    monkeypatch.setattr(solver, "STEPS_PER_ROW", 5)
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        MarkovSVC(kernel="linear").fit(1e5 * X, y)
