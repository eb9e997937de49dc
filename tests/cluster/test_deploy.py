"""What jobs/ and deploy/ say of tlstream must be true. scripts/check-deploy checks their own formats."""

import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import typer
import yaml

from tests.jobs import command
from tests.kafka.live import read_status
from tlstream import load
from tlstream.cli.main import build
from tlstream.runtime.planning.settings import read_job

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
KUBERNETES = {
    each["kind"]: each for path in DEPLOY.glob("kubernetes/*") for each in yaml.safe_load_all(path.read_text())
}


@pytest.mark.parametrize(
    "line",
    [
        COMPOSE["job"]["command"],
        COMPOSE["server"]["command"],
        KUBERNETES["Deployment"]["spec"]["template"]["spec"]["containers"][0]["command"],
        shlex.split(KUBERNETES["RayJob"]["spec"]["entrypoint"]),
    ],
    ids=["compose job", "compose server", "kubernetes server", "kubernetes job"],
)
def test_the_command_line_accepts_each_deployed_command(line):
    program, name, *arguments = line
    assert program == "tlstream"
    parsed = typer.main.get_command(build([name])).commands[name].make_context(name, list(arguments))
    given = [*parsed.params.values(), *(parsed.params.get("files") or ())]
    assert arguments[0] in map(str, given)


def test_the_kubernetes_job_fits_its_cluster(tmp_path):
    (path := tmp_path / "job.toml").write_text(KUBERNETES["ConfigMap"]["data"]["job.toml"])
    job, groups = read_job(path), KUBERNETES["RayJob"]["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    assert job.workers == sum(group["replicas"] * int(group["rayStartParams"]["num-cpus"]) for group in groups)
    assert job.store in KUBERNETES["Deployment"]["spec"]["template"]["spec"]["containers"][0]["command"]


def test_nothing_runs_as_root_or_is_published_beyond_loopback():
    assert re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]
    ports = [port for service in COMPOSE.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_the_wifi_job_finds_positions_in_a_file_of_the_published_layout(tmp_path):
    random = np.random.default_rng(0)
    places, stations = random.uniform(0, 100, (900, 2)), random.uniform(0, 100, (12, 2))
    phones = random.choice([13, 14, 6, 1], 900)
    strength = -30 - 20 * np.log10(1 + np.linalg.norm(places[:, None] - stations, axis=2)) - 5 * (phones == 6)[:, None]
    signals = {f"WAP{number + 1:03}": column.round() for number, column in enumerate(strength.T)}
    others = ["FLOOR", "BUILDINGID", "SPACEID", "RELATIVEPOSITION", "USERID", "TIMESTAMP"]
    table = signals | {"LONGITUDE": places[:, 0], "LATITUDE": places[:, 1], "PHONEID": phones}
    pyarrow.csv.write_csv(pa.table(table | dict.fromkeys(others, places[:, 0] // 20)), tmp_path / "phones.csv")
    store = tmp_path / "store"
    done = command("run", ROOT / "jobs/wifi.toml", "--source", tmp_path / "phones.csv", "--store", store)
    assert done.returncode == 0, done.stderr
    rows = read_status(store)["rows"]
    assert (rows["source"], rows["labelled"]) == (np.isin(phones, [13, 14]).sum(), (phones == 6).sum())
    found = load(store).predict(pa.table(signals).filter(phones == 6))
    assert np.linalg.norm(found - places[phones == 6], axis=1).mean() < 5
