"""The README's loop: ask, fill the file in, and run again."""

from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import csv

from tests.jobs import rings
from tlstream import load
from tlstream.query.status import status
from tlstream.store.store import Store

ASK = ["ask", "store", "-n", 10, "-o", "todo.csv"]
RUN = ["run", "--labels", "todo.csv", "--store", "store"]


@pytest.fixture(autouse=True)
def asked(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    csv.write_csv(rings(100), "source.csv")
    csv.write_csv(rings(100, seed=1).drop_columns("ring"), "target.csv")
    assert cli("run", "--source", "source.csv", "--target", "target.csv", "--label", "ring", "--store", "store")[0] == 0
    assert cli(*ASK)[0] == 0


def fill(count):
    todo = csv.read_csv("todo.csv")
    answers = ["in" if row["x"] ** 2 + row["y"] ** 2 < 1.4 else "out" for row in todo.to_pylist()]
    csv.write_csv(todo.set_column(1, "ring", pa.array(answers[:count] + [None] * (10 - count))), "todo.csv")


def labelled():
    about = status(Store("store"))
    assert about["rows"]["labelled"] == about["labels"]["received"]
    return about["rows"]["labelled"]


def test_one_file_can_be_filled_in_by_stages_and_used_for_every_round(cli):
    code, _, err = cli(*RUN)
    assert code == 0 and "no late label" in err
    for count in (4, 10):
        fill(count)
        assert cli(*RUN)[0] == 0 and labelled() == count
    assert cli(*ASK)[0] == 0
    fill(10)
    assert cli(*RUN)[0] == 0 and labelled() == 20


def test_editing_a_file_of_labels_does_not_undo_the_corrections_listed_after_it(cli):
    def write(name, ids, labels):
        csv.write_csv(pa.table({"id": ids, "ring": labels}), name)

    target = rings(100, seed=1)
    ids, right = [f"target.csv:{line}" for line in range(2, 102)], target["ring"].to_pylist()
    wrong = ["in" if label == "out" else "out" for label in right]
    write("fixes.csv", ids, right)
    for start in (0, 1):
        write("todo.csv", ids[start:], wrong[start:])
        assert cli(*RUN, "--labels", "fixes.csv")[0] == 0
    assert (load("store").predict(target) == right).mean() > 0.8


def test_ask_does_not_overwrite_labels_that_have_not_been_read(cli):
    assert cli(*ASK)[0] == 0
    fill(3)
    before = Path("todo.csv").read_bytes()
    code, _, err = cli(*ASK)
    assert code == 2 and "has not read (3)" in err and Path("todo.csv").read_bytes() == before


def test_a_new_job_says_so_if_it_does_not_join_on_a_column_called_id(cli):
    csv.write_csv(rings(20).append_column("id", pa.array(range(20))), "numbered.csv")

    def says(store, *more):
        code, _, err = cli("run", "--source", "source.csv", "--label", "ring", "--store", store, *more)
        assert code == 0
        return "not by the column 'id'" in err

    assert says("a", "--target", "numbered.csv")
    assert not says("b", "--target", "numbered.csv", "--id", "id")
    assert not says("c", "--target", "target.csv")


def test_predict_does_not_overwrite_its_input(cli):
    before = Path("target.csv").read_bytes()
    code, _, err = cli("predict", "store", "target.csv", "-o", "./target.csv")
    assert code == 2 and "is an input" in err and Path("target.csv").read_bytes() == before
