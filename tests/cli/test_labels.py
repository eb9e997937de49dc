"""Rows and labels as they really arrive: reused ids, edited and copied files, bad days, and going back."""

import shutil
import time
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import csv

from tests.jobs import turned

GOOD = 0.9
"""The accuracy after a few hundred right labels. With wrong ones among them it is far less."""


def test_going_back_forgets_the_rows_that_came_after(begun):
    day = turned(400, 2, start=600)
    swapped = day.rename_columns({"x2": "x3", "x3": "x2"})
    begun.run(*begun.rows("day.csv", swapped), *begun.labels("labels.csv", day[:200]))
    begun.run(*begun.rows("day.csv", day), "--labels", "labels.csv", "--from-version", 1)
    assert begun.accuracy() > GOOD
    assert (begun.status["rows"]["target"], begun.status["labels"]["reused_ids"]) == (1000, 0)


def test_going_back_twice_loses_no_label(begun):
    begun.run(*begun.labels("a.csv", begun.target[:30]))
    second = begun.status["version"]
    for version in (1, second):
        begun.run(*begun.labels("b.csv", begun.target[30:60]), "--from-version", version)
    assert begun.status["rows"]["labelled"] == 60


@pytest.mark.parametrize("victim", ["manifest", "ledger", "model"])
def test_a_damaged_version_is_named_and_the_job_can_go_back_past_it(begun, victim):
    begun.run(*begun.labels("a.csv", begun.target[:30]))
    part = begun.store.manifest(2)["parts"].get(victim)
    path = Path("s", part["files"][part["root"]] if part else "versions/0000000002.json")
    path.write_bytes(path.read_bytes()[:100])
    assert "damaged" in begun.run("--labels", "a.csv", code=2)
    begun.run("--labels", "a.csv", "--from-version", 1)
    begun.run(*begun.labels("b.csv", begun.target[30:40]))
    assert begun.status["rows"]["labelled"] == 40


def test_damaged_waiting_rows_are_not_learned_and_the_job_can_go_on_without_them(begun):
    with open(Path("s", begun.store.manifest(1)["waiting"]["rows"][0]["file"]), "r+b") as segment:
        segment.seek(-5000, 2)
        segment.write(bytes(1024))
    labels = begun.labels("labels.csv", begun.target[:30])
    assert "damaged" in begun.run(*labels, code=2)
    assert "600 waiting rows" in begun.run(*labels, "--from-version", 1)
    assert (begun.status["rows"]["labelled"], begun.status["labels"]["lost_rows"]) == (0, 600)


@pytest.mark.parametrize("way", ["apart", "daily", "all at once", "under one name"])
def test_a_reused_id_does_not_put_a_label_on_another_row(begun, way):
    inputs = []
    for day in (2, 3):
        rows = begun.rows(f"day{day}.csv", today := turned(300, day))
        labels = begun.labels("labels.csv" if way == "under one name" else f"labels{day}.csv", today[:100])
        inputs += [rows, labels] if way == "apart" else [rows + labels]
        while inputs and way != "all at once":
            begun.run(*inputs.pop(0))
    if inputs:
        begun.run(*inputs[0], *inputs[1])
    counts = begun.status["labels"]
    assert (counts["reused_ids"], counts["matched"], counts["ambiguous"]) == (600, 200, 0)
    assert begun.accuracy() > GOOD


def test_labels_that_could_be_for_either_of_two_days_are_counted(begun):
    days = [*begun.rows("monday.csv", turned(50, 2)), *begun.rows("tuesday.csv", turned(50, 3))]
    begun.run(*days, *begun.labels("labels.csv", turned(50, 3)[:10]))
    assert begun.status["labels"]["ambiguous"] == 10


def test_with_replace_a_mended_row_keeps_its_label_and_the_setting_holds(begun):
    right = turned(200, 2, start=600)
    begun.run(*begun.rows("bad.csv", turned(200, 3, start=600)), *begun.labels("labels.csv", right))
    begun.run(*begun.rows("some.csv", right[:100]), "--repeated-ids", "replace")
    begun.run(*begun.rows("rest.csv", right[100:]))
    about = begun.status
    assert (about["rows"]["target"], about["rows"]["labelled"], about["labels"]["mended_rows"]) == (800, 200, 200)
    assert begun.accuracy() > GOOD


@pytest.mark.parametrize("name", ["round.csv", "round (copy).csv", "moved/round.csv"])
def test_editing_copying_or_moving_an_old_file_leaves_later_corrections_standing(begun, name):
    begun.run(*begun.labels("round.csv", begun.target[:150], flipped=True))
    begun.run(*begun.labels("fixes.csv", begun.target[:150]))
    Path("moved").mkdir()
    (shutil.copy if "copy" in name else shutil.move)("round.csv", name)
    if "copy" not in name:
        Path(name).write_text(Path(name).read_text().replace('"no"', '"yes"', 1))
    begun.run("--labels", name)
    assert begun.accuracy() > GOOD


def test_a_copy_of_an_input_file_is_not_learned_again_even_after_the_first_has_grown(begun):
    Path("in").mkdir()
    begun.rows("in/a.csv", (rows := turned(60, 2, start=600))[:50])
    shutil.copy("in/a.csv", "in/b.csv")
    begun.run("--target", "in")
    begun.rows("in/a.csv", rows)
    begun.run("--target", "in")
    about = begun.status
    assert about["copies"] == [{"name": "in/b.csv", "of": "in/a.csv"}]
    assert (about["rows"]["target"], about["labels"]["repeated_rows"]) == (660, 0)


@pytest.mark.parametrize("rows", [3, 2000])
def test_a_daily_file_that_is_wholly_rejected_is_an_error_and_can_be_mended_in_place(begun, rows):
    Path("in").mkdir()
    begun.run(*begun.rows("in/1.csv", turned(100, 2, start=600))[:1], "in")
    day = turned(rows, 3, start=700)
    begun.rows("in/2.csv", day.set_column(1, "x0", pa.array(["broken"] * rows)))
    assert f"{rows:,} of {rows:,} records" in begun.run("--target", "in", code=2)
    begun.run("--target", "in", "--max-rejected", 1)
    begun.rows("in/2.csv", day)
    begun.run("--target", "in")
    assert begun.status["rows"]["target"] == 700 + rows


def test_labels_given_with_more_rows_than_can_wait_all_find_theirs(begun):
    rows = turned(5000, 2, start=600)
    begun.run(*begun.rows("many.csv", rows), *begun.labels("labels.csv", rows[::250]), "--waiting-mb", 0.1)
    assert begun.status["labels"]["waiting_rows"] < 2500 and begun.status["rows"]["labelled"] == 20


def test_ask_does_not_overwrite_unread_corrections(begun, cli):
    ask = ["ask", "s", "-n", 20, "-o", "todo.csv"]

    def fill(label):
        csv.write_csv(csv.read_csv("todo.csv").set_column(1, "y", pa.array([label] * 20)), "todo.csv")

    cli(*ask)
    fill("no")
    begun.run("--labels", "todo.csv")
    fill("yes")
    assert cli(*ask)[0] == 2 and csv.read_csv("todo.csv")["y"].to_pylist() == ["yes"] * 20
    begun.run("--labels", "todo.csv")
    assert cli(*ask)[0] == 0


def test_a_row_with_no_label_in_time_takes_the_class_once_and_can_still_be_corrected(begun, monkeypatch):
    positives = begun.target.filter(begun.target["y"].to_numpy() == "yes")
    begun.run(*begun.labels("reports.csv", positives[5:]), "--unlabelled-as", "no", "--after", "30d")
    assert begun.status["labels"]["assumed"] == 0
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 31 * 86_400)
    begun.run(*begun.rows("today.csv", turned(50, 2, start=600)))
    assert (begun.status["rows"]["labelled"], begun.status["labels"]["assumed"]) == (600, 605 - len(positives))
    begun.run(*begun.labels("late.csv", positives[:5]))
    assert (begun.status["rows"]["labelled"], begun.status["labels"]["assumed"]) == (600, 600 - len(positives))
    assert begun.accuracy() > GOOD


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--unlabelled-as no", "give both"),
        ("--unlabelled-as no --after soon", "such as 90s"),
        ("--unlabelled-as noo --after 1d", "Did you mean 'no'?"),
        ("--cost yess=10", "Did you mean 'yes'?"),
        ("--cost yes=0", "greater than 0"),
    ],
)
def test_a_mistaken_setting_is_refused_and_not_kept(begun, flags, cause):
    assert cause in begun.run(*flags.split(), code=2)
    assert begun.store.versions() == [1]


def test_run_alone_goes_on_with_the_inputs_last_used_from_any_folder(begun, cli, tmp_path, monkeypatch):
    Path("in").mkdir()
    begun.rows("in/1.csv", turned(10, 2, start=600))
    begun.run("--target", "in")
    begun.run(*begun.labels("gone.csv", begun.target[:5]))
    begun.rows("in/2.csv", turned(20, 3, start=610))
    Path("gone.csv").unlink()
    monkeypatch.chdir("in")
    code, _, said = cli("run", "--store", tmp_path / "s")
    assert code == 0 and "gone.csv" in said
    assert begun.status["rows"] == {"source": 500, "target": 630, "labelled": 5, "rejected": 0}
