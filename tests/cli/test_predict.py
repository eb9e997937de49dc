import shutil
from pathlib import Path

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
