import os

from tests.cluster.test_submit import ROOT
from tests.jobs import command


def test_a_kill_by_rays_memory_monitor_is_reported_as_one(tmp_path):
    always_short = os.environ | {"RAY_memory_usage_threshold": "0", "RAY_memory_monitor_refresh_ms": "50"}
    done = command("run", ROOT / "jobs/files.toml", "--store", tmp_path, "--workers=1", env=always_short)
    assert (done.returncode, "running out of memory" in done.stderr.splitlines()[-1]) == (1, True), done.stderr
