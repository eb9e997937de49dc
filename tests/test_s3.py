"""Stores and inputs on a real S3 server, with a proxy between that fails as S3 does."""

import errno
import gzip
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from tests.broker import eventually
from tests.jobs import rings
from tlstream import InputError, MarkovSVC, s3, save
from tlstream.io.files.location import Location, locate
from tlstream.runtime.committing import heartbeat
from tlstream.serving import follower
from tlstream.store import backends
from tlstream.store.backends import open_backend
from tlstream.store.store import Store
from tlstream.store.writer import Writer

SPEED_UP = 50


@pytest.fixture(scope="module")
def model():
    return MarkovSVC().fit([[0.0], [1.0]], ["low", "high"])


def test_of_many_writers_that_create_one_object_exactly_one_wins(bucket, s3_server):
    def create(number):
        try:
            open_backend(f"s3://{bucket}/store").write("versions/1.json", b"%d" % number, replace=False)
        except FileExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as threads:
        [winner] = filter(None, threads.map(create, range(16)))
    assert s3_server.files().open_input_stream(f"{bucket}/store/versions/1.json").read() == winner


def test_a_missing_object_is_told_from_a_refused_key(bucket, monkeypatch):
    with pytest.raises(FileNotFoundError):
        open_backend(f"s3://{bucket}/store").read("pin.json")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(OSError, match="s3://") as caught:
        open_backend(f"s3://{bucket}/store").read("pin.json")
    assert not isinstance(caught.value, FileNotFoundError)
    assert "wrong-secret" not in str(caught.value)


@pytest.mark.parametrize("folder", ["writers/", "data/", "versions/"])
@pytest.mark.parametrize("faults", [[503, 500, 503], ["reset"], ["lost"], ["lost-500"]], ids=str)
def test_a_write_that_fails_or_only_seems_to_is_made_exactly_once(bucket, s3_proxy, model, folder, faults):
    left, store = s3_proxy.spoil("PUT", folder, *faults), Store(f"s3://{bucket}/store")
    assert save(model, store) == 1
    assert (left, store.versions(), store.epoch()) == ([], [1], 1)


def test_a_doubtful_write_does_not_take_anothers_object_for_its_own(bucket, s3_proxy):
    files = open_backend(f"s3://{bucket}")
    files.write("claim", b"theirs")
    s3_proxy.spoil("PUT", "claim", "lost-500")
    with pytest.raises(FileExistsError):
        files.write("claim", b"ours", replace=False)
    assert (files.names(), files.read("claim")) == (["claim"], b"theirs")


def test_a_job_waits_for_as_long_as_it_takes_unless_it_is_stopped(bucket, s3_proxy, monkeypatch):
    monkeypatch.setattr(heartbeat, "LAST_WORDS_SECONDS", 0)
    monkeypatch.setattr(s3, "LONGEST_PAUSE_SECONDS", 0.01)
    store, stop = Store(f"s3://{bucket}/store"), threading.Event()
    with heartbeat.Heartbeat(Writer(store), stop):
        s3_proxy.spoil("PUT", "data/", *[503] * 20)
        store.files.write("data/one", b"1")
        s3_proxy.fault = lambda method, path: stop.set() or 503
        with pytest.raises(OSError, match="503"):
            store.files.write("data/two", b"2")


def test_an_input_is_read_whole_through_failures(bucket, s3_proxy):
    text = os.urandom(3 << 20)
    open_backend(f"s3://{bucket}").write("rows/a.csv.gz", gzip.compress(text, 1))
    left = s3_proxy.spoil("GET", "a.csv", None, "cut", 503, "reset")
    [found] = locate(f"s3://{bucket}/rows")
    with Location(found.uri, found.label, compression="gzip").stream() as stream:
        assert (stream.read(), left) == (text, [])


def test_a_profile_and_the_services_own_endpoint_serve_inputs_and_store(bucket, s3_server, cli, tmp_path, monkeypatch):
    pq.write_table(rings(200), f"{bucket}/rows.parquet", filesystem=s3_server.files())
    keys = f"aws_access_key_id = {s3_server.key}\naws_secret_access_key = {s3_server.secret}"
    (tmp_path / "config").write_text(f"[profile team]\nregion = us-east-1\n{keys}")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    for name in ("ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "DEFAULT_REGION"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    job = ["run", f"--source=s3://{bucket}/rows.parquet", "--label=ring", f"--store=s3://{bucket}/store"]
    monkeypatch.setenv("AWS_PROFILE", "taem")
    code, _, err = cli(*job)
    assert code and "taem" in err and err.count("\n") == 1
    monkeypatch.setenv("AWS_PROFILE", "team")
    assert cli(*job)[0] == 0


def test_an_idle_job_or_server_makes_under_a_request_in_five_seconds(bucket, s3_proxy, model, monkeypatch):
    for module, name in [(heartbeat, "PERIOD"), (heartbeat, "BILLED_PERIOD"), (follower, "POLL_SECONDS")]:
        monkeypatch.setattr(module, name, getattr(module, name) / SPEED_UP)
    monkeypatch.setattr(backends, "IDLE_SECONDS", backends.IDLE_SECONDS / SPEED_UP)
    save(model, f"s3://{bucket}/served")
    server = follower.Follower(Store(f"s3://{bucket}/served"))
    with heartbeat.Heartbeat(Writer(Store(f"s3://{bucket}/job"))), server.following():
        eventually(lambda: sum("served/pin" in path for _, path in s3_proxy.requests) > 7)
        s3_proxy.requests.clear()
        began = time.monotonic()
        time.sleep(1.6)
        requests, seconds = s3_proxy.requests.copy(), (time.monotonic() - began) * SPEED_UP
        save(model, f"s3://{bucket}/served")
        eventually(lambda: server.served.version == 2)
    for store in ("job", "served"):
        assert 0 < sum(store in path for _, path in requests) <= 0.18 * seconds
    assert sum(method == "PUT" for method, _ in requests) <= 1 + 8000 * seconds / 86_400


def test_a_file_system_without_hard_links_is_named(tmp_path, model, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(InputError, match="without hard links"):
        save(model, tmp_path)
