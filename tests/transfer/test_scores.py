import copy

import numpy as np
import pytest
from scipy.stats import binomtest

from tlstream import TransferClassifier, TransferRegressor
from tlstream.transfer.scoring.validation import Validation


@pytest.fixture(scope="module")
def adapted(blobs):
    model = TransferClassifier().fit(*blobs(600, 0, spread=2.0), sample_domain=0)
    model.partial_fit(blobs(1000, 1, shift=1.0, spread=2.0)[0])
    return lambda: copy.deepcopy(model)


def test_labels_that_are_noise_score_as_chance_even_when_sorted():
    rng = np.random.default_rng(0)
    status = TransferClassifier().fit(rng.normal(size=(400, 20)), np.repeat([0, 1], 200)).status()
    assert status["score"]["value"] == pytest.approx(0.5, abs=0.08)


def test_the_score_leaves_out_picked_rows_and_its_interval_is_a_little_wider_than_wilsons(adapted, blobs):
    (X, y), model, picked = blobs(90, 2, shift=1.0, spread=2.0), adapted(), np.arange(90) % 3 == 0
    source_right = model.experts_["source"].predict(X) == y
    for row in range(90):
        model.partial_fit(X[[row]], y[[row]], picked=picked[[row]])
    status = model.status()
    right = int(np.trace(status["confusion"]))
    assert (status["labels"], status["score"]["rows"], np.sum(status["confusion"])) == (90, 60, 60)
    assert status["score"]["value"] == pytest.approx(right / 60)
    assert status["score"]["source_only"] == pytest.approx(source_right[~picked].mean())
    (low, high), wilson = status["score"]["interval"], binomtest(right, 60).proportion_ci(method="wilson")
    assert low < wilson.low and wilson.high < high < low + 1.35 * (wilson.high - wilson.low)
    assert len(status["history"]) > 5


def test_too_few_fair_labels_give_no_figure(adapted, blobs):
    X, y = blobs(60, 2, shift=1.0, spread=2.0)
    status = adapted().partial_fit(X, y, picked=np.arange(60) > 0).status()
    assert (status["score"]["rows"], status["score"]["value"], status["worth"]) == (1, None, None)


def test_the_score_is_that_of_todays_model_and_not_of_the_weaker_ones_before_it(blobs):
    (X, y), test = blobs(800, 0, classes=24, spread=0.12), blobs(4000, 1, classes=24, spread=0.12)
    model, before = TransferClassifier().fit(X[:16], y[:16]), []
    for rows in np.split(np.arange(16, 800), 14):
        before.append(model.score(X[rows], y[rows]))
        model.partial_fit(X[rows], y[rows])
    low, high = model.status()["score"]["interval"]
    assert np.mean(before) < low
    assert (low + high) / 2 == pytest.approx(model.score(*test), abs=0.02)


def test_corrections_correct_the_score(adapted, blobs):
    (X, y), ids = blobs(600, 2, shift=1.0, spread=2.0), np.arange(600)
    model = adapted().partial_fit(X, np.random.default_rng(0).permutation(y), ids=ids)
    assert model.status()["score"]["value"] < 0.6
    low, high = model.partial_fit(X, y, ids=ids).status()["score"]["interval"]
    assert low < model.score(*blobs(4000, 3, shift=1.0, spread=2.0)) < high


def test_the_stated_worth_of_a_source_is_what_a_model_without_it_loses():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 50))
    y = X @ rng.normal(size=50) > 0
    with_source, without = TransferClassifier().fit(X[:2000], y[:2000], sample_domain=0), TransferClassifier()
    for model in (with_source, without):
        model.partial_fit(X[2000:3000]).partial_fit(X[2000:2150], y[2000:2150])
    real, worth = (
        with_source.score(X[3000:], y[3000:]) - without.score(X[3000:], y[3000:]),
        with_source.status()["worth"],
    )
    assert real > 0.08 and worth["points"] == pytest.approx(real, abs=0.06)
    assert worth["labels_saved"] > 150
    assert without.status()["worth"]["doubling"] > worth["doubling"]


@pytest.mark.parametrize("kind", [TransferClassifier, TransferRegressor])
@pytest.mark.parametrize("reversed_effect", [True, False])
def test_a_column_whose_effect_is_reversed_is_named_first_and_no_other_is(kind, reversed_effect):
    rng = np.random.default_rng(0)
    X, effects = rng.normal(size=(2600, 6)), np.array([1.5, 1, 1, 1, 0.5, 0])
    X[2000:, 5] += 2
    amount = X @ effects - 2 * X[:, 2] * (np.arange(2600) >= 2000) * reversed_effect + rng.normal(size=2600)
    y = amount > 0 if kind is TransferClassifier else amount
    model = kind().fit(X[:2000], y[:2000], sample_domain=0).partial_fit(X[2000:])
    status = model.partial_fit(X[2000:2128], y[2000:2128]).status()
    assert [entry["feature"] for entry in status["changed"]][:1] == ["x2"] * reversed_effect
    assert status["shift"][0]["feature"] == "x5"


def test_the_costs_interval_holds_the_true_cost_although_most_samples_show_no_costly_miss():
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        # Of 30 rows, 2% are missed at a cost of 10, and 15% are false alarms.
        kind = rng.choice(3, 30, p=[0.02, 0.15, 0.83])
        columns = {"Y": np.eye(2)[(kind == 0) * 1], "answers": np.eye(2)[(kind == 1) * 1], "weights": np.ones(30)}
        low, high = Validation(columns).score(np.array([1.0, 10.0]), True)["cost_interval"]
        held.append(low <= 0.35 <= high)
    assert np.mean(held) >= 0.95
