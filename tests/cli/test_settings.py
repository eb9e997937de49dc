import re
from pathlib import Path

import pytest

from benchmarks.settings import reference
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner

PAGE = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()


class Caught(Exception):
    pass


def test_the_reference_page_lists_the_settings_as_they_are():
    assert reference() in PAGE


def test_flags_override_a_job_file_whose_paths_are_relative_to_it(tmp_path, monkeypatch, cli):
    def catch(self, job, meter):
        raise Caught(job)

    path = tmp_path / "job.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.setattr(Runner, "run", catch)
    flags = ["--label", "a", "--label", "b", "--kafka-user", "me", "--no-header", "--missing", "-9", "--seed", "0"]
    with pytest.raises(Caught) as caught:
        cli("run", path, *flags, "--matrix-shape", "2", "3")
    (job,) = caught.value.args
    assert job.source == read_job(path).source == [f"{tmp_path}/last_year/*.parquet"]
    assert job.target == ["kafka://localhost:9092/readings"] and job.label == ["a", "b"]
    assert (job.kafka.group, job.kafka.user) == ("tlstream-faults", "me")
    assert (job.read.header, job.read.missing, job.matrix.shape) == (False, ("-9",), (2, 3))
    assert "seed" in job.model_fields_set
