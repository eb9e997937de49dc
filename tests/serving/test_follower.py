import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from tlstream import save
from tlstream.serving.follower import CACHED_VERSIONS, Follower
from tlstream.store.store import Store

RECORDS = [{"x": -1.0}, {"x": 1.0}]


def at(version):
    return lambda reply: reply.code == 200 and reply.json["serving"] == {"version": version, "problem": None}


def damage(store, version, part):
    if part == "manifest":
        path = f"versions/{version:010d}.json"
    else:
        path = next(iter(Store(store).manifest(version)["parts"]["model"]["files"].values()))
    whole = (store / path).read_bytes()
    (store / path).write_bytes(whole[:40])
    return lambda: (store / path).write_bytes(whole)


def test_through_100_swaps_under_load_no_request_fails_or_mixes_versions(serve, stamped, tmp_path):
    save(stamped(1), tmp_path)
    client, done = serve(tmp_path), threading.Event()
    answered = [0, 0]

    def load(lane, copies):
        seen = []
        while not done.is_set():
            reply = client("/predict", RECORDS * copies)
            assert reply.code == 200
            version = answered[lane] = reply.json["version"]
            predicted = [row["prediction"] for row in reply.json["predictions"]]
            assert predicted == [f"low {version}", f"high {version}"] * copies
            seen.append(version)
        return seen

    with ThreadPoolExecutor() as pool:
        # One client is answered on the event loop and the other on a worker thread.
        clients = [pool.submit(load, 0, 1), pool.submit(load, 1, 250)]
        try:
            for version in range(1, 102):
                while min(answered) < version and not any(each.done() for each in clients):
                    done.wait(0.002)
                if version < 101:
                    save(stamped(version + 1), tmp_path)
        finally:
            done.set()
    for each in clients:
        assert each.result() == sorted(each.result())
        assert set(each.result()) == set(range(1, 102))


def test_a_store_with_no_version_is_not_ready_until_it_has_one(serve, stamped, tmp_path):
    client = serve(tmp_path / "later")
    paths = ("/v2/health/live", "/v2/health/ready", "/v2/models/model/ready", "/status", "/ask", "/", "/metrics")
    assert [client(path).code for path in paths] == [200, 503, 503, 503, 503, 200, 200]
    assert "no store at" in client("/predict", RECORDS).json["error"]
    save(stamped(1), tmp_path / "later")
    client.until("/v2/health/ready", lambda reply: reply.code == 200)
    assert client("/predict", RECORDS).json["version"] == 1


@pytest.mark.parametrize("part", ["manifest", "model"])
def test_the_last_good_version_answers_while_the_newest_is_damaged_and_the_server_says_so(
    serve, stamped, tmp_path, caplog, part
):
    save(stamped(1), tmp_path)
    save(stamped(2), tmp_path)
    Store(tmp_path).pin(1)
    client = serve(tmp_path)
    client.until("/status", at(1))
    mend = damage(tmp_path, 2, part)
    Store(tmp_path).files.delete("pin.json")
    client.until("/metrics", lambda reply: b"tlstream_serving_stale 1.0" in reply.body)
    assert "damaged" in client("/status").json["serving"]["problem"]
    assert client("/status").json["version"] == client("/predict", RECORDS).json["version"] == 1
    assert b"ersion 1 answers" in client("/").body
    assert client("/v2/health/ready").code == 200
    assert caplog.text.count("version 1 answers") == 1
    mend()
    client.until("/status", at(2))


@pytest.mark.parametrize("part", ["manifest", "model"])
def test_starting_on_a_damaged_pin_falls_back_and_never_forward(stamped, tmp_path, part):
    for version in (1, 2, 3, 4):
        save(stamped(version), tmp_path)
    Store(tmp_path).pin(3)
    damage(tmp_path, 3, part)
    follower = Follower(Store(tmp_path))
    follower.refresh()
    assert follower.current().version == 2


@pytest.mark.parametrize("part", ["manifest", "model"])
def test_starting_on_a_damaged_latest_version_takes_the_one_before(stamped, tmp_path, part):
    for version in (1, 2, 3):
        save(stamped(version), tmp_path)
    damage(tmp_path, 3, part)
    follower = Follower(Store(tmp_path))
    follower.refresh()
    assert follower.status()["version"] == follower.current().version == 2


def test_a_pin_rolls_the_server_back_and_releasing_it_rolls_forward(serve, stamped, tmp_path):
    for version in (1, 2):
        save(stamped(version), tmp_path)
    client = serve(tmp_path)
    for pin, version in ((1, 1), (None, 2)):
        Store(tmp_path).pin(pin)
        client.until("/metrics", lambda reply, n=version: f"tlstream_serving_version {n}.0".encode() in reply.body)
        assert client("/predict", RECORDS).json["predictions"][0]["prediction"] == f"low {version}"


def test_a_store_made_again_under_the_same_numbers_is_followed(stamped, tmp_path):
    save(stamped(1), tmp_path / "store")
    follower = Follower(Store(tmp_path / "store"))
    follower.refresh()
    follower.kept(1)
    shutil.rmtree(tmp_path / "store")
    save(stamped(7), tmp_path / "store")
    follower.refresh()
    for served in (follower.current(), follower.kept(1)):
        assert served.answer(pa.Table.from_pylist(RECORDS))["prediction"].tolist() == ["low 7", "high 7"]


def test_only_a_few_earlier_versions_stay_in_memory(stamped, tmp_path):
    versions = [save(stamped(n), tmp_path) for n in range(CACHED_VERSIONS + 1)]
    follower = Follower(Store(tmp_path))
    loaded = [follower.kept(version) for version in versions]
    assert follower.kept(versions[-1]) is loaded[-1]
    assert follower.kept(versions[0]) is not loaded[0]
