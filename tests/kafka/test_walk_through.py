"""The commands of docs/kafka.md, as they stand but for the broker's port."""

import csv
import os
import re
import sys
from pathlib import Path

from tests.kafka.live import Process, read_status

ROOT = Path(__file__).parents[2]


def test_the_walk_through_runs_as_written(own_broker, tmp_path):
    def here(text):
        return text.replace("127.0.0.1:9092", own_broker.address)

    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/kafka.toml").write_text(here((ROOT / "jobs/kafka.toml").read_text()))
    (tmp_path / "tlstream").symlink_to(ROOT / "tlstream")
    script = here("".join(re.findall(r"```bash\n(.*?)```", (ROOT / "docs/kafka.md").read_text(), re.DOTALL)))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with Process(["bash", "-ec", script], tmp_path / "log", cwd=tmp_path, env=environment) as shell:
        assert shell.wait() == 0, shell.log
    about = read_status(tmp_path / "runs/kafka")
    assert about["rows"] == {"source": 4898, "target": 1599, "labelled": 80, "rejected": 0}
    assert about["job"]["state"] == "stopped"
    with open(tmp_path / "runs/predictions.csv") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [str(number) for number in range(1, 1600)]
