import pytest

from tlstream import InputError
from tlstream.runtime.committing import heartbeat
from tlstream.runtime.committing.heartbeat import Heartbeat, Rival
from tlstream.store.store import Store
from tlstream.store.writer import Writer


def test_a_second_job_is_refused_while_the_first_beats_and_let_in_once_it_is_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "PERIOD", 0.01)
    store = Store(tmp_path)
    with Heartbeat(Writer(store)), pytest.raises(InputError, match="another job is running"):
        Rival(store).refuse_if_alive(wait=True)
    assert store.heartbeat()["state"] == "stopped"

    monkeypatch.setattr(heartbeat, "PATIENCE", 0.2)
    Writer(store)
    Rival(store).refuse_if_alive(wait=True)
    assert store.heartbeat()["state"] == "running"


def test_a_job_that_fails_does_not_pass_for_one_that_was_stopped(tmp_path):
    with pytest.raises(OSError), Heartbeat(Writer(Store(tmp_path))):
        raise OSError("disk full")
    assert Store(tmp_path).heartbeat()["state"] == "dead"
