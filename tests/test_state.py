from functools import cached_property

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from tlstream import InputError
from tlstream.state import restore, stored
from tlstream.store.parts import pack, unpack


@stored("TestBox")
class Box:
    def __init__(self, **contents):
        vars(self).update(contents)

    @cached_property
    def derived(self):
        return object()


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
    assert repr(unpack(pack(tree))) == repr(tree)


def test_large_arrays_tables_and_sparse_matrices_come_back_writable():
    rng = np.random.default_rng(0)
    box = Box(
        dense=np.asfortranarray(rng.random((300, 100))),
        matrix=sparse.random(50, 10**6, 1e-5, "csr", rng=rng),
        table=pa.table({"name": ["a", None]}),
        names=np.array([f"n{number}" for number in range(999)], object),
    )
    back = unpack(pack(box))
    assert np.array_equal(back.dense, box.dense) and back.dense.flags.f_contiguous and back.dense.flags.writeable
    assert (back.matrix != box.matrix).nnz == 0
    assert back.table == box.table and back.names.tolist() == box.names.tolist()


def test_a_shared_generator_stays_shared_and_draws_on_as_before():
    rng = np.random.default_rng(3)
    rng.random(5)
    first, second = unpack(pack([Box(rng=rng), Box(rng=rng)]))
    assert [first.rng.random(), second.rng.random()] == rng.random(2).tolist()


def test_caches_are_left_out_and_foreign_objects_are_refused():
    box = Box()
    assert box.derived and vars(unpack(pack(box))) == {}
    with pytest.raises(InputError, match="function cannot be stored"):
        pack(Box(hook=lambda: 1))
    with pytest.raises(InputError, match="does not know"):
        restore({"object": "os.system", "number": 0, "attributes": {}}, print)
