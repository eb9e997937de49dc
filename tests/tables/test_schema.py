import datetime as dt
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tlstream.errors import InputError
from tlstream.store.records import tree
from tlstream.tables import kinds
from tlstream.tables.frames import to_arrow
from tlstream.tables.schema import Roles, infer_schema

N = 60
LABEL = Roles(label=("label",))


def table(**columns):
    rng = np.random.default_rng(len(columns))
    return pa.table(
        {"x": rng.normal(size=N), **columns, **({} if "label" in columns else {"label": [0, 1] * (N // 2)})}
    )


def schema_of(source, target=None, **roles):
    return infer_schema(Roles(**{"label": ("label",)} | roles), [source], [] if target is None else [target])


def test_order_case_and_extra_columns_change_nothing():
    first = table(colour=["red", "blue", "green"] * 20, Size=np.arange(N) % 7)
    other = (
        first.select(["Size", "colour", "x"]).rename_columns(["size", "COLOUR", " X"]).append_column("z", first["x"])
    )
    schema = schema_of(first)
    np.testing.assert_array_equal(schema.transform(other), schema.transform(first))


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


def test_numbers_in_several_units_are_left_out_for_that_reason():
    schema = schema_of(table(size=[f"{n}.5 {'kg' if n % 2 else 'lb'}" for n in range(N)]))
    assert "'kg', 'lb'" in schema.left_out["size"]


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


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("same", [3] * N, "constant"),
        ("same", ["a"] * N, "constant"),
        ("nothing", ["NA"] * N, "empty"),
        ("n", np.arange(N) * 3 + 100, "id"),
        ("n", np.random.default_rng(0).permutation(N), "id"),
        ("Unnamed: 0", np.arange(N) % 40, "row index"),
        ("code", [f"u-{n * 7919 % 1000}" for n in range(N)], "id"),
        ("code", [f"{n * 7919 % 1000:06}" for n in range(N)], "id"),
        ("note", [f"the quick fox number {n}" for n in range(N)], "free text"),
        ("tags", [["a"], ["b", "c"]] * 30, "lists"),
    ],
)
def test_a_useless_column_is_left_out_with_its_reason(name, values, why):
    schema = schema_of(table(**{name: values}))
    assert why in schema.left_out[name]
    assert schema.columns == schema.feature_names == ["x"]


def test_whole_numbers_that_measure_something_stay():
    rng = np.random.default_rng(0)
    columns = {"price": rng.integers(10**5, 10**6, N), "sorted": np.sort(rng.lognormal(12, 1, N).astype(int))}
    first = table(**columns, runtime=rng.integers(10**9, 2 * 10**9, N))
    assert schema_of(first).feature_names == ["x", "price", "sorted", "runtime"]


def test_named_features_are_kept_even_if_they_look_useless():
    first = table(f0=np.arange(N), f1=[1] * N, g=np.arange(N) % 3)
    assert schema_of(first, features=("F*",)).columns == ["f0", "f1"]
    assert schema_of(first, ignore=("G",)).columns == ["x"]


def test_columns_that_leak_the_label_or_the_side_are_left_out():
    noise = np.random.default_rng(0).normal(size=N)
    source = table(after=noise, source_only=noise, side=["old"] * N)
    target = table(after=[*noise[:5], *[None] * 55], side=["new"] * N, own=noise, label=[1] * 5 + [None] * 55)
    left_out = schema_of(source, target).left_out
    assert left_out.keys() == {"after", "source_only", "side", "own"}
    assert "only labelled rows" in left_out["after"] and "only the source" in left_out["source_only"]


def test_late_labels_and_a_target_without_labels_do_not_sway_inference():
    source = table(id=np.arange(N), size=np.arange(N) % 5)
    rows = source.drop_columns("label").to_pylist()
    late = [{"id": number, "label": 1} for number in range(N)]
    for target in (rows, rows + late, late):
        schema = schema_of(source, to_arrow(target), id="id")
        assert (schema.feature_names, schema.left_out) == (["x", "size"], {})
    encoded = schema.encode(to_arrow([rows[0], late[7]]))
    assert (encoded.featureless.tolist(), encoded.labelled.tolist()) == ([False, True], [False, True])


def test_ids_are_one_text_whatever_their_type():
    schema = schema_of(table(id=np.arange(N)), id="id")
    for ids, expected in (
        ([7, None], ["7", None]),
        ([7.0, 1e15], ["7", "1000000000000000"]),
        (["007", "7.0", " a ", ""], ["007", "7", "a", None]),
        ([2**63 - 1, 0.5, "a"], [str(2**63 - 1), "0.5", "a"]),
    ):
        assert schema.encode(to_arrow([{"ID": value} for value in ids])).ids.to_pylist() == expected


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S+09:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%b %d, %Y %H:%M",
    ],
)
def test_a_date_gives_its_weekday_hour_and_day_of_the_year(form):
    moments = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=131 * n) for n in range(N)]
    written = table(when=[moment.strftime(form) for moment in moments])
    schema = schema_of(written)
    X = schema.transform(written)
    found = [X[:, schema.feature_names.index(f"when ({part})")].tolist() for part in ("weekday", "hour", "day of year")]
    assert list(zip(*found, strict=True)) == [(m.weekday(), m.hour, m.timetuple().tm_yday) for m in moments]
    assert "when (year)" not in schema.feature_names


def test_unix_time_in_a_column_named_for_time_is_a_date():
    moments = [dt.datetime(2024, 1, 1, tzinfo=dt.UTC) + dt.timedelta(hours=n * n) for n in range(N)]
    typed, counted = table(created_at=moments), table(created_at=[1000 * int(m.timestamp()) for m in moments])
    np.testing.assert_array_equal(schema_of(counted).transform(counted), schema_of(typed).transform(typed))


def test_dates_that_can_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match=r"'when'.*01/02/2024.*--date-order"):
        schema_of(table(when=["01/02/2024", "03/04/2024"] * 30))


def test_nested_objects_and_embeddings_are_features():
    rng = np.random.default_rng(0)
    rows = [{"a": {"b": {"c": n % 5}}, "e": rng.normal(size=3).tolist(), "label": n % 2} for n in range(N)]
    expected = [[row["a"]["b"]["c"], *row["e"]] for row in rows]
    schema = schema_of(pa.Table.from_pylist(rows))
    assert schema.feature_names == ["a.b.c", "e[0]", "e[1]", "e[2]"]
    for form in (rows, pa.Table.from_pylist(rows), [row | {"e": str(row["e"])} for row in rows]):
        assert schema.transform(form).tolist() == expected
    assert schema.encode(to_arrow([rows[0], {"e": [1, 2]}])).bad == {1: "'e' is not a list of 3 finite numbers"}


def test_an_ignored_column_with_a_dotted_name_is_not_taken_for_a_nested_object():
    first = table(age=[None, 3, 9] * 20, **{"age.group": ["a", "b"] * 30})
    assert not schema_of(first, ignore=("age.group",)).encode(first).bad


def test_a_key_in_two_cases_is_one_column():
    rows = [{"Age" if n % 2 else "age": n % 9, "label": n % 2} for n in range(N)]
    assert schema_of(to_arrow(rows)).transform(rows).ravel().tolist() == [n % 9 for n in range(N)]


def test_sparse_rows_stay_sparse_and_take_indices_that_the_sample_lacked():
    first = pa.table({"label": [0, 1] * 30, "indices": [[n, 10**9 + n] for n in range(N)], "values": [[1.0, 2.0]] * N})
    schema = infer_schema(Roles(), [first], [])
    later = pa.table({"indices": [[10**9, 0], [777], [], [1, 2], [-1]], "values": [[5, 6], [3], [], [1], [1]]})
    encoded = schema.encode(later)
    assert sparse.issparse(encoded.X) and encoded.X.shape[1] < 200 and list(encoded.bad) == [3, 4]
    named = [{schema.feature_names[i]: v for i, v in zip(row.indices, row.data, strict=True)} for row in encoded.X]
    assert named[0] == {"index 0": 6, f"index {10**9}": 5}
    assert list(named[1].values()) == [3] and not encoded.featureless.any()


def test_pandas_polars_arrow_and_dicts_agree():
    first = table(colour=["red", None, "blue"] * 20, flag=[True, False, None] * 20, size=[1, None, 4, 9] * 15)
    frame = first.to_pandas()
    forms = [
        frame,
        frame.astype({"colour": "category"}),
        frame.convert_dtypes(),
        pl.from_arrow(first),
        first.to_pylist(),
    ]
    expected = schema_of(first).transform(first)
    for form in forms:
        np.testing.assert_array_equal(schema_of(to_arrow(form)).transform(form), expected)


def test_a_pandas_column_of_mixed_objects_is_read_value_by_value():
    frame = pd.DataFrame({"x": pd.Series([1, "2.5", None, "?", 4.0], dtype=object)})
    X = schema_of(table(x=[2.0, 4.0] * 30)).transform(frame)
    np.testing.assert_array_equal(X.ravel(), [1, 2.5, np.nan, np.nan, 4])


def test_headerless_columns_move_up_when_the_label_is_left_out():
    first = pa.table({"column_1": ["a", "b"] * 30, "column_2": np.arange(N) % 3, "column_3": np.arange(N) % 5})
    schema = infer_schema(Roles(label=("1",)), [first], [])
    assert schema.transform(pa.table({"column_1": [2], "column_2": [4]})).tolist() == [[2, 4]]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"label": ("lable",)}, r"Did you mean 'label'\? \(--label\)"),
        ({"id": "label"}, "two roles"),
        ({"ignore": ("x",)}, "no column to learn from"),
        ({"features": ("nope",)}, "--features"),
    ],
)
def test_mistaken_roles_are_named(roles, message):
    with pytest.raises(InputError, match=message):
        schema_of(table(), **roles)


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


@pytest.mark.parametrize("kind", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("other", ["int8", "int32", "uint64", "float32"])
def test_integers_near_a_billion_are_exact_beside_any_other_type(kind, other):
    far, small = 10**9 + np.arange(N) % 7, np.arange(N) % 3 - (other != "uint64")
    first = pa.table({"far": far.astype(kind), "small": small.astype(other), "label": [0, 1] * 30})
    assert schema_of(first).transform(first).T.tolist() == [far.tolist(), small.tolist()]
