"""The docs' examples run as they are written. The Kafka walk-through has its own test, beside the broker."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from pyarrow import csv

from tests.jobs import command
from tlstream import load
from tlstream.cli.main import COMMANDS, build
from tlstream.query.status import status
from tlstream.store.store import Store

ROOT = Path(__file__).parents[1]
PAGES = {str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def calls(text):
    """The arguments of each tlstream command in shell text."""
    lines = re.findall(r"^\s*tlstream (\w[^&|>\n]*)", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})


def test_every_command_in_the_docs_and_the_help_uses_real_options():
    commands = typer.main.get_command(build(list(COMMANDS))).commands
    examples = [
        line for known in commands.values() for line in re.findall(r"tlstream .*", known.help.split("Example")[1])
    ]
    found = calls("\n".join([*examples, *(block for page in PAGES for block in blocks(page, "(?:sh|bash)"))]))
    assert len(found) > len(COMMANDS)
    for name, *arguments in found:
        commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere_and_no_figure_is_missing(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page]):
        assert ((ROOT / page).parent / target).exists(), target
    assert not re.findall(r"<!-- figures: (\S+) -->\n<!-- end -->", PAGES[page])


def test_the_demo_prints_what_its_store_scores_and_the_commands_after_it_work(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    demo = command("demo")
    assert demo.returncode == 0, demo.stderr
    labels, printed = re.findall(r"^ +(\d+) +([\d.]+%)", demo.stdout, re.MULTILINE)[-1]
    held_out, model = csv.read_csv("runs/wine-files/held_out.csv"), status(Store("runs/wine"))["model"]
    assert printed == f"{(load('runs/wine').predict(held_out) == held_out['good'].to_numpy()).mean():.1%}"
    assert int(labels) == model["labels"]
    for text in (demo.stdout, Path("runs/wine-files/report.html").read_text()):
        assert f"{model['score']['value']:.1%}" in text
    *queries, offer = calls(demo.stdout)
    assert [cli(*arguments)[0] for arguments in queries] == [0, 0]
    assert offer == ["serve", "runs/wine", "--learn"]

    for name in ("white", "red", "held_out"):
        shutil.copy(f"runs/wine-files/{name}.csv", ".")
    for arguments in calls(blocks("README.md", "sh")[2]):
        if "--labels" in arguments:
            todo = csv.read_csv("todo.csv")
            answers = [["yes" if alcohol > 10 else "no" for alcohol in todo["alcohol"].to_pylist()]]
            csv.write_csv(todo.set_column(1, "good", answers), "todo.csv")
        assert (command(*arguments).returncode if arguments[0] == "run" else cli(*arguments)[0]) == 0
    assert status(Store("runs/mine"))["rows"] == {"source": 4898, "target": 800, "labelled": 20, "rejected": 0}


def test_the_tutorial_runs_as_it_is_written(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/tutorial.md", "python")[0], {})
    steps = [arguments for arguments in calls("\n".join(blocks("docs/tutorial.md", "sh"))) if arguments[0] != "serve"]
    assert [cli(*arguments)[0] for arguments in steps] == [0] * 6
    model, flagged = status(Store("runs/returns"))["model"], csv.read_csv("flagged.csv")
    assert (model["labels"], model["sites"]["count"], len(flagged)) == (120, 6, 1500)
    assert flagged["prediction"].to_pylist() == [
        "yes" if p > 1 / 6 else "no" for p in flagged["probability_yes"].to_pylist()
    ]
