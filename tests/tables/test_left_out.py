import numpy as np
import pytest

from tests.tables.samples import N, schema_of, table
from tlstream.tables.frames import to_arrow


def test_numbers_in_several_units_are_left_out_for_that_reason():
    schema = schema_of(table(size=[f"{n}.5 {'kg' if n % 2 else 'lb'}" for n in range(N)]))
    assert "'kg', 'lb'" in schema.left_out["size"]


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
