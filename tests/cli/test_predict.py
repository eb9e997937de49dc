import shutil
from pathlib import Path

import numpy as np
import pytest
from pyarrow import csv

from tests.jobs import rings


@pytest.fixture
def ids(cli, tmp_path, monkeypatch):
    """A store whose target is a/part.csv and b/part.csv, and a call for the ids that a command prints."""
    monkeypatch.chdir(tmp_path)
    csv.write_csv(rings(100), "source.csv")
    for seed, folder in enumerate("abc"):
        Path(folder).mkdir()
        csv.write_csv(rings(3, seed).drop_columns("ring"), f"{folder}/part.csv")
    inputs = ["--source", "source.csv", "--target", "a/part.csv", "--target", "b/part.csv"]
    assert cli("run", *inputs, "--label", "ring", "--store", "store")[0] == 0

    def printed(name, *arguments):
        code, out, err = cli(name, "store", *arguments)
        assert code == 0, err
        return [line.partition(",")[0].strip('"') for line in out.splitlines()[1:]]

    return printed


def test_files_of_one_base_name_get_distinct_ids_which_are_those_of_the_job(ids):
    a, b, c = (ids("predict", f"{folder}/part.csv") for folder in "abc")
    assert a == ["part.csv:2", "part.csv:3", "part.csv:4"]
    assert len({*a, *b, *c}) == 9
    assert sorted(ids("ask")) == sorted(a + b)
    assert ids("predict", "c/part.csv", "b/part.csv", "a/part.csv") == c + b + a
    assert ids("predict", "[ab]/part.csv") == a + b


def test_a_target_file_keeps_its_ids_when_it_is_moved_and_is_predicted_when_it_has_changed(ids):
    before = ids("predict", "b/part.csv")
    shutil.move("b", "moved")
    assert ids("predict", "moved/part.csv") == before
    csv.write_csv(rings(5, seed=9), "a/part.csv")
    assert len(ids("predict", "a/part.csv")) == 5


def test_an_interval_lies_around_each_prediction_and_widens_with_its_coverage(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    csv.write_csv(rings(200).drop_columns("ring"), "rows.csv")
    assert cli("run", "--source=rows.csv", "--label=x", "--store=store")[0] == 0
    for coverage in ("0.5", "0.9"):
        assert cli("predict", "store", "rows.csv", "--interval", coverage, "-o", f"{coverage}.csv")[0] == 0
    narrow, wide = (csv.read_csv(f"{coverage}.csv") for coverage in ("0.5", "0.9"))
    ordered = [wide["lower"], narrow["lower"], narrow["prediction"], narrow["upper"], wide["upper"]]
    assert (np.diff(ordered, axis=0) > 0).all()
    assert cli("predict", "store", "rows.csv", "--interval=90")[0] == 2
