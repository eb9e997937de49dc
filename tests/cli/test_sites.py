"""Sites, an incumbent and costs, from the command line."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tests.jobs import Begun, turned
from tlstream import load
from tlstream.transfer.sites import names


def shops(rows, seed, start=0):
    """Each shop adds its own amount to the sales."""
    rng = np.random.default_rng(seed)
    shop, x = rng.integers(3, size=rows), rng.normal(size=rows).round(3)
    columns = {"id": np.arange(start, start + rows), "shop": np.array(["North", "007", "Süd"])[shop], "x": x}
    columns |= {"opened": ["3 Jan 2024", "15 Feb 2023"] * (rows // 2), "note": [f"secret {n}" for n in range(rows)]}
    return pa.table(columns | {"y": 3 * x + 10 * shop + rng.normal(0, 0.3, rows)})


@pytest.fixture
def job(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Begun(cli)


def test_a_job_with_sites_tells_them_apart_names_them_and_asks_for_one(job, cli, tmp_path, monkeypatch):
    rows = shops(300, 0)
    csv.write_csv(rows.select(["id", "y"])[:90], "labels.csv")
    settings = ["--id", "id", "--label", "y", "--site", "shop", "--ignore", "note"]
    job.run(*job.rows("rows.csv", rows), "--labels", "labels.csv", *settings)
    unseen = shops(200, 1)
    assert np.abs(load("s").predict(unseen) - unseen["y"].to_numpy()).mean() < 1
    sites = json.loads(cli("status", "s", "--json")[1])["sites"]
    assert {site["site"] for site in sites} == {"North", "007", "Süd"} and sum(site["labels"] for site in sites) == 90

    as_text = csv.ConvertOptions(column_types={"shop": pa.string()})
    asked = csv.read_csv(io.BytesIO(cli("ask", "s", "-n", 8, "--site", "007")[1].encode()), convert_options=as_text)
    assert asked["shop"].to_pylist() == ["007"] * 8
    assert asked["opened"].to_pylist() == rows.take(asked["id"])["opened"].to_pylist()
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "s").rglob("*.*"))
    code, _, said = cli("ask", "s", "--site", "West")
    assert code == 2 and "'West'" in said

    monkeypatch.setattr(names, "MOST_SITES", 4)
    more = shops(20, 2, start=300).set_column(1, "shop", pa.array(["East", "West"] * 10))
    assert "the limit is 4" in job.run(*job.rows("more.csv", more), code=2)
    assert job.status["rows"]["target"] == 300


def test_with_an_incumbent_and_no_source_the_job_answers_as_it_does_until_labels_adapt_it(job):
    def scored(rows):
        return rows.append_column("score", pa.array(1 / (1 + np.exp(-rows["x0"].to_numpy() - rows["x1"].to_numpy()))))

    rows, unseen = scored(turned(400, 1)), scored(turned(500, 2))
    job.run(*job.rows("rows.csv", rows), "--id", "id", "--label", "y", "--incumbent", "score")
    assert load("s").predict_proba(unseen)[:, 1] == pytest.approx(unseen["score"].to_numpy(), abs=1e-3)
    job.run(*job.labels("labels.csv", rows[:150]))
    assert np.mean(load("s").predict(unseen) == unseen["y"].to_numpy()) > 0.9


def test_costs_change_the_decisions_but_not_the_probabilities_and_hold_until_changed(begun):
    unseen, models = turned(500, 2), [load("s")]
    for flags in (["--cost", "YES=10"], [], ["--cost", "yes=1"]):
        begun.run(*flags)
        models.append(load("s"))
    chances = models[0].predict_proba(unseen)
    for model, cost in zip(models, (1, 10, 10, 1), strict=True):
        assert np.array_equal(model.predict_proba(unseen), chances)
        assert np.array_equal(model.predict(unseen) == "yes", cost * chances[:, 1] > chances[:, 0])
