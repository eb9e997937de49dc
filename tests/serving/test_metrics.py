import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.serving.statuses import job_status
from tlstream.query.status import status as read_status
from tlstream.store.parts import pack
from tlstream.store.store import Store
from tlstream.store.writer import Writer

AWKWARD = 'red "wine"\n\\.csv'


def scrape(client):
    families = text_string_to_metric_families(client("/metrics").body.decode())
    return {
        (sample.name.removeprefix("tlstream_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def job(stamped, tmp_path):
    """The writer of a store that holds two versions, as a job's would."""
    writer = Writer(Store(tmp_path))
    for target in (1000, 2000):
        status = job_status()
        status["rows"]["target"], status["inputs"][0]["name"] = target, AWKWARD
        status["timeline"] = [
            {"at": 0, "rows": 10, "rejected": 9, "lag": 0},
            {"at": 400, "rows": 100, "rejected": 19, "lag": 0},
        ]
        kept = ("label", "rows", "model", "inputs", "timeline")
        writer.commit(
            {"model": pack(stamped(1))}, {key: status[key] for key in kept}, {"job": {"seed": 0}, "waiting": {}}
        )
    return writer


def test_a_dead_learner_does_not_look_like_a_quiet_topic(serve, job, tmp_path):
    client = serve(tmp_path)
    job.beat("running", heartbeat_at=time.time() + 600, lag={f"source {AWKWARD}": 77})
    quiet = scrape(client)
    assert (quiet["job_state", "running"], quiet["job_state", "dead"]) == (1, 0)
    assert (quiet["input_lag_records", AWKWARD, "source"], quiet["reject_ratio",]) == (77, 0.1)
    job.beat("running", heartbeat_at=1000.0)
    dead = scrape(client)
    assert (dead["job_state", "running"], dead["job_state", "dead"]) == (0, 1)
    assert dead["job_heartbeat_timestamp_seconds",] == 1000


def test_the_jobs_counters_do_not_fall_when_the_store_is_pinned(serve, job, tmp_path):
    job.store.pin(1)
    found = scrape(serve(tmp_path))
    assert (found["version",], found["pinned",], found["rows_total", "target"]) == (1, 1, 2000)


def test_requests_are_counted_by_route_so_that_paths_add_no_series(serve, job, tmp_path):
    client = serve(tmp_path)
    client("/predict", [{"x": 1}, {"x": 2}])
    client("/predict", b"{")
    client("/absent")
    client("/also-absent")
    found = scrape(client)
    counts = {key[1:]: value for key, value in found.items() if key[0] == "http_requests_total"}
    assert counts == {("200", "predict"): 1, ("400", "predict"): 1, ("404", "none"): 2}
    assert found["predicted_rows_total",] == 2


def test_what_is_unknown_has_no_sample(serve, tmp_path):
    found = scrape(serve(tmp_path))
    assert found["store_readable",] == 0
    assert not {("version",), ("serving_version",), ("job_heartbeat_timestamp_seconds",)} & set(found)


def test_the_made_up_status_of_these_tests_has_only_fields_that_a_real_job_has(first_plant):
    made_up, real = job_status(), read_status(Store(first_plant.store))
    assert made_up.keys() <= real.keys()
    for part in ("rows", "job", "model"):
        assert made_up[part].keys() <= real[part].keys(), part
    for part in ("inputs", "timeline", "versions"):
        assert made_up[part][0].keys() <= real[part][0].keys(), part
