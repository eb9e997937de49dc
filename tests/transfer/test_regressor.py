import json

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.samples import weights_are_not_copies
from tlstream import InputError, TransferRegressor, load, save


@parametrize_with_checks([TransferRegressor()], expected_failed_checks=weights_are_not_copies)
def test_keeps_the_scikit_learn_contract(estimator, check):
    check(estimator)


def surface(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, 3))
    return X, np.column_stack([np.sin(2 * X[:, 0]) + X[:, 1], X[:, 0] * X[:, 2]]) + rng.normal(0, 0.05, (rows, 2))


def error(predicted, Y):
    return np.linalg.norm(predicted - Y, axis=1).mean()


def svr(X, Y, X_test):
    return np.column_stack([SVR(C=10, epsilon=0.05).fit(X, column).predict(X_test) for column in Y.T])


def test_a_few_labels_correct_a_source_and_beat_either_side_alone():
    (X_source, Y_source), (X, Y) = surface(600, 0), surface(600, 1)
    Y += 1 + 0.3 * X[:, :2]
    model = TransferRegressor().fit(X_source, Y_source, sample_domain=0).partial_fit(X).partial_fit(X[:16], Y[:16])
    rivals = error(svr(X_source, Y_source, X), Y), error(svr(X[:16], Y[:16], X), Y)
    assert error(model.predict(X), Y) < min(rivals) / 2


def test_the_unit_and_origin_of_the_outputs_do_not_matter():
    X, Y = surface(340, 0)
    domains = np.where(np.arange(340) < 300, 0, -1)
    plain, moved = (TransferRegressor().fit(X, Z, sample_domain=domains).predict(X) for Z in (Y, 100 * Y + 5e6))
    assert error((moved - 5e6) / 100, plain) < 0.01


def test_a_source_in_other_units_does_no_lasting_harm():
    (X_source, Y_source), (X, Y) = surface(400, 0), surface(600, 1)
    model = TransferRegressor().fit(X_source, 1e4 - 500 * Y_source, sample_domain=0).partial_fit(X[:64], Y[:64])
    assert error(model.predict(X[64:]), Y[64:]) < 1.1 * error(svr(X[:64], Y[:64], X[64:]), Y[64:])


def test_many_labels_do_as_well_as_an_svr():
    (X, Y), (X_test, Y_test) = surface(3000, 0), surface(500, 1)
    model = TransferRegressor().fit(X, Y)
    measured = error(model.predict(X_test), Y_test)
    assert measured < 1.1 * error(svr(X, Y, X_test), Y_test)
    status = json.loads(json.dumps(model.status(), allow_nan=False))
    assert status["score"]["value"] == pytest.approx(measured, rel=0.15)
    assert sum(status["residuals"]["counts"]) == status["score"]["rows"]


def test_predictions_keep_the_shape_of_the_labels_and_other_shapes_are_refused():
    X, Y = surface(40, 0)
    for y in (Y[:, 0], Y[:, :1], Y):
        assert TransferRegressor().fit(X, y).predict(X).shape == y.shape
    with pytest.raises(InputError, match="2 columns"):
        TransferRegressor().fit(X, Y[:, 0]).partial_fit(X, Y)


def test_a_saved_model_keeps_the_names_of_its_outputs(tmp_path):
    X, Y = surface(100, 0)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    model = TransferRegressor().fit(
        table, pd.DataFrame(Y, columns=["east", "north"]), sample_domain=np.arange(100) % 2 - 1
    )
    save(model, tmp_path / "store")
    twin = load(tmp_path / "store")
    assert twin.schema_.labels == ("east", "north")
    assert np.array_equal(twin.predict(table), model.predict(table))


@pytest.mark.parametrize("wild", [1e6, -1e200])
def test_one_wild_label_on_each_side_does_not_wreck_the_model(wild):
    (X, Y), (X_test, Y_test) = surface(500, 0), surface(300, 1)
    Y[0, 0] = Y[405, 1] = X[1, 0] = X[406, 2] = wild
    model = TransferRegressor().fit(X, Y, sample_domain=np.where(np.arange(500) < 400, 0, -1))
    assert error(model.predict(X_test), Y_test) < 0.3
    json.dumps(model.status(), allow_nan=False)
