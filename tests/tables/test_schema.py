import datetime as dt
import decimal
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.samples import N, schema_of, table
from tlstream.errors import InputError
from tlstream.store.records import tree
from tlstream.tables.frames import to_arrow

cells = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["NA", "1", "2024-02-30"])
)
anything = st.recursive(
    cells, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("k"), inner), max_leaves=3
)
NAMES = ["x", "colour", "when", "e", "flag", "id", "label"]


def rich():
    rng = np.random.default_rng(0)
    when = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=7 * n) for n in range(N)]
    gappy = [None if n % 9 == 0 else n % 4 for n in range(N)]
    return table(
        colour=["a", "b", None] * 20, when=when, e=rng.normal(size=(N, 2)).tolist(), flag=[True, False] * 30, g=gappy
    )


RICH = schema_of(rich())


def restored(schema):
    leaves = []
    return tree.restore(tree.flatten(schema, lambda leaf: leaves.append(leaf) or len(leaves) - 1), leaves.__getitem__)


def test_described_rows_encode_to_the_same_numbers():
    rows = [*rich().to_pylist(), {"x": 1.0, "colour": "new"}]
    X = RICH.transform(rows)
    described = RICH.describe(X)
    assert described.select(["x", "colour", "g"]).to_pylist()[:N] == rich().select(["x", "colour", "g"]).to_pylist()
    np.testing.assert_array_equal(RICH.transform(described), X)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(NAMES), anything), min_size=1, max_size=4))
def test_a_row_encodes_the_same_alone_in_company_and_after_a_snapshot(rows):
    together, again = RICH.encode(to_arrow(rows)), restored(RICH)
    assert not np.isinf(together.X).any()
    for number, row in enumerate(rows):
        alone = again.encode(to_arrow([row]))
        assert (0 in alone.bad) == (number in together.bad)
        if not alone.bad:
            np.testing.assert_array_equal(alone.X[0], together.X[number])
            assert (alone.labelled[0], alone.y[0]) == (together.labelled[number], together.y[number])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(["a", "A", "b", "label"]), anything), min_size=1, max_size=12))
def test_any_sample_gives_a_schema_that_survives_a_snapshot_or_a_clear_error(rows):
    try:
        schema = schema_of(sample := to_arrow(rows * 3))
    except InputError:
        return
    before, after = schema.encode(sample), restored(schema).encode(sample)
    assert before.X.shape == (len(sample), len(schema.feature_names)) and not np.isinf(before.X).any()
    np.testing.assert_array_equal(before.X, after.X)
    assert (before.y.tolist(), before.bad) == (after.y.tolist(), after.bad)


ODD_COLUMNS = [
    pa.array([b"\xff", None]),
    pa.array([b"1" * 16, None], pa.uuid()),
    pa.array([1.5, None], pa.float16()),
    pa.array([2**64 - 1, None], pa.uint64()),
    pa.array([decimal.Decimal("1.5"), None]),
    pa.array([2**62, None], pa.timestamp("s")),
    pa.array([1, None], pa.timestamp("s", "No/Where")),
    pa.array([1, None], pa.time32("s")),
    pa.array([1, None], pa.duration("ms")),
    pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
    pa.array([[2**62, 1], None], pa.list_(pa.timestamp("s"))),
    pa.array([[1, None], None], pa.list_(pa.int8(), 2)),
    pa.array([[1, 2], None], pa.list_view(pa.int8())),
    pa.array([[[1], [2]], None]),
    pa.array([[{"a": b"\xff"}], None]),
    pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    pa.array(["a", None], pa.string_view()),
    pa.array(["a", None], pa.dictionary(pa.int8(), pa.large_string())),
    pc.run_end_encode(pa.array([1.5, None])),
]


@pytest.mark.parametrize("column", ODD_COLUMNS, ids=lambda column: str(column.type))
def test_no_arrow_type_breaks_inference_or_encoding(column):
    for name in NAMES:
        encoded = RICH.encode(pa.table({name: column}))
        assert not np.isinf(encoded.X).any() and 1 not in encoded.bad
    schema = schema_of(sample := table(odd=pa.concat_arrays([column] * 30)))
    assert not np.isinf(schema.encode(sample).X).any()


def test_a_schema_that_has_encoded_can_be_sent_to_a_worker():
    X = RICH.transform(rich())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(RICH)).transform(rich()), X)
