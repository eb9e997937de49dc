"""Sites, costs, an incumbent and intervals, from a job's files to every route."""

import csv as text_csv
import json
import re

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tests.serving.test_metrics import scrape
from tlstream import load
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner

SHOPS = [f"shop {n}" for n in range(12)]


def learn(folder, tables, **settings):
    for role, table in tables.items():
        csv.write_csv(pa.table(table), folder / f"{role}.csv")
    inputs = {role: str(folder / f"{role}.csv") for role in tables}
    with Runner() as runner:
        runner.run(read_job(None, inputs | settings | {"store": str(folder / "store"), "label": "y"}))
    return folder / "store"


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Each shop's sales are 2 above the last one's, and the last shop has no label."""
    rng = np.random.default_rng(0)
    x, number = rng.normal(size=(1320, 2)), np.arange(1320) % 12
    y = 5 * x[:, 0] + rng.normal(0, 0.5, 1320)
    source = {"a": x[:600, 0], "b": x[:600, 1], "y": y[:600]}
    labels = pa.array((y + 2 * number)[600:], mask=(number[600:] == 11) | (np.arange(720) >= 360))
    target = {"a": x[600:, 0], "b": x[600:, 1], "shop": np.array(SHOPS)[number[600:]], "y": labels}
    return learn(tmp_path_factory.mktemp("shops"), {"source": source, "target": target}, site="shop")


def test_both_interfaces_take_the_site_from_the_row_and_give_intervals(serve, shops):
    client, records = serve(shops), [{"a": 0.0, "b": 0.0, "shop": shop} for shop in ("shop 1", "shop 9", "new")]
    answers = client("/predict?interval=0.9", records).json["predictions"]
    assert [row["prediction"] for row in answers[:2]] == pytest.approx([2, 18], abs=1.5)
    ends = [[row["lower"], row["upper"]] for row in answers]
    np.testing.assert_allclose(ends, load(shops).predict_interval(records, 0.9), rtol=1e-6)

    inputs = [
        {"name": name, "datatype": kind, "shape": [3], "data": [record[name] for record in records]}
        for name, kind in (("a", "FP64"), ("b", "FP64"), ("shop", "BYTES"))
    ]
    outputs = client("/v2/models/model/infer", {"inputs": inputs, "parameters": {"interval": 0.9}}).json["outputs"]
    assert [each["data"] for each in outputs[-2:]] == np.transpose(ends).tolist()

    (shared,) = client("/predict", {"a": 0.0, "b": 0.0}).json["predictions"]
    matrix = {"name": "rows", "datatype": "FP64", "shape": [1, 2], "data": [0.0, 0.0]}
    assert client("/v2/models/model/infer", {"inputs": [matrix]}).json["outputs"][-1]["data"] == [shared["prediction"]]
    for wrong in ("0", "1", "90", "nan", "wide"):
        assert "'interval' must be a coverage" in client(f"/predict?interval={wrong}", records).json["error"]


def test_every_site_is_in_the_status_and_none_in_the_metrics(serve, cli, shops):
    client = serve(shops)
    listed = client("/status").json["sites"]
    assert {site["site"]: (site["rows"], site["labels"]) for site in listed} == {
        shop: (60, 0 if shop == "shop 11" else 30) for shop in SHOPS
    }
    assert json.loads(cli("status", shops, "--json")[1])["sites"] == listed
    printed = list(text_csv.DictReader(cli("status", shops, "--sites")[1].splitlines()))
    assert [row["site"] for row in printed] == [site["site"] for site in listed]
    assert "sites" not in client("/status?sites=false").json
    assert "shop 11: it has no label" in cli("status", shops)[1] and b"shop 11" in client("/").body
    assert scrape(client)["sites", "all"] == 12 and b"shop " not in client("/metrics").body
    assert {row["shop"] for row in client("/ask?n=5&site=shop+3").json["rows"]} == {"shop 3"}


def test_costs_an_incumbent_and_a_rare_class_reach_the_answers_the_report_and_the_metrics(serve, cli, tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1600))
    y = np.where(rng.random(1600) < 1 / (1 + np.exp(5.5 - 2 * a - 1.5 * b)), "fraud", "fine")
    target = {"a": a, "b": b, "old": 1 / (1 + np.exp(4.5 - 2 * a)), "y": pa.array(y, mask=np.arange(1600) >= 1500)}
    client = serve(store := learn(tmp_path, {"target": target}, incumbent="old", costs={"fraud": 10}))

    records = pa.table(target).drop_columns("y").to_pylist()
    answers = client("/predict", records).json["predictions"]
    assert all((row["prediction"] == "fraud") == (row["probability_fraud"] > 1 / 11) for row in answers)
    assert client("/predict?interval=0.9", records[:1]).code == 400

    model, metrics, page = client("/status").json["model"], scrape(client), client("/").body.decode()
    assert metrics["rare_recall", "fraud"] == model["rare"]["recall"] > 0.5
    assert metrics["rare_precision", "fraud"] == model["rare"]["precision"]
    assert metrics["cost_per_row",] == model["score"]["cost_per_row"]
    for text in (page, cli("status", store)[1]):
        assert re.search(r"mistakes cost [\d.]+ per row", text) and "better than the incumbent" in text
    assert "Precision and recall against the threshold" in page
    (row, *_) = client("/label/rows", {"holder": "me"}).json["rows"]
    assert [name for name, _ in row["values"]] == ["a", "b"]
