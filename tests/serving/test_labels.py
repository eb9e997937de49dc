"""`POST /labels`: what is accepted is learned once, whatever is killed, and what is refused leaves no trace."""

import http.client
import os
import signal
import threading

import numpy as np
import psutil
import pytest

from tests.jobs import until
from tlstream import save
from tlstream.query.status import status
from tlstream.store.store import Store


def labels(plant, start, stop):
    return [{"part": part, "grade": grade} for part, grade in list(plant.truth.items())[start:stop]]


def test_posted_labels_are_learned_once_by_the_next_run(serve, cli, plant):
    client = serve(plant.store)
    for _ in range(2):
        assert client("/labels", labels(plant, 0, 25)).json["accepted"] == 25
    receipt = client("/labels", {"part": "target-000", "grade": None}).json
    assert "saved and not yet learned" in cli("status", plant.store)[1]
    for _ in range(2):
        assert cli("run", "--store", plant.store)[0] == 0
        found = client("/status").json
        assert (found["rows"]["labelled"], found["model"]["labels"]) == (24, 24)
        assert found["labels"]["posted"] >= receipt["ticket"]


def test_a_request_with_one_bad_label_names_it_and_is_refused_whole(serve, cli, plant):
    client, good = serve(plant.store, rows=5), labels(plant, 0, 1)
    cases = [
        ([*good, {"part": "target-999", "grade": "pass"}], 422, "target-999"),
        ([*good, {"part": "target-001", "grade": "scrap"}], 422, "'scrap'"),
        ([*good, {"part": "target-001"}], 400, "grade"),
        ([*good, {"grade": "pass"}], 400, "part"),
        ([*good, 7], 400, "array of records"),
        (b"part,grade", 400, "not JSON"),
        (labels(plant, 0, 6), 413, "more than 5 rows"),
    ]
    for body, code, said in cases:
        reply = client("/labels", body)
        assert reply.code == code and said in reply.json["error"], (body, reply)
    assert client("/status").json["labels"]["posted_waiting"] == 0
    assert client("/labels?new_class=true", [{"part": "target-001", "grade": "scrap"}]).code == 200
    assert cli("run", "--store", plant.store)[0] == 0
    assert client("/status").json["model"]["classes"] == ["fail", "pass", "scrap"]


@pytest.mark.parametrize("path", ["/labels", "/label/rows"])
def test_only_programs_and_the_servers_own_pages_may_write(serve, plant, path):
    client = serve(plant.store)
    body = labels(plant, 0, 1) if path == "/labels" else {"holder": "me"}
    foreign = [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")]
    foreign += [{"Origin": origin} for origin in ("http://shop.test", "null", f"http://127.0.0.1:{client.port + 1}")]
    assert {client(path, body, headers).code for headers in foreign} == {403}
    assert client("/status").json["labels"]["posted_waiting"] == 0
    own = [{}, {"Sec-Fetch-Site": "same-origin"}, {"Origin": f"http://127.0.0.1:{client.port}"}]
    assert {client(path, body, headers).code for headers in own} == {200}


def test_a_store_without_a_job_takes_no_labels_and_says_why(serve, stamped, tmp_path):
    client = serve(tmp_path / "store")
    assert (reply := client("/labels", [{"id": "a", "label": 1}])).code == 409 and "no store" in reply.json["error"]
    save(stamped(1), tmp_path / "store")
    assert (reply := client("/labels", [{"id": "a", "label": 1}])).code == 409 and "Python" in reply.json["error"]


def test_no_accepted_label_is_lost_when_the_learner_and_then_the_server_are_killed(launch, cli, plant):
    server, client = launch(plant.store, "--learn")
    store, accepted, sent, pace = Store(plant.store), [], [], np.random.default_rng(0)

    def post():
        for label in labels(plant, 0, None):
            sent.append(label)
            try:
                assert client("/labels", [label]).code == 200
            except (OSError, http.client.HTTPException):
                return
            accepted.append(label)
            threading.Event().wait(pace.uniform(0, 0.3))

    def learned():
        return status(store)["rows"]["labelled"]

    poster = threading.Thread(target=post)
    poster.start()
    until(learned)
    (learner,) = (child for child in psutil.Process(server.pid).children() if "spawn_main" in child.cmdline()[-2])
    learner.kill()
    before = len(accepted)
    until(lambda: learned() >= before)
    os.killpg(server.pid, signal.SIGKILL)
    poster.join()
    assert cli("run", "--store", plant.store)[0] == 0
    # The label that was under way may have been stored without a reply.
    assert len(accepted) <= learned() == status(store)["model"]["labels"] <= len(sent)
