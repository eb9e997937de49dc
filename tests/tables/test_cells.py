import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.samples import N, schema_of, table
from tlstream.tables.cells import FEW_RECORDS, ArrowCells, RecordCells, cells_of
from tlstream.tables.frames import to_arrow

SAMPLE = table(
    colour=["red", "7", None] * 20,
    weight=[f"{n % 9}.5 kg" for n in range(N)],
    when=[f"2024-01-{1 + n % 28:02}" for n in range(N)],
    flag=[True, False] * 30,
    shop=["a", "7", "b"] * 20,
    id=list(range(N)),
)
SCHEMA = schema_of(SAMPLE, site="shop", id="id")
AWKWARD = ["", " 7.0 ", "7", "-0.0", "Red.", "\u2003red\x1f", "NA", "$5", "2 kg", "2024-02-29", 7, 7.0, 2**63, 10**400]
CELL = st.sampled_from(AWKWARD) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
RECORDS = st.lists(st.sampled_from([*SAMPLE.column_names, "X", "x.y"]), min_size=1, unique=True).flatmap(
    lambda names: st.lists(st.fixed_dictionaries(dict.fromkeys(names, CELL)), min_size=1, max_size=3)
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(RECORDS)
def test_a_few_records_encode_as_they_do_among_many_in_an_arrow_table(records):
    cells = cells_of(records)
    assert isinstance(cells, RecordCells)
    copies = FEW_RECORDS + 1
    many = SCHEMA.encode(to_arrow(records * copies))
    for few in (SCHEMA.encode(cells), SCHEMA.encode(to_arrow(records))):
        for name in ("X", "y", "labelled", "featureless"):
            np.testing.assert_array_equal(getattr(few, name), getattr(many, name)[: len(records)], strict=True)
        for name in ("ids", "sites"):
            assert getattr(few, name) == (getattr(many, name) and getattr(many, name)[: len(records)])
        assert few.bad == {row: why for row, why in many.bad.items() if row < len(records)}
        assert {name: count * copies for name, count in few.missing.items()} == many.missing


def test_nested_or_unlike_records_go_through_arrow():
    for records in ([{"a": {"b": 1}}], [{"a": [1]}], [{"a": 1}, {"b": 1}], [{}], [], pa.table({"a": [1]})):
        assert isinstance(cells_of(records), ArrowCells)
