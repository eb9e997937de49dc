import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import csv

from tests.jobs import rings
from tlstream.cli.main import COMMANDS

RUN = ["run", "--store", "store"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = rings(100)
    csv.write_csv(table, "good.csv")
    csv.write_csv(table.slice(0, 0), "empty.csv")
    csv.write_csv(table.drop_columns("y"), "narrow.csv")
    csv.write_csv(table.set_column(3, "ring", pa.array(["in"] * 100)), "alike.csv")
    (tmp_path / "typo.toml").write_text('source = "good.csv"\nlable = "ring"')
    (tmp_path / "broken.toml").write_text("source = good.csv")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*RUN, "--source", "absent.csv", "--label", "ring"], "absent.csv"),
        ([*RUN, "--source", "good.csv", "--label", "rign"], "Did you mean 'ring'?"),
        ([*RUN, "--source", "good.csv"], "--label"),
        ([*RUN, "--source", "empty.csv", "--label", "ring"], "empty.csv has no rows"),
        ([*RUN, "--source", "good.csv", "--target", "empty.csv", "--label", "ring"], "empty.csv has no rows"),
        ([*RUN, "--source", "alike.csv", "--label", "ring"], "one class"),
        ([*RUN, "--target", "alike.csv", "--label", "ring"], "one class"),
        ([*RUN, "--source", "good.csv", "--source", "narrow.csv", "--label", "ring"], "narrow.csv has no column 'y'"),
        ([*RUN, "--source", "good.csv", "--labels", "narrow.csv", "--label", "ring"], "no column 'id'"),
        ([*RUN, "--source", "good.csv", "--label", "ring", "--workers", "9999"], "9999 CPUs"),
        ([*RUN, "--source", "good.csv", "--label", "ring", "--C", "-1"], "'C'"),
        ([*RUN, "--source", "good.csv", "--label", "ring", "--from-version", "3"], "no store"),
        ([*RUN, "--label", "ring"], "--source"),
        ([*RUN, "--labels", "good.csv", "--label", "ring"], "--source"),
        ([*RUN, "--source", "good.csv", "narrow.csv", "--label", "ring"], "repeat the flag"),
        ([*RUN, "--source", "good.csv", "--source", "empty.csv", "--label", "ring"], "empty.csv has no rows"),
        ([*RUN, "--target", "good.csv", "--label", "x", "--id", "ring"], "so it is no id"),
        ([*RUN, "good.csv", "narrow.csv", "--label", "ring"], "--source old.csv --target new.csv"),
        ([*RUN, "typo.toml"], "Did you mean 'label'?"),
        ([*RUN, "broken.toml"], "line 1"),
        ([*RUN, "absent.toml"], "absent.toml"),
        (["run", "--source", "good.csv", "--label", "ring"], "--store"),
        (["run", "--source", "good.csv", "--label", "ring", "--store", "."], "not a store"),
        (["status", "store"], "no store at store"),
        (["predict", "store", "good.csv"], "no store at store"),
        (["ask", "store"], "no store at store"),
        (["pin", "store", "newest"], "not a version"),
    ],
)
def test_a_mistake_gets_one_line_exit_status_2_and_no_store(cli, tmp_path, arguments, cause):
    before = sorted(tmp_path.iterdir())
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert err.splitlines()[-1].startswith("error: ") and cause in err.splitlines()[-1]
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(cli, name):
    code, out, _ = cli(name, "--help")
    assert code == 0 and f"tlstream {name}" in out.partition("Example")[2]


def test_the_list_of_commands_cuts_none_of_their_summaries_short(cli):
    assert "..." not in cli("--help")[1].partition("Commands:")[2]


def test_using_the_estimators_and_stores_loads_neither_ray_nor_kafka():
    script = "import sys; from tlstream import *; print({'ray', 'kafka'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
