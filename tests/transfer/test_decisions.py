import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from tlstream import InputError, TransferClassifier, TransferRegressor, save


def claims(rows, seed, level=-3.0, classes=2):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    odds = level + 1.5 * X["a"] + X["b"] + rng.logistic(size=rows)
    return X, np.array(["fine", "fraud", "theft"])[np.digitize(odds, [0, 1.5][: classes - 1])]


@pytest.mark.parametrize("classes", [2, 3])
def test_with_no_source_and_no_label_it_answers_as_the_incumbent_does_and_labels_adapt_it(classes):
    theirs, (X, y) = LogisticRegression().fit(*claims(2000, 0, classes=classes)), claims(3000, 1, -1.0, classes)
    scores = pd.DataFrame(theirs.predict_proba(X), columns=theirs.classes_).iloc[:, int(classes == 2) :]
    fitted = clone(TransferClassifier(incumbent=theirs)).partial_fit(X)
    by_column = TransferClassifier(incumbent=list(scores)).partial_fit(both := X.join(scores), classes=theirs.classes_)
    for model, rows in ((fitted, X), (by_column, both)):
        assert np.allclose(model.predict_proba(rows), theirs.predict_proba(X), atol=1e-6)
        assert np.array_equal(model.predict(rows), theirs.predict(X))
        score = model.partial_fit(rows[:300], y[:300]).status()["score"]
        assert model.score(rows, y) > theirs.score(X, y) + 0.02
        assert score["incumbent"] == pytest.approx(theirs.score(X[:300], y[:300]), abs=0.005)


def test_an_incumbents_column_waits_for_both_class_names_and_a_row_without_it_falls_back():
    X, y = claims(1500, 1)
    X["score"] = LogisticRegression().fit(*claims(2000, 0)).predict_proba(X)[:, 1]
    model, first = TransferClassifier(incumbent="score").partial_fit(X), np.flatnonzero(y == "fraud")[:3]
    assert np.allclose(model.partial_fit(X.iloc[first], y[first]).predict_proba(X)[:, 1], X["score"], atol=1e-6)
    assert model.partial_fit(X[500:], y[500:]).classes_.tolist() == ["fine", "fraud"]
    sourced = TransferClassifier(incumbent="score").fit(X[500:], y[500:], sample_domain=0).partial_fit(X[:500])
    said = sourced.predict_proba(X[:500].drop(columns="score"))[:, 1]
    assert np.corrcoef(said, X["score"][:500])[0, 1] > 0.85


def test_a_fitted_incumbent_is_never_refitted_and_cannot_be_saved(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 2))
    theirs = LinearRegression().fit(X, X[:, 0])
    model = TransferRegressor(incumbent=theirs).partial_fit(X)
    assert np.allclose(model.predict(X), X[:, 0])
    assert np.abs(model.partial_fit(X[:30], 2 * X[:30, 0] + 1).predict(X) - 2 * X[:, 0] - 1).mean() < 0.1
    assert np.allclose(theirs.coef_, [1, 0])
    with pytest.raises(InputError, match="as a column"):
        save(model, tmp_path / "store")


def test_costs_change_the_decision_and_the_score_but_not_the_probabilities():
    X, y = claims(3000, 1, -4.5)
    model = TransferClassifier().fit(*claims(3000, 0, -4.5), sample_domain=0).partial_fit(X[:800], y[:800])
    P, plain = model.predict_proba(X), model.status()
    status = model.set_params(costs={"fraud": 10}).status()
    assert np.array_equal(model.predict_proba(X), P)
    assert np.array_equal(model.predict(X) == "fraud", P[:, 1] > 1 / 11)
    (_, alarms), (misses, caught) = status["confusion"]
    assert status["score"]["cost_per_row"] == pytest.approx((alarms + 10 * misses) / 800)
    assert caught > plain["confusion"][1][1] and plain["score"]["cost_per_row"] is None
    assert plain["score"]["target_only"] > 0.9 and status["score"]["target_only"] is None
    for costs, message in (({"frad": 10}, "classes are fine, fraud"), ({"fraud": -1}, "above zero")):
        with pytest.raises(InputError, match=message):
            TransferClassifier(costs=costs).fit(X[:200], y[:200], sample_domain=0)


def prices(rows, seed, factor=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, factor * np.exp(3 + 0.7 * X[:, 0] + 0.5 * rng.normal(size=rows))


@pytest.fixture(scope="module")
def priced():
    return TransferRegressor().fit(*prices(3000, 0), sample_domain=0).partial_fit(prices(800, 1)[0])


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_what_they_promise_and_follow_the_amount(priced, coverage):
    (X, y), model = prices(4000, 2, 0.6), copy.deepcopy(priced).partial_fit(*prices(400, 1, 0.6))
    (low, high), said = model.predict_interval(X, coverage).T, model.predict(X)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.05)
    assert low.min() >= 0 and np.median((high - low)[X[:, 0] > 1]) > 2 * np.median((high - low)[X[:, 0] < -1])
    assert coverage < 0.9 or np.mean(high - said > 1.2 * (said - low)) > 0.5
    assert model.status()["intervals"] == {"basis": "target", "rows": 400, "coverage": pytest.approx(0.9, abs=0.08)}


def test_before_labels_intervals_rest_on_the_source_and_widen_for_a_strange_row(priced):
    X, y = prices(2000, 2)
    low, high = priced.predict_interval(X).T
    assert 0.9 < np.mean((low <= y) & (y <= high)) < 0.995
    assert priced.status()["intervals"]["basis"] == "source"
    usual, strange = np.diff(priced.predict_interval([[0, 0, 0], [0, 0, 12]]))[:, 0]
    assert strange > 1.5 * usual


def test_a_price_is_never_predicted_below_zero(priced):
    X, y = prices(40, 1)
    model = copy.deepcopy(priced).partial_fit(X, np.maximum(y - 20, 0))
    assert model.predict(3 * prices(2000, 2)[0]).min() >= 0
