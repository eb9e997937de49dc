"""Packing, unpacking and reloading any value."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from tlstream import InputError, load
from tlstream.store import parts
from tlstream.store.models import Loader
from tlstream.store.parts import pack, unpack
from tlstream.store.records import record
from tlstream.store.records.record import Record, field
from tlstream.store.records.tree import restore
from tlstream.store.store import Store
from tlstream.store.writer import Writer


class Box:
    def __init__(self, contents, **others):
        vars(self).update(contents=contents, **others)

    @cached_property
    def derived(self):
        return object()


class Crate:
    """`Box` after its class and its attribute have been renamed."""


@pytest.fixture(autouse=True)
def _box_record(monkeypatch):
    monkeypatch.setattr(record, "RECORDS", dict(record.RECORDS))
    monkeypatch.setattr(record, "_BOUND", dict(record._BOUND))

    class Container(Record, binds=f"{__name__}:Box", unstored=("thread",)):
        contents: Any = field("Anything.")
        note: str = field("A remark.", "note_", optional=True)


def through_files(value):
    return unpack(pack(value))


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
dtypes = st.sampled_from(["?", "i1", "i8", "u8", "f2", "f4", "f8", "U3"])
leaves = scalars | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
trees = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)


@given(trees)
def test_any_state_comes_back_with_its_values_and_types(tree):
    assert repr(through_files(tree)) == repr(tree)


def test_large_arrays_tables_and_sparse_matrices_come_back_writable():
    rng = np.random.default_rng(0)
    dense, matrix = np.asfortranarray(rng.random((300, 100))), sparse.random(50, 10**6, 1e-5, "csr", rng=rng)
    table = pa.table({"name": ["a", None]})
    back = through_files([dense, matrix, table])
    assert np.array_equal(back[0], dense) and back[0].flags.f_contiguous and back[0].flags.writeable
    assert (back[1] != matrix).nnz == 0 and back[2] == table


@pytest.mark.parametrize("dtype", [str, object])
@pytest.mark.parametrize("count", [300, 30_000])
def test_long_arrays_of_text_come_back(count, dtype):
    names = np.array([f"é\0{number}" for number in range(count)], dtype).reshape(-1, 2).T
    first, back = through_files([np.arange(3, dtype=np.uint32), names])
    assert back.dtype == names.dtype and back.tolist() == names.tolist() and first.tolist() == [0, 1, 2]


def test_a_shared_generator_stays_shared_and_draws_on_as_before():
    rng = np.random.default_rng(3)
    rng.random(5)
    first, second = through_files([Box(rng), Box(rng)])
    assert [first.contents.random(), second.contents.random()] == rng.random(2).tolist()


def test_caches_are_left_out_and_foreign_objects_are_refused():
    box = Box(1, thread=object())
    assert box.derived and vars(through_files(box)) == {"contents": 1}
    with pytest.raises(InputError, match="function cannot be stored"):
        pack(Box(lambda: 1))
    with pytest.raises(InputError, match="does not know"):
        restore({"record": "os.system", "number": 0, "fields": {}}, print)


def test_a_rename_changes_one_binding_and_not_the_files():
    before = pack(Box([1], note_="fragile"))

    class Container(Record, binds=f"{__name__}:Crate"):
        contents: Any = field("Anything.", "cargo")
        note: str = field("A remark.", "note_", optional=True)

    crate = unpack(before)
    assert type(crate) is Crate and vars(crate) == {"cargo": [1], "note_": "fragile"}
    assert pack(crate) == before


def test_an_object_or_a_file_that_differs_from_its_record_is_refused():
    box = Box(1, colour="red")
    del box.contents
    with pytest.raises(InputError, match=r"has the attribute 'colour', which its record lacks and lacks .* 'contents'"):
        pack(box)
    for fields, fault in ({"contents": 1, "colour": "red"}, "colour"), ({"note": ""}, "contents"):
        with pytest.raises(InputError, match=f"Container record is wrong in the field '{fault}'"):
            restore({"record": "Container", "number": 0, "fields": fields}, print)


def large(seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random(200, 200, 0.5, "csr", rng=rng)
    return [rng.random(50_000), rng.choice(["in", "out"], 50_000), matrix, pa.table({"x": rng.random(50_000)})]


def test_an_array_that_was_packed_before_is_not_read_again(monkeypatch):
    kept = large(0)
    first, hashed = pack([kept, 1]), []
    digest = parts.xxh3_128_hexdigest
    monkeypatch.setattr(parts, "xxh3_128_hexdigest", lambda data: hashed.append(len(data)) or digest(data))
    second = pack([kept, 2], first.files)
    assert len(hashed) == 1 and hashed[0] < 5000
    assert second.files.keys() == pack([kept, 2]).files.keys()
    assert [digest for digest, data in second.files.items() if data] == [second.root]


def test_a_new_array_never_passes_for_a_dead_one_at_its_address():
    known = set()
    for number in range(20):
        part = pack(np.full(10_000, number), known)
        assert part.root not in known
        known |= part.files.keys()


def test_a_matrix_that_scipy_sorts_in_place_between_commits_is_stored_whole():
    # Its values have a file of their own, and its indices do not.
    matrix = sparse.csr_matrix((np.arange(10_000.0), np.arange(10_000)[::-1], [0, 10_000]))
    first = pack(matrix)
    matrix.sort_indices()
    second = pack(matrix, first.files)
    second.files = {digest: data or first.files[digest] for digest, data in second.files.items()}
    assert np.array_equal(unpack(second).toarray(), matrix.toarray())


def test_a_loader_fetches_and_builds_only_what_has_changed(tmp_path, monkeypatch):
    store = Store(tmp_path)
    writer, loader, status = Writer(store), Loader(store), {"rows": {"labelled": 0}, "model": None}
    rng, steady, models = np.random.default_rng(0), Box([*large(0), np.ones(3), Box("inner")]), []
    read, fetched = store.files.read, []
    monkeypatch.setattr(store.files, "read", lambda path: fetched.append(path) or read(path))
    for step in range(1, 4):
        rng.random()
        # What comes first grows, so that the rest moves within the root file.
        boxes = [Box(np.ones(step)) for _ in range(step)]
        writer.commit({"model": pack([boxes, Box(np.full(2, step)), Box(rng), Box(rng), steady])}, status)
        fetched.clear()
        models.append(loader.load())
        assert step == 1 or sum(path.startswith("data/") for path in fetched) == 1
        assert pack(models[-1]) == pack(load(store))
    assert models[0][-1] is models[2][-1] and models[0][1].contents.tolist() == [1, 1]
