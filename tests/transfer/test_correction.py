import copy
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from tlstream import TransferClassifier, TransferRegressor
from tlstream.transfer import engine
from tlstream.transfer.correction.likelihoods import ManyClasses, TwoClasses
from tlstream.transfer.correction.solver import Observed, Prior, solve


def fixed(count, variance):
    return Prior(np.zeros(count, int), np.array([variance]), np.array([1e12]))


class FixedNoise(ManyClasses):
    def __init__(self, outputs):
        self.outputs, self.noise = outputs, 1.0


@settings(max_examples=20)
@given(st.integers(3, 25), st.integers(1, 25), st.integers(1, 3))
def test_held_out_scores_are_those_of_a_dense_gaussian_process_without_the_row(rows, width, outputs):
    rng = np.random.default_rng(rows * width)
    start, U, features, Y = (
        rng.normal(size=(rows, *shape)) for shape in ((outputs,), (outputs, 2), (width,), (outputs,))
    )
    weights = rng.uniform(0.5, 2, rows)
    solution = solve(
        Observed(start, U, features, Y, weights), FixedNoise(outputs), fixed(width, 0.7), fixed(2, 0.3), 1.0
    )
    K = 0.7 * np.kron(features @ features.T, np.eye(outputs)) + 0.3 * U.reshape(-1, 2) @ U.reshape(-1, 2).T
    noisy = K + np.diag(solution.noise / weights.repeat(outputs))
    for row in range(rows):
        rest = np.arange(rows).repeat(outputs) != row
        said = start[row] + K[~rest][:, rest] @ np.linalg.solve(noisy[rest][:, rest], (Y - start).ravel()[rest])
        assert np.allclose(solution.held_out[row], said, atol=1e-6)


def test_for_two_classes_it_is_penalised_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 5))
    y = features[:, 0] + rng.logistic(size=80) > 0
    observed = Observed(np.zeros((80, 1)), np.zeros((80, 1, 1)), features, np.eye(2)[y * 1], np.ones(80))
    solution = solve(observed, TwoClasses(0.5), fixed(5, 1.0), fixed(1, 1.0), 1.0)
    assert np.allclose(
        solution.weights.T, LogisticRegression(fit_intercept=False, tol=1e-9).fit(features, y).coef_, atol=1e-4
    )


def line(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, X[:, 0] + rng.normal(0, 0.3, rows)


@pytest.fixture(scope="module")
def labelled():
    model = TransferRegressor().fit(*line(500, 0), sample_domain=0).partial_fit(line(400, 1)[0])
    X, y = line(200, 2)
    model.partial_fit(X, y + X[:, 1])
    return lambda: copy.deepcopy(model)


def test_kalman_steps_between_fits_do_not_depend_on_how_labels_are_batched(labelled):
    (X, y), together, apart = line(10, 3), labelled(), labelled()
    before = together.predict(X)
    together.partial_fit(X, y + X[:, 1] + 0.5)
    for row in range(10):
        apart.partial_fit(X[[row]], y[[row]] + X[row, 1] + 0.5)
    assert len(together.engine_.model.posterior.gains) == 10
    assert np.allclose(together.predict(X), apart.predict(X), atol=1e-3)
    assert np.mean(together.predict(X) - before) > 0.01


def test_a_weight_of_zero_deletes_a_row_and_a_large_one_decides(blobs):
    (X, y), weights = blobs(300, 0), np.arange(300) % 3
    domains, kept = np.repeat([0, -1], [240, 60]), weights > 0
    weighted = TransferClassifier().fit(X, np.where(kept, y, 1 - y), domains, sample_weight=weights)
    deleted = TransferClassifier().fit(X[kept], y[kept], domains[kept], sample_weight=weights[kept])
    assert np.array_equal(weighted.predict_proba(X), deleted.predict_proba(X))
    X, half = line(600, 0)[0], np.arange(600) % 2
    for domain in (0, -1):
        model = TransferRegressor().fit(X, X[:, 0] + 2 * half, domain, sample_weight=1 + 99 * half)
        assert np.mean(model.predict(X) - X[:, 0]) > 1.8


def test_parameter_transfer_alone_learns_from_the_labels(labelled):
    X, y = line(500, 3)
    assert np.abs(labelled().experts_["transfer"].predict(X) - y - X[:, 1]).mean() < 0.4


def test_a_label_moves_the_model_while_a_slow_refit_waits_on_its_thread(labelled, monkeypatch):
    (X, y), model, held = line(300, 3), labelled(), []
    start = engine.background.start
    monkeypatch.setattr(engine.background, "start", lambda work: start(lambda: _after(held, work)))
    model.learn(X[:299], y[:299] + X[:299, 1])
    model.refresh(background=True)
    before, old = model.predict(X[299:]), model.engine_.model.learners
    model.learn(X[299:], before + 1)
    model.refresh(background=True)
    assert model.refitting and model.predict(X[299:]) > before
    held.append(True)
    model.refresh()
    assert not model.refitting and model.engine_.model.learners[-1] is not old[-1]
    assert model.engine_.model.labels == 500


def _after(released, work):
    while not released:
        time.sleep(0.01)
    return work()
