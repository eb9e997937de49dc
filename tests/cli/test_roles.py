"""The site's and the incumbent's columns, from warm-up to prediction."""

import io

import numpy as np
import pandas as pd
import pytest

from tlstream import load


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, shop = np.random.default_rng(0).normal(size=600), np.arange(600) % 3
    return pd.DataFrame(
        {"id": [f"r{n}" for n in range(600)], "x": x, "shop": shop, "y": x + 10 * shop + np.sin(99 * x)}
    )


def predicted(cli, rows, *options):
    rows.to_csv("new.csv", index=False)
    code, out, err = cli("predict", "s", "new.csv", *options)
    assert code == 0, err
    return pd.read_csv(io.StringIO(out)), err


def test_several_target_domains_are_sites_and_each_gets_its_own_answers(cli, table):
    table.to_csv("all.csv", index=False)
    command = "run --source all.csv --label y --domain shop --target-domain 1 --target-domain 2 --store s"
    assert cli(*command.split())[0] == 0 and load("s").schema_.roles.site == "shop"
    target = table[table.shop > 0].reset_index()
    said, _ = predicted(cli, target, "--interval", "0.9")
    assert np.abs(said.prediction - target.y).mean() < 1 and target.y.between(said.lower, said.upper).mean() > 0.8
    assert "no column 'shop', so its rows get the model that all sites share" in predicted(cli, table[["x"]])[1]


@pytest.mark.parametrize("classes", [None, ["no", "yes"], [0, 1]])
def test_a_job_starts_from_the_incumbent_alone_and_takes_labels_later(cli, table, classes):
    table["score"] = 1 / (1 + np.exp(-3 * table.x)) if classes else 50 * table.x
    table["y"] = np.take(classes, (table.x > 0) * 1) if classes else table.score + 100
    table.drop(columns="y").to_csv("target.csv", index=False)
    code, _, err = cli(
        "run", "--target", "target.csv", "--label", "y", "--id", "id", "--incumbent", "score", "--store", "s"
    )
    assert code == 0, err
    np.testing.assert_allclose(predicted(cli, table)[0].iloc[:, -1], table.score, atol=1e-4)
    table[["id", "y"]][:100].to_csv("labels.csv", index=False)
    assert cli("run", "--labels", "labels.csv", "--store", "s")[0] == 0
    said = predicted(cli, table)[0]
    if classes:
        assert (
            list(said)[2:] == [f"probability_{name}" for name in classes] and (said.prediction == table.y).mean() > 0.95
        )
    else:
        assert np.abs(said.prediction - table.y).mean() < 10
