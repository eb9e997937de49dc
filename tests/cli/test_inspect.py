import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.arange(200)
    table = pd.DataFrame({"order no": rows, "size": rows % 7 / 2, "shop": np.where(rows % 3, "[b]a", "\x1b[2Jb")})
    table.assign(y=rows % 2, after=rows % 5, size=["oops", *table["size"][1:]]).to_csv("old.csv", index=False)
    table.assign(size=table["size"].where(rows % 4 > 0)).to_csv("new.csv", index=False)


def test_source_and_target_stand_side_by_side(cli):
    code, out, _ = cli("inspect", "old.csv", "new.csv", "--label", "y")
    assert code == 0 and out.startswith("task: classifying 'y' from 2 columns")
    assert re.search(r"^size +number +0% .* 25% ", out, re.MULTILINE)
    assert re.search(r"^after +left out .*\(no such column\)", out, re.MULTILINE)
    assert "1 would be rejected: 'size' is not a finite number" in out
    assert "[b]a" in out and "\x1b" not in out


def test_on_a_terminal_each_column_keeps_to_its_line(cli, monkeypatch):
    table = pd.read_csv("old.csv")
    table.assign(note=np.where(table["y"], "a long remark, in words", "and another like it")).to_csv("old.csv")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    _, *lines = cli("inspect", "old.csv", "old.csv", "--label", "y")[1].split("\n\n")[1].splitlines()
    assert len(lines) == 7 and max(map(len, lines)) <= 80


def test_without_a_label_the_column_that_only_the_source_fills_is_suggested(cli):
    assert "if it is the label, give --label y" in cli("inspect", "old.csv", "new.csv")[1]


def test_the_option_that_a_left_out_line_names_keeps_the_column(cli):
    options = re.findall(r"give (--type (?:'.*?'|\S+))", cli("inspect", "old.csv", "new.csv", "--label", "y")[1])
    found = json.loads(
        cli("inspect", "old.csv", "new.csv", "--label", "y", "--json", *shlex.split(" ".join(options)))[1]
    )
    assert len(options) == 2
    assert [column["read_as"] for column in found["columns"]] == [
        [kind] for kind in ("number", "number", "category", "label", "number")
    ]


def test_a_job_file_is_inspected_and_nothing_is_written(cli, tmp_path):
    (tmp_path / "job.toml").write_text('source = "old.csv"\nstore = "s"\n[types]\nafter = "category"\n')
    assert re.search(r"^after +category \(5 values\)", cli("inspect", "job.toml")[1], re.MULTILINE)
    assert not (tmp_path / "s").exists()
    assert cli("inspect")[0] == 2
