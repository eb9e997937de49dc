import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from tests.tables.samples import N, schema_of, table
from tlstream.errors import InputError
from tlstream.tables import kinds
from tlstream.tables.frames import to_arrow
from tlstream.tables.schema import Roles, infer_schema


@pytest.mark.parametrize("words", [["Web", "Shop", "New York"], ["M", "F", "X"]])
def test_a_category_in_another_letter_case_is_the_same_category(words):
    clean, shouted = (table(kind=spelled * 20) for spelled in (words, [word.swapcase() for word in words]))
    for schema in (schema_of(clean), schema_of(clean, shouted)):
        assert schema.feature_names == schema_of(clean).feature_names
        np.testing.assert_array_equal(schema.transform(shouted), schema.transform(clean))


def test_short_codes_that_one_input_tells_apart_by_case_stay_apart():
    genes = table(gene=["AA", "Aa", "aa"] * 20)
    assert len(np.unique(schema_of(genes).transform(genes)[:, 1:], axis=0)) == 3


@pytest.mark.parametrize("unit", [" kg", "cm", " °C", " km/h"])
def test_numbers_typed_with_their_unit_are_numbers(unit):
    amounts = np.arange(N) % 25 * 1.5 - 3
    clean, typed = table(size=amounts), table(size=[f"{amount}{unit}" for amount in amounts])
    schema = schema_of(typed)
    for rows in (typed, clean):
        np.testing.assert_array_equal(schema.transform(rows), schema_of(clean).transform(clean))
    with pytest.raises(InputError, match="'size' is not a finite number"):
        schema.transform([{"x": 0, "size": "3 lb"}])


def test_values_near_a_billion_keep_every_digit():
    values = 1e9 + np.arange(N) % 7 / 8
    first = table(far=values, small=pa.array(np.arange(N) % 3, pa.float32()), text=values.astype(str))
    X = schema_of(first).transform(first)
    assert X[:, 1].tolist() == X[:, 3].tolist() == values.tolist()


@pytest.mark.parametrize("value", ["abc", "inf", 1e300, [1], {"a": 1}, True])
def test_a_bad_value_spoils_only_its_row_and_is_not_quoted(value):
    schema = schema_of(table())
    encoded = schema.encode(to_arrow([{"x": 1.5}, {"x": value}, {"x": 2}]))
    assert list(encoded.bad) == [1]
    assert encoded.bad[1] in ("'x' is not a finite number", "'x' is an object, not a value")
    assert encoded.X[[0, 2], 0].tolist() == [1.5, 2]
    assert np.isnan(encoded.X[1, 0])
    with pytest.raises(InputError, match=r"row 1 .*'x'"):
        schema.transform([{"x": 1.5}, {"x": value}])


def test_a_category_is_one_column_of_codes_and_each_new_value_has_its_own():
    schema = schema_of(table(colour=["red", "blue"] * 30))
    words = ["teal", "red", "Teal", None, *(f"shade {n}" for n in range(20_000))]
    codes = schema.transform([{"colour": word} for word in words])[:, 1]
    assert codes[0] == codes[2] and np.isnan(codes[3])
    assert len(np.unique(np.delete(codes, [2, 3]))) == len(words) - 2 and np.nanmax(codes) < 2**52
    assert schema.kinds.tolist() == [kinds.NUMBER, kinds.CATEGORY]


def test_the_site_and_the_incumbent_are_encoded_and_may_be_absent():
    first = table(shop=np.arange(N) % 3, score=np.arange(N) / N)
    schema = schema_of(first, site="Shop", incumbent=("score",))
    assert (schema.columns, schema.kinds.tolist()) == (["x"], [kinds.NUMBER, kinds.SITE, kinds.INCUMBENT])
    encoded = schema.encode(first)
    assert encoded.sites.to_pylist()[:3] == ["0", "1", "2"]
    np.testing.assert_array_equal(encoded.X[:, 1:].T, [kinds.site_codes(encoded.sites), first["score"]])
    assert schema.describe(encoded.X, ["0", "1"])["shop"].to_pylist()[:3] == ["0", "1", None]
    np.testing.assert_array_equal(schema.transform(pa.table({"x": [1]})), [[1, np.nan, np.nan]])
    assert schema.encode(pa.table({"shop": [1], "score": [0.5], "label": [1]})).featureless.all()


def test_ids_are_one_text_whatever_their_type():
    schema = schema_of(table(id=np.arange(N)), id="id")
    for ids, expected in (
        ([7, None], ["7", None]),
        ([7.0, 1e15], ["7", "1000000000000000"]),
        (["007", "7.0", " a ", ""], ["007", "7", "a", None]),
        ([2**63 - 1, 0.5, "a"], [str(2**63 - 1), "0.5", "a"]),
    ):
        assert schema.encode(to_arrow([{"ID": value} for value in ids])).ids.to_pylist() == expected


def test_nested_objects_and_embeddings_are_features():
    rng = np.random.default_rng(0)
    rows = [{"a": {"b": {"c": n % 5}}, "e": rng.normal(size=3).tolist(), "label": n % 2} for n in range(N)]
    expected = [[row["a"]["b"]["c"], *row["e"]] for row in rows]
    schema = schema_of(pa.Table.from_pylist(rows))
    assert schema.feature_names == ["a.b.c", "e[0]", "e[1]", "e[2]"]
    for form in (rows, pa.Table.from_pylist(rows), [row | {"e": str(row["e"])} for row in rows]):
        assert schema.transform(form).tolist() == expected
    assert schema.encode(to_arrow([rows[0], {"e": [1, 2]}])).bad == {1: "'e' is not a list of 3 finite numbers"}


def test_sparse_rows_stay_sparse_and_take_indices_that_the_sample_lacked():
    first = pa.table({"label": [0, 1] * 30, "indices": [[n, 10**9 + n] for n in range(N)], "values": [[1.0, 2.0]] * N})
    schema = infer_schema(Roles(), [first], [])
    later = pa.table({"indices": [[10**9, 0], [777], [], [1, 2], [-1]], "values": [[5, 6], [3], [], [1], [1]]})
    encoded = schema.encode(later)
    assert sparse.issparse(encoded.X) and encoded.X.shape[1] < 200 and list(encoded.bad) == [3, 4]
    named = [{schema.feature_names[i]: v for i, v in zip(row.indices, row.data, strict=True)} for row in encoded.X]
    assert named[0] == {"index 0": 6, f"index {10**9}": 5}
    assert list(named[1].values()) == [3] and not encoded.featureless.any()


@pytest.mark.parametrize("kind", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("other", ["int8", "int32", "uint64", "float32"])
def test_integers_near_a_billion_are_exact_beside_any_other_type(kind, other):
    far, small = 10**9 + np.arange(N) % 7, np.arange(N) % 3 - (other != "uint64")
    first = pa.table({"far": far.astype(kind), "small": small.astype(other), "label": [0, 1] * 30})
    assert schema_of(first).transform(first).T.tolist() == [far.tolist(), small.tolist()]
