"""Stores written by released versions. Never rewrite one: to add a format, run this file as a script."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import csv

from tests.jobs import command, rings
from tlstream import load
from tlstream.query.ask import ask
from tlstream.query.predictions import predictions
from tlstream.query.status import status
from tlstream.store.store import FORMAT, Store

RELEASED = Path(__file__).with_name("released")
JOB = ["run", "--source", "source.csv", "--target", "target.csv", "--labels", "labels.csv", "--store", "store"]
LABELS = {"classifier": "ring", "regressor": "radius"}


@pytest.mark.parametrize("kept", sorted(RELEASED.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_store_opens_predicts_as_it_did_and_resumes(kept, tmp_path, monkeypatch):
    shutil.unpack_archive(kept, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    store, queries, before = Store("store"), csv.read_csv("queries.csv"), csv.read_csv("answers.csv")
    now = pa.table(predictions(load(store), queries))
    assert now.column_names == before.column_names
    for name in now.column_names[1:]:
        assert now[name].to_pylist() == pytest.approx(before[name].to_pylist(), abs=1e-3)
    assert status(store)["rows"] == {"source": 150, "target": 80, "labelled": 20, "rejected": 0}
    assert len(ask(store, 5)) == 5

    ran = command(*JOB, "--source", "more_source.csv", "--labels", "more_labels.csv")
    assert ran.returncode == 0, ran.stderr
    assert status(store)["rows"] == {"source": 200, "target": 80, "labelled": 60, "rejected": 0}
    (label,) = status(store)["label"]
    predicted, truth = load(store).predict(queries), queries[label].to_numpy()
    assert np.mean(predicted == truth) > 0.8 if label == "ring" else np.corrcoef(predicted, truth)[0, 1] > 0.8


def test_the_current_format_has_a_store_of_each_kind():
    assert all((RELEASED / f"format-{FORMAT}-{kind}.tar.xz").exists() for kind in LABELS)


def write_store(label):
    table = rings(330)
    radius = pc.sqrt(pc.add(pc.power(table["x"], 2), pc.power(table["y"], 2)))
    table = table.append_column("radius", radius).append_column("id", pa.array([f"r{n}" for n in range(330)]))
    table = table.append_column("shift", pa.array(["day", "night", None] * 110))
    table = table.select(["id", "x", "y", "shift", label])
    # A labelled row and a query are copies of another labelled row.
    order = np.where(np.isin(np.arange(330), [201, 280]), 200, np.arange(330))
    table = table.take(order).set_column(0, "id", table["id"])
    files = {
        "source": table[:150],
        "more_source": table[150:200],
        "target": table[200:280].drop_columns(label),
        "labels": table[200:220].select(["id", label]),
        "more_labels": table[210:260].select(["id", label]),
        "queries": table[280:],
    }
    for name, rows in files.items():
        csv.write_csv(rows, f"{name}.csv")
    command(*JOB, "--label", label, "--id", "id", check=True)
    command("predict", "store", "queries.csv", "-o", "answers.csv", check=True)


if __name__ == "__main__":
    for kind, label in LABELS.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            write_store(label)
            shutil.make_archive(RELEASED / f"format-{FORMAT}-{kind}", "xztar", folder)
