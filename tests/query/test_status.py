import time

import pytest

from tests.jobs import until
from tlstream.query.status import status
from tlstream.runtime.committing.starting import announced
from tlstream.store.store import Store
from tlstream.store.writer import Writer


def state(store):
    about = status(store)
    assert about["version"] is None
    return about["job"]["state"]


def test_a_job_is_starting_until_its_first_commit_and_dead_if_it_falls_silent_before(tmp_path, monkeypatch):
    store = Store(tmp_path / "store")
    with announced(store):
        until(store.starting)
        assert state(store) == "starting"
        Writer(store)
    assert state(store) == "starting"
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 60)
    assert state(store) == "dead"


def test_a_job_that_fails_while_it_warms_up_is_dead(tmp_path):
    with pytest.raises(MemoryError), announced(store := Store(tmp_path / "store")):
        raise MemoryError
    assert state(store) == "dead"
