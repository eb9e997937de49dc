import copy
import json

import numpy as np
import pandas as pd
import pytest

from tlstream import InputError, TransferClassifier, TransferRegressor, load, save
from tlstream.store.parts import pack
from tlstream.transfer.sites import names

SHOPS = 30
LEVELS = np.random.default_rng(0).normal(0, 3, SHOPS)


def sales(rows, seed):
    rng = np.random.default_rng(seed)
    X, shop = rng.normal(size=(rows, 3)), np.arange(rows) % SHOPS
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(shop=[f"shop {number}" for number in shop])
    return table, 10 + 2 * X[:, 0] + X[:, 1] + LEVELS[shop] + rng.normal(0, 0.3, rows)


@pytest.fixture(scope="module")
def adapted():
    X, y = sales(1500, 0)
    model = TransferRegressor(site="shop").fit(X.assign(shop="old"), y - np.tile(LEVELS, 50) - 10, sample_domain=0)
    X, y = sales(1200, 1)
    model.partial_fit(X).partial_fit(X[:240], y[:240])
    return lambda: copy.deepcopy(model)


def test_each_site_gets_its_own_level_and_a_new_or_missing_one_the_shared_model(adapted):
    (X, y), model = sales(900, 2), adapted()
    assert np.abs(model.predict(X) - y).mean() < 0.45
    new, none, absent = (
        model.predict(rows) for rows in (X.assign(shop="new"), X.assign(shop=None), X.drop(columns="shop"))
    )
    assert np.allclose(new, none) and np.allclose(none, absent)
    assert np.abs(new - (y - np.tile(LEVELS - LEVELS.mean(), 30))).mean() < 1
    known, unknown = (np.diff(model.predict_interval(rows)).mean() for rows in (X, X.assign(shop="new")))
    assert unknown > 3 * known


def test_one_label_moves_a_site_that_appears_late_and_hardly_any_other(adapted):
    (X, _), model = sales(60, 2), adapted()
    late, before = X.assign(shop="late"), model.predict(X)
    shared = model.predict(late)
    model.partial_fit(late[:1], shared[:1] + 5)
    assert np.mean(model.predict(late) - shared) > 4
    assert np.abs(model.predict(X) - before).max() < 0.2


def test_several_target_domains_are_sites_without_being_asked():
    X = np.random.default_rng(0).normal(size=(460, 3))
    model = TransferRegressor().fit(X[:400], X[:400, 0], sample_domain=0)
    model.partial_fit(X[400:430], X[400:430, 0] + 22, sample_domain=-1)
    model.partial_fit(X[430:], X[430:, 0] + 840, sample_domain=-2)
    for domain, mean in ((-1, 22), (-2, 840)):
        assert np.abs(model.predict(X[:400], sample_domain=domain) - X[:400, 0] - mean).mean() < 2
    assert 22 < model.predict(X).mean() < 840
    assert {(site["site"], site["labels"]) for site in model.site_status()} == {("-1", 30), ("-2", 30)}


def classes(rows, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(rows, 3)), np.arange(rows) % SHOPS])
    return X, X[:, 0] + X[:, 1] + rng.normal(0, 0.5, rows) > 0


@pytest.mark.parametrize("flood", [0, 3000])
def test_one_sites_wrong_labels_harm_no_other_and_are_named(flood):
    (X, y), (X_test, y_test) = classes(1200 + flood, 1), classes(3000, 2)
    X[1200:, 3] = 0
    start, others = TransferClassifier(site=3).fit(*classes(1000, 0), sample_domain=0).partial_fit(X), X_test[:, 3] > 0
    right, wrong = (copy.deepcopy(start).partial_fit(X, labels) for labels in (y, y ^ (X[:, 3] == 0)))
    errors = [np.mean((model.predict_proba(X_test[others])[:, 1] - y_test[others]) ** 2) for model in (right, wrong)]
    assert errors[1] - errors[0] < 0.005 * y_test.var()
    assert [(site["site"], site["suspect"]) for site in wrong.status()["sites"]["attention"]][:1] == [("0", True)]
    assert not any(site["suspect"] for site in right.site_status())


def test_a_site_with_true_labels_and_a_slope_of_its_own_is_no_suspect():
    X, y = sales(1500, 0)
    model = TransferRegressor(site="shop").fit(X.assign(shop="old"), y - np.tile(LEVELS, 50), sample_domain=0)
    X, y = sales(3000, 1)
    model.partial_fit(X).partial_fit(X, y + 0.65 * X["a"] * (X["shop"] == "shop 3"))
    assert not any(site["suspect"] for site in model.site_status())


def test_a_sites_own_offset_and_gain_are_undone_without_labels(blobs):
    parts = [blobs(400, site, shift=4.0 * site) for site in range(1, 4)]
    X = np.vstack([np.column_stack([rows * site, np.full(400, site)]) for site, (rows, _) in enumerate(parts, 1)])
    source, y = blobs(600, 0)
    model = TransferClassifier(site=-1).fit(np.column_stack([source, np.zeros(600)]), y, sample_domain=0).partial_fit(X)
    assert model.score(X, np.concatenate([labels for _, labels in parts])) > 0.94


def test_ask_favours_sites_without_labels_and_can_be_held_to_one(adapted):
    (X, _), model = sales(600, 2), adapted()
    X.loc[:29, "shop"] = np.repeat(["new 1", "new 2", "new 3"], 10)
    assert sorted(X["shop"][model.ask(X, 3)]) == ["new 1", "new 2", "new 3"]
    assert set(X["shop"][model.ask(X, 5, site="shop 7")]) == {"shop 7"}


def test_a_model_with_sites_is_stored_whole_and_can_be_corrected(adapted, tmp_path):
    (X, y), ids = sales(60, 3), np.arange(60)
    right, mended = adapted().partial_fit(X, y, ids=ids), adapted().partial_fit(X, y[::-1], ids=ids)
    save(mended, tmp_path / "store")
    mended = load(tmp_path / "store").partial_fit(X, y, ids=ids)
    assert np.abs(mended.predict(X) - right.predict(X)).mean() < 0.1
    assert json.loads(json.dumps(mended.site_status(), allow_nan=False))[0]["labels"] == 10


def test_an_id_is_no_site_and_too_many_are_refused_before_any_change(adapted, monkeypatch):
    X, y = sales(300, 0)
    with pytest.raises(InputError, match="different values"):
        TransferRegressor(site="shop").fit(X.assign(shop=[f"r{row}" for row in range(300)]), y)
    monkeypatch.setattr(names, "MOST_SITES", 40)
    before = pack(model := adapted())
    with pytest.raises(InputError, match="limit is 40"):
        model.partial_fit(X.assign(shop=X["shop"] + " b"), y)
    assert pack(model) == before
