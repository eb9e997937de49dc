import copy
import json
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.samples import weights_are_not_copies
from tlstream import CBCMatMHKS, InputError, TransferClassifier, load, save
from tlstream.store.parts import pack


@parametrize_with_checks([TransferClassifier()], expected_failed_checks=weights_are_not_copies)
def test_keeps_the_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def adapted(blobs):
    """Copies of a model that has seen a source and unlabelled rows of a shifted target."""
    model = TransferClassifier().fit(*blobs(600, 0), sample_domain=0).partial_fit(blobs(300, 1, shift=1.5)[0])
    return lambda: copy.deepcopy(model)


def test_on_wine_it_beats_a_source_only_and_a_target_only_svm(wine):
    (X_source, y_source), (X, y) = wine("white"), wine("red")
    svm = make_pipeline(StandardScaler(), SVC())
    source_only = clone(svm).fit(X_source, y_source).predict(X) == y
    fitted, scores = TransferClassifier().fit(X_source, y_source, sample_domain=0), []
    for seed in range(5):
        stream, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
        model = copy.deepcopy(fitted).partial_fit(X[stream])
        for start, stop in ((0, 8), (8, 16), (16, 32)):
            model.partial_fit(X[stream[start:stop]], y[stream[start:stop]])
            target_only = clone(svm).fit(X[stream[:stop]], y[stream[:stop]]).score(X[test], y[test])
            scores.append([model.score(X[test], y[test]), source_only[test].mean(), target_only])
    means = np.reshape(scores, (5, 3, 3)).mean(axis=0)
    assert (means[:, 0] > means[:, 1:].max(axis=1) + 0.01).all()


def test_without_target_rows_its_svm_can_be_asked_alone_and_trees_stand_beside_it(blobs):
    X, y = blobs(500, 0, classes=3)
    model = TransferClassifier().fit(X, y, sample_domain=0)
    summary = model.engine_.sources["source 0"]
    assert np.array_equal(model.experts_["source"].predict_proba(X), summary.svm.predict_proba(X / summary.plan.unit))
    assert model.experts_.keys() == {"source", "trees", "additive"}
    assert model.score(*blobs(2000, 1, classes=3)) > SVC().fit(X, y).score(*blobs(2000, 1, classes=3)) - 0.02


def test_unlabelled_rows_alone_undo_a_shift(adapted, blobs):
    X, y = blobs(1000, 2, shift=1.5)
    model = adapted()
    assert model.score(X, y) > 0.94 > 0.9 > np.mean(model.experts_["source"].predict(X) == y)


def test_the_pools_kmm_weights_move_the_model(monkeypatch):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(800, 2)), rng.normal(1, 0.5, size=(300, 2))

    def fitted():
        model = TransferClassifier(C=1, gamma=0.5).fit(source, np.sin(2 * source[:, 0]) > source[:, 1], sample_domain=0)
        return model.partial_fit(target)

    weighted = fitted()
    monkeypatch.setattr("tlstream.methods.kmm._with_mean_one", lambda scores, bound: np.ones(len(scores)))
    flat = fitted()
    report = weighted.status()["sources"]["source 0"]
    assert report["mmd_after"] < report["mmd_before"] / 2
    assert report["effective_rows"] < 400
    for role, moves in (("transfer", True), ("tlmpm", True), ("source", False)):
        gap = np.abs(weighted.experts_[role].predict_proba(target) - flat.experts_[role].predict_proba(target)).max()
        assert (gap > 0.02) == moves
    assert np.abs(weighted.predict_proba(target) - flat.predict_proba(target)).max() > 0.01


def test_a_new_label_moves_tlmpm_towards_it(adapted):
    model, row = adapted(), np.full((1, 3), 1.5)
    before = model.experts_["tlmpm"].predict_proba(row)[0, 1]
    up, down = (adapted().partial_fit(row, [label]).experts_["tlmpm"].predict_proba(row)[0, 1] for label in (1, 0))
    assert down + 0.01 < before < up - 0.01


def test_a_misleading_source_loses_its_weight_to_a_sound_one(blobs):
    (X, y), (X_target, y_target) = blobs(1000, 0, classes=3), blobs(1000, 1, classes=3, spread=0.8)
    domains = np.arange(1000) % 2
    model = TransferClassifier().fit(X, (y + domains) % 3, sample_domain=domains).partial_fit(X_target[:300])
    sources = model.partial_fit(X_target[:24], y_target[:24]).status()["sources"]
    assert sources["source 1"]["weight"] < 0.1 < 0.5 < sources["source 0"]["weight"]
    assert model.score(X_target, y_target) > 0.93


def test_a_wholly_wrong_source_does_no_lasting_harm(adapted, blobs):
    X, y = blobs(1000, 2, shift=1.5)
    alone = LogisticRegression().fit(X[:16], 1 - y[:16]).score(X, 1 - y)
    assert adapted().partial_fit(X[:16], 1 - y[:16]).score(X, 1 - y) > alone - 0.015


def test_a_class_may_be_missing_on_one_side_have_one_row_or_come_late(blobs):
    X, y = blobs(900, 0, classes=4, spread=0.4)
    names = np.array(["b", "dd", "aaa", "c"])[y]
    rows = np.r_[np.flatnonzero(y[:600] < 2), np.flatnonzero(y == 3)[0]]
    model = TransferClassifier().fit(X[rows], names[rows], sample_domain=0)
    early = 600 + np.flatnonzero(y[600:] == 0)[:5]
    assert model.partial_fit(X[early], names[early]).classes_.tolist() == ["b", "c", "dd"]
    model.partial_fit(X[600:660], names[600:660])
    assert model.classes_.tolist() == ["aaa", "b", "c", "dd"]
    assert model.score(X[660:], names[660:]) > 0.97


def test_fifty_classes():
    X, y = make_blobs(2000, 10, centers=50, random_state=0)
    model = TransferClassifier(C=10, gamma=0.1).fit(X[:1000], y[:1000], sample_domain=0)
    model.partial_fit(X[1000:1400] + 3).partial_fit(X[1000:1020] + 3, y[1000:1020])
    assert model.score(X[1400:] + 3, y[1400:]) > 0.97


def chequered(rows, seed):
    X = np.random.default_rng(seed).uniform(0, 6, size=(rows, 2))
    return X, np.floor(X).sum(axis=1) % 2


@cache
def svm_on_all_rows():
    return SVC(C=100, gamma=2).fit(*chequered(30_000, 0)).score(*chequered(3000, 1))


@pytest.mark.parametrize("domain", [0, -1])
def test_a_long_sorted_stream_is_learned_as_sharply_as_an_svm_would(domain):
    (X, y), test = chequered(30_000, 0), chequered(3000, 1)
    model = TransferClassifier()
    for rows in np.array_split(np.argsort(y, kind="stable"), 5):
        model.partial_fit(X[rows], y[rows], sample_domain=domain)
    model.partial_fit(test[0][:1000])
    assert model.score(*test) > svm_on_all_rows() - 0.01


def test_a_rare_class_is_ranked_and_keeps_its_true_share():
    rng = np.random.default_rng(0)
    y = rng.random(30_000) < 0.005
    X = rng.normal(size=(len(y), 5)) + 1.2 * y[:, None]
    model = TransferClassifier().fit(X[:8000], y[:8000], sample_domain=0).partial_fit(X[8000:9000])
    assert model.partial_fit(X[8000:8200], y[8000:8200]).status()["rare"]["enough"] is False
    probabilities = model.predict_proba(X[10_000:])[:, 1]
    ideal = average_precision_score(y[10_000:], X[10_000:].sum(axis=1))
    assert average_precision_score(y[10_000:], probabilities) > 0.85 * ideal
    assert 0.003 < probabilities.mean() < 0.008
    assert model.predict(X[10_000:]).any()
    for start in range(10_000, 14_000, 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500])
    rare = model.status()["rare"]
    assert (rare["class"], rare["positives"]) == ("True", y[8000:8200].sum() + y[10_000:14_000].sum())
    assert rare["average_precision"] > ideal / 2


def test_wide_sparse_rows_stay_sparse():
    rng, width = np.random.default_rng(0), 400_000
    y = rng.integers(2, size=700)
    words = np.column_stack([rng.integers(width, size=(700, 15)), rng.integers(20, size=(700, 5)) + 20 * y[:, None]])
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(701) * 20), (700, width))
    model = TransferClassifier(C=10, gamma=0.01).fit(X[:300], y[:300], sample_domain=0).partial_fit(X[300:])
    rows = 300 + model.ask(X[300:], 8)
    assert model.partial_fit(X[rows], y[rows]).score(X[300:], y[300:]) > 0.95
    assert sum(map(len, pack(model).files.values())) < 700 * width * 8 / 40


def test_a_restored_model_predicts_and_learns_on_exactly(adapted, blobs, tmp_path):
    X, y = blobs(1500, 2, shift=1.5)
    model = adapted().partial_fit(X[:600], y[:600], ids=np.arange(600))
    save(model, tmp_path / "store")
    twin = load(tmp_path / "store")
    assert np.array_equal(twin.predict_proba(X), model.predict_proba(X))
    for each in (model, twin):
        each.partial_fit(X[600:601], y[600:601]).partial_fit(X[:40], 1 - y[:40], ids=np.arange(40))
        each.partial_fit(X[601:1000] + 5).partial_fit(X[1000:], y[1000:])
    assert np.array_equal(twin.predict_proba(X), model.predict_proba(X))
    assert np.array_equal(twin.ask(X, 5), model.ask(X, 5))
    assert twin.status() == model.status()


def test_answering_changes_nothing(adapted, blobs):
    X, y = blobs(200, 2)
    for model in (adapted().partial_fit(X[:20], y[:20]), TransferClassifier().fit(X, y, sample_domain=0)):
        before = pack(model)
        model.predict(X), model.ask(X, 4), json.dumps(model.status(), allow_nan=False)
        for expert in model.experts_.values():
            expert.predict_proba(X)
        assert pack(model) == before


def test_the_callers_arrays_are_not_kept(blobs):
    X, y = blobs(200, 0)
    test = X.copy()
    model = TransferClassifier().fit(X, y, sample_domain=np.arange(200) % 2 - 1).partial_fit(X)
    twin = copy.deepcopy(model)
    X[:], y[:] = 0, 0
    assert np.array_equal(*(each.partial_fit(test).predict_proba(test) for each in (model, twin)))


def test_columns_far_from_zero_in_any_unit_and_wild_values_do_no_harm(blobs):
    (X, y), (X_target, y_target) = blobs(500, 0), blobs(600, 1)
    X[0, 0] = X_target[0, 0] = 1e7
    X[1, 1], X_target[3, 1], X_target[50, 1] = 1e25, -1e200, 1e15
    X, X_target = (np.column_stack([A * [1e-3, 1e4, 1] + [0, 0, 1e9], np.full(len(A), 0.1)]) for A in (X, X_target))
    model = TransferClassifier().fit(X, y, sample_domain=0).partial_fit(X_target)
    assert model.partial_fit(X_target[:16], y_target[:16]).score(X_target, y_target) > 0.96


def test_every_kind_of_table_gives_the_same_model_and_labels_keep_their_type(blobs):
    X, y = blobs(300, 0)
    columns = {"a": [None, *X[1:, 0]], "b": X[:, 1].tolist(), "kind": np.where(X[:, 2] > 0, "p", "q").tolist()}
    labels = [None if row >= 220 else int(label) * 2 - 1 for row, label in enumerate(y)]
    domains, answers = np.where(np.arange(300) < 200, 0, -1), []
    for make, column in (
        (pd.DataFrame, pd.Series(labels, dtype="Int64")),
        (pl.DataFrame, pl.Series(labels)),
        (pa.table, labels),
    ):
        model = TransferClassifier().fit(make(columns), column, sample_domain=domains)
        answers.append(model.predict_proba(make(dict(reversed(columns.items())))))
        assert model.classes_.dtype.kind == "i"
        assert model.score(make(columns), 2 * y - 1) > 0.95
        assert (model.status()["labels"], model.status()["shift"][0]["feature"] in columns) == (20, True)
    assert np.array_equal(answers[0], answers[1]) and np.array_equal(answers[0], answers[2])
    with pytest.raises(InputError, match="'b'"):
        model.predict(pa.table(columns).drop("b"))


def test_a_learner_answers_in_the_blends_place_and_is_stored(blobs, tmp_path):
    X, y = blobs(260, 0, classes=3)
    model = (
        TransferClassifier(learner=CBCMatMHKS()).fit(X[:200], y[:200], sample_domain=0).partial_fit(X[200:], y[200:])
    )
    save(model, tmp_path / "store")
    assert model.status()["experts"] == {"learner": 1.0}
    assert np.mean(load(tmp_path / "store").predict(X) == CBCMatMHKS().fit(X, y).predict(X)) > 0.98
    model = TransferClassifier(learner=LogisticRegression()).fit(X, y, sample_domain=0)
    assert np.allclose(model.predict_proba(X), LogisticRegression().fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[0, 1, np.nan]], "y": [0]}, "row 0, column 2"),
        ({"X": [[0, 1]], "y": [0]}, "2 features"),
        ({"X": [[0, 1, 2]], "y": [0, 1]}, "1 and 2"),
        ({"X": [[0, 1, 2]], "y": ["yes"]}, "text and numbers"),
        ({"X": [[0, 1, 2]], "y": [0.5]}, "continuous"),
        ({"X": [[0, 1, 2]], "sample_domain": 0}, "source rows need labels"),
        ({"X": [[0, 1, 2]], "y": [None], "sample_domain": 0}, "only a target row"),
        ({"X": [[0, 1, 2]], "y": [0], "ids": ["a"]}, "whole number"),
        ({"X": np.zeros((70, 3)), "y": np.zeros(70), "sample_domain": np.arange(70)}, "limit is 64"),
        ({"X": np.zeros((501, 3)), "y": np.arange(501)}, "limit is 500"),
    ],
)
def test_bad_input_is_refused_in_one_line_and_changes_nothing(adapted, arguments, message):
    model = adapted()
    before = pack(model)
    with pytest.raises(InputError, match=message) as caught:
        model.partial_fit(**arguments)
    assert "\n" not in str(caught.value)
    assert pack(model) == before


def test_with_unlabelled_rows_alone_it_can_ask_but_not_predict(blobs):
    X, y = blobs(500, 0, classes=4, spread=0.2)
    model = TransferClassifier().partial_fit(X[:, :2])
    with pytest.raises(NotFittedError, match="no label"):
        model.predict(X[:, :2])
    assert set(y[model.ask(X[:, :2], 4)]) == {0, 1, 2, 3}


def test_a_rare_class_that_no_line_finds_is_not_left_to_the_linear_experts():
    def bullseye(rows, seed):
        X = np.random.default_rng(seed).normal(size=(rows, 4))
        return X, (X[:, :2] ** 2).sum(axis=1) < 0.014

    model, (X, y) = TransferClassifier().fit(*bullseye(8000, 0), sample_domain=0), bullseye(20_000, 1)
    X[:, 2:] += 1
    weights = model.partial_fit(X[:2000]).status()["experts"]
    assert weights.get("linear", 0) + weights.get("tlmpm", 0) < 0.2
    assert average_precision_score(y, model.predict_proba(X)[:, 1]) > 10 * y.mean()
