import os

from tests.cluster.test_submit import ROOT
from tests.jobs import command


def test_a_kill_by_rays_memory_monitor_is_reported_as_one(tmp_path):
    always_short = os.environ | {"RAY_memory_usage_threshold": "0", "RAY_memory_monitor_refresh_ms": "50"}
    done = command("run", ROOT / "jobs/files.toml", "--store", tmp_path, "--workers=1", env=always_short)
    assert (done.returncode, "running out of memory" in done.stderr.splitlines()[-1]) == (1, True), done.stderr


def test_a_ray_that_does_not_start_in_time_is_one_line_and_commits_nothing(tmp_path):
    impatient = os.environ | {"RAY_NUM_REDIS_GET_RETRIES": "0"}
    done = command("run", ROOT / "jobs/files.toml", "--store", tmp_path / "store", "--workers=1", env=impatient)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: Ray did not start")
    assert not list(tmp_path.glob("store/versions/*"))
