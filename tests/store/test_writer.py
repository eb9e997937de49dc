import stat
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from tlstream import InputError
from tlstream.errors import JobError
from tlstream.store import retention
from tlstream.store.backends import Folder
from tlstream.store.parts import pack, read_part, unpack
from tlstream.store.store import Store
from tlstream.store.writer import Writer

STATUS = {"rows": {"labelled": 0}, "model": None}
BIG = np.arange(50_000.0)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def forgetful(monkeypatch):
    """Keep only the last version of each run."""
    monkeypatch.setattr(retention, "RECENT_SECONDS", 0)
    monkeypatch.setattr(retention, "PERIODS", {})


def commit(writer, value):
    return writer.commit({"model": pack({"same": BIG, "changing": BIG + value, "value": value})}, STATUS)


def value_of(store, version=None):
    return unpack(store.read(lambda manifest: read_part(store, manifest, "model"), version))["value"]


def test_versions_share_what_did_not_change_and_pyarrow_reads_every_file(store):
    writer = Writer(store)
    assert [commit(writer, value) for value in (1, 2, 3)] == [1, 2, 3]
    files = list((store.files.root / "data").iterdir())
    assert len(files) == 1 + 3 * 2
    assert all(pa.ipc.open_file(file).read_all().num_rows for file in files)
    assert (value_of(store), value_of(store, 2)) == (3, 2)


def test_only_the_owner_can_read_a_store(store):
    commit(Writer(store), 1)
    for path in (store.files.root, *store.files.root.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_commit_cut_short_at_any_write_leaves_the_version_before(store, monkeypatch):
    commit(Writer(store), 1)
    write = Folder.write
    for allowed in count():
        writer, writes = Writer(store), count()

        def failing(*arguments, allowed=allowed, writes=writes, **options):
            if next(writes) == allowed:
                raise OSError("No space left on device")
            write(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "write", failing)
            try:
                commit(writer, 2)
                break
            except OSError:
                assert (store.versions(), value_of(store)) == ([1], 1)
    writer.prune()
    assert allowed == 3 and value_of(store) == 2
    assert len(store.files.names("data")) == 1 + 2 * 2


def test_a_writer_that_slept_past_pruning_can_neither_commit_nor_prune(store, forgetful):
    sleeper = Writer(store)
    commit(sleeper, 1)
    successor = Writer(store)
    for value in (2, 3, 4):
        commit(successor, value)
    successor.prune()
    assert store.versions() == [1, 4]
    for act in (lambda: commit(sleeper, 99), sleeper.prune):
        with pytest.raises(JobError, match="taken over"):
            act()
    assert store.versions() == [1, 4] and value_of(store) == 4


def test_a_new_writer_outranks_a_commit_that_slipped_in_after_its_claim(store, monkeypatch):
    old = Writer(store)
    commit(old, 1)
    new = Writer(store)
    monkeypatch.setattr(old, "check_fence", lambda: None)
    commit(old, 99)
    assert commit(new, 2) == 3
    new.prune()
    assert store.versions() == [1, 3] and value_of(store) == 2


def test_a_pinned_version_answers_and_survives_pruning(store, forgetful):
    writer = Writer(store)
    for value in (1, 2, 3):
        commit(writer, value)
    store.pin(2)
    writer.prune()
    assert store.versions() == [2, 3] and value_of(store) == 2
    with pytest.raises(InputError, match="no version 1"):
        store.pin(1)
    assert store.current() == 2
    store.pin(None)
    assert value_of(store) == 3


def test_a_reader_whose_version_is_pruned_under_it_gets_the_next(store, forgetful):
    writer = Writer(store)
    commit(writer, 1)

    def slow(manifest):
        if manifest["version"] == 1:
            commit(writer, 2)
            writer.prune()
        return read_part(store, manifest, "model")

    assert unpack(store.read(slow))["value"] == 2


def test_an_altered_file_is_named_and_never_loaded(store):
    commit(Writer(store), 1)
    victim = max((store.files.root / "data").iterdir(), key=lambda path: path.stat().st_size)
    data = bytearray(victim.read_bytes())
    data[5000] ^= 1
    victim.write_bytes(data)
    with pytest.raises(InputError, match=f"{victim.name} has been altered"):
        value_of(store)


def test_a_folder_of_other_files_is_never_made_a_store(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        Writer(Store(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_job_that_commits_for_months_keeps_a_bounded_spread_of_versions():
    versions, day = [], 86_400
    for number, moment in enumerate([*range(0, 60 * day, 1200), *np.arange(60 * day, 60 * day + 700, 0.25)]):
        versions.append({"version": number, "epoch": 1, "committed_at": moment})
        keep = retention.worth_keeping(versions, moment)
        versions = [entry for entry in versions if entry["version"] in keep]
    ages = [moment - entry["committed_at"] for entry in versions]
    assert len(versions) <= 100 + 10 + 24 + 30
    for youngest, oldest in ((0, 1), (120, 300), (3 * 3600, 5 * 3600), (25 * day, 30 * day)):
        assert any(youngest <= age <= oldest for age in ages)
