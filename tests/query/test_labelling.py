"""Offering rows to several people, and labels posted to the store."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.jobs import turned, until
from tlstream import InputError, load
from tlstream.query.labelling import Desk, NothingToLabel, UnknownClass, UnknownId, asking
from tlstream.runtime.posted import learn_posted
from tlstream.store.store import Store
from tlstream.store.writer import Writer


def answers(table):
    return table.select(["id", "y"]).to_pylist()


@pytest.fixture
def learning(begun):
    stop = threading.Event()
    thread = threading.Thread(target=learn_posted, args=("s", stop))
    yield thread.start
    stop.set()
    thread.join()


def test_people_who_ask_at_once_get_different_rows(begun, monkeypatch):
    monkeypatch.setattr(asking, "MOST_OFFER_FILES", 3)
    with ThreadPoolExecutor(4) as pool:
        asked = list(pool.map(lambda _: Desk(Store("s")).ask(5)["id"].to_pylist(), range(12)))
    assert len({name for names in asked for name in names}) == 60
    assert len(begun.store.files.names("offers")) <= 4


def test_a_holder_gets_its_own_rows_back_but_for_those_skipped_or_answered(begun):
    desk = Desk(begun.store)
    first = desk.ask(3, "ann").to_pylist()
    assert Desk(Store("s")).ask(3, "ann").to_pylist() == first
    desk.post([{"id": first[0]["id"], "y": "yes", "row": first[0]["row"]}])
    again = desk.ask(3, "ann", exclude=[first[1]["id"]])["id"].to_pylist()
    assert again[0] == first[2]["id"] and len({*again, *(row["id"] for row in first)}) == 5
    assert len(desk.ask(1000, "bo")) == 595
    with pytest.raises(NothingToLabel):
        desk.ask(1, "cy")


@pytest.mark.parametrize(
    ("record", "error", "named"),
    [
        ({"id": "nobody", "y": "yes"}, UnknownId, "'nobody'"),
        ({"id": "r1", "y": "yes", "row": "12"}, UnknownId, "'12'"),
        ({"id": "r1", "y": "yess"}, UnknownClass, "'yess'.*Did you mean 'yes'"),
        ({"id": "r1", "y": ""}, InputError, "no label"),
        ({"id": "r1", "y": ["yes"]}, InputError, "one value"),
        ({"id": None, "y": "yes"}, InputError, "empty"),
        ({"id": "r1"}, InputError, "no 'y'"),
    ],
)
def test_a_post_with_one_bad_record_is_refused_whole(begun, record, error, named):
    with pytest.raises(error, match=named):
        Desk(begun.store).post([{"id": "r0", "y": "no"}, record])
    assert begun.status["labels"]["posted_waiting"] == 0


def test_the_next_run_learns_each_post_once_and_a_new_class_if_it_was_said_to_be(begun):
    desk = Desk(begun.store)
    for _ in range(2):
        desk.post(answers(begun.target[:20]))
    desk.post([{"ID": "r20", "y": "maybe"}], new_class=True)
    assert desk.post([{"id": "r21", "y": "maybe"}]) == {"accepted": 1, "ticket": 4}
    assert begun.status["labels"]["posted_waiting"] == 4
    for _ in range(2):
        begun.run()
        about = begun.status
        assert (about["version"], about["rows"]["labelled"], about["labels"]["posted_waiting"]) == (2, 22, 0)
    assert "maybe" in load("s").classes_


def test_undo_gives_a_row_back_the_label_that_it_had_or_none(begun):
    begun.run(*begun.labels("labels.csv", begun.target[:150]))
    desk, rows = Desk(begun.store), answers(begun.target[:160])
    desk.post([row | {"y": "no" if row["y"] == "yes" else "yes"} for row in rows])
    begun.run()
    assert begun.accuracy() < 0.5
    desk.post([row | {"y": None} for row in rows])
    begun.run()
    assert begun.status["rows"]["labelled"] == begun.status["model"]["labels"] == 150 and begun.accuracy() > 0.9
    assert len(desk.ask(1000)) == 450


def test_an_answer_stays_with_the_row_that_was_shown_though_its_id_is_reused(begun):
    desk, truth = Desk(begun.store), {row["id"]: row["y"] for row in answers(begun.target)}
    shown = desk.ask(100, "ann").to_pylist()
    begun.run(*begun.rows("day2.csv", turned(600, 2)))
    desk.post([{"id": row["id"], "row": row["row"], "y": truth[row["id"]]} for row in shown])
    begun.run()
    assert begun.status["rows"]["labelled"] == 100
    assert load("s").knows(np.array([int(row["row"]) for row in shown], np.uint64)).all()


def test_a_server_learns_posts_only_while_no_job_is_alive_and_gives_way_to_one(begun, learning):
    desk, job = Desk(begun.store), Writer(begun.store)
    desk.post(answers(begun.target[:5]))
    learning()
    threading.Event().wait(0.4)
    assert begun.store.epoch() == job.epoch
    job.beat("dead")
    until(lambda: begun.status["rows"]["labelled"] == 5)
    assert begun.status["job"]["state"] == "dead"
    begun.run(*begun.labels("labels.csv", begun.target[5:10]))
    desk.post(answers(begun.target[10:15]))
    until(lambda: begun.status["rows"]["labelled"] == 15)
    assert begun.status["job"]["state"] == "stopped"
