import copy

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tlstream import TransferClassifier


def frauds(rows, seed, level=3.6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    return X, rng.random(rows) < 1 / (1 + np.exp(level - X[:, 0] - 0.7 * X[:, 1]))


@pytest.fixture(scope="module")
def adapted():
    model = TransferClassifier().fit(*frauds(6000, 0), sample_domain=0).partial_fit(frauds(4000, 1)[0])
    return lambda: copy.deepcopy(model)


@pytest.mark.parametrize(("positives", "negatives"), [(4, 0), (16, 0), (100, 0), (0, 200), (60, 4), (80, 80)])
def test_labels_that_were_chosen_by_class_move_neither_the_shares_nor_the_ranking(adapted, positives, negatives):
    (X, y), (X_test, y_test), model = frauds(4000, 1), frauds(6000, 2), adapted()
    before, rows = (
        model.predict_proba(X_test)[:, 1],
        np.r_[np.flatnonzero(y)[:positives], np.flatnonzero(~y)[:negatives]],
    )
    after = model.partial_fit(X[rows], y[rows]).predict_proba(X_test)[:, 1]
    assert 0.5 < after.mean() / before.mean() < 2
    assert roc_auc_score(y_test, after) > roc_auc_score(y_test, before) - 0.02
    assert (model.status()["sampling"]["fair"], model.status()["score"]["value"]) == (False, None)


def test_positives_that_trickle_in_one_by_one_do_not_flag_everyone(adapted):
    (X, y), model = frauds(4000, 1), adapted()
    for row in np.flatnonzero(y)[:40]:
        assert model.partial_fit(X[[row]], y[[row]]).predict_proba(X[:500])[:, 1].mean() < 2 * y.mean()


def test_a_real_change_of_shares_is_followed(adapted):
    X, y = frauds(4000, 1, level=0.8)
    model = adapted().partial_fit(X[:150], y[:150])
    assert model.status()["sampling"]["fair"]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y[:150].mean(), abs=0.05)


def test_once_the_negatives_arrive_the_labels_are_fair_again(adapted):
    (X, y), model = frauds(4000, 1), adapted()
    for rows in (np.flatnonzero(y[:1000]), np.flatnonzero(~y[:1000])):
        model.partial_fit(X[rows], y[rows])
    assert model.status()["score"]["value"] == pytest.approx(model.score(*frauds(6000, 2)), abs=0.02)


def test_skadas_mask_is_no_class_unless_the_source_has_it():
    X, domain = np.random.default_rng(0).normal(size=(400, 3)), np.repeat([1, -2], [300, 100])
    masked = TransferClassifier().fit(X, np.where(domain < 0, -1, X[:, 0] > 0), sample_domain=domain)
    assert (masked.classes_.tolist(), masked.status()["labels"], masked.status()["target_rows"]) == ([0, 1], 0, 100)
    assert TransferClassifier().fit(X, np.sign(X[:, 0]), sample_domain=domain).status()["labels"] == 100


def test_a_class_that_looks_like_a_typo_is_named(blobs):
    X, y = blobs(230, 0)
    names = np.array(["stays", "leaves"])[y]
    names[-1] = "laeves"
    model = TransferClassifier().fit(X, names, sample_domain=np.repeat([0, -1], [200, 30]))
    assert model.status()["typos"] == [["laeves", "leaves"]]
