import numpy as np
import pyarrow as pa
import pytest

from tests.tables.samples import N, schema_of, table
from tlstream.errors import InputError
from tlstream.tables.frames import to_arrow
from tlstream.tables.schema import Roles, infer_schema


def test_order_case_and_extra_columns_change_nothing():
    first = table(colour=["red", "blue", "green"] * 20, Size=np.arange(N) % 7)
    other = (
        first.select(["Size", "colour", "x"]).rename_columns(["size", "COLOUR", " X"]).append_column("z", first["x"])
    )
    schema = schema_of(first)
    np.testing.assert_array_equal(schema.transform(other), schema.transform(first))


def test_a_missing_feature_column_is_named_with_the_nearest_other():
    schema = schema_of(table(quality=np.arange(N) % 5))
    with pytest.raises(InputError, match=r"no column 'quality'. Did you mean 'qualty'"):
        schema.transform(pa.table({"x": [1.0], "qualty": [2]}))


def test_an_absent_key_is_a_counted_gap():
    first = table(size=[None, 1.0, 3.0] * 20)
    encoded = schema_of(first).encode(to_arrow([{"x": 1}, {"x": 2, "size": 7}]))
    np.testing.assert_array_equal(encoded.X, [[1, np.nan], [2, 7]])
    assert encoded.missing == {"x": 0, "size": 1}
    assert not encoded.bad


def test_an_ignored_column_with_a_dotted_name_is_not_taken_for_a_nested_object():
    first = table(age=[None, 3, 9] * 20, **{"age.group": ["a", "b"] * 30})
    assert not schema_of(first, ignore=("age.group",)).encode(first).bad


def test_a_key_in_two_cases_is_one_column():
    rows = [{"Age" if n % 2 else "age": n % 9, "label": n % 2} for n in range(N)]
    assert schema_of(to_arrow(rows)).transform(rows).ravel().tolist() == [n % 9 for n in range(N)]


def test_headerless_columns_move_up_when_the_label_is_left_out():
    first = pa.table({"column_1": ["a", "b"] * 30, "column_2": np.arange(N) % 3, "column_3": np.arange(N) % 5})
    schema = infer_schema(Roles(label=("1",)), [first], [])
    assert schema.transform(pa.table({"column_1": [2], "column_2": [4]})).tolist() == [[2, 4]]
