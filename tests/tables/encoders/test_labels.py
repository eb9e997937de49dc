import numpy as np
import pyarrow as pa
import pytest

from tlstream.errors import InputError
from tlstream.tables.schema import Roles, infer_schema
from tlstream.tables.values import UNTYPED


def sample(labels, from_csv=False):
    labels = pa.array(labels)
    fields = [("x", pa.float64()), pa.field("label", labels.type, metadata=UNTYPED if from_csv else None)]
    return pa.table([np.random.default_rng(0).normal(size=len(labels)), labels], schema=pa.schema(fields))


def schema_of(*tables, task=None):
    return infer_schema(Roles(label=("label",), task=task), tables[:1], list(tables[1:]))


@pytest.mark.parametrize(
    ("labels", "from_csv", "expected"),
    [
        ([-1, 1], False, [-1, 1]),
        ([0.0, 1.0], False, [0.0, 1.0]),
        ([True, False], False, [True, False]),
        (["1", "2"], False, ["1", "2"]),
        (["None", "True", "-"], False, ["None", "True", "-"]),
        (["0", "1"], True, [0, 1]),
        (["0.0", "1.0"], True, [0.0, 1.0]),
        (["-1", "+1"], True, ["-1", "+1"]),
        (["01", "02"], True, ["01", "02"]),
        (["TRUE", "FALSE"], True, ["TRUE", "FALSE"]),
        (["EU", "NA", "AS"], True, ["EU", "NA", "AS"]),
        (["AA", "Aa", "aa"], True, ["AA", "Aa", "aa"]),
    ],
)
def test_labels_keep_their_type_and_spelling(labels, from_csv, expected):
    table = sample(labels * 10, from_csv)
    schema = schema_of(table)
    encoded = schema.encode(table)
    found = schema.label_values(encoded.y).tolist()[: len(labels)]
    assert schema.task == "classify" and encoded.labelled.all()
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in expected]


@pytest.mark.parametrize("first", [sample(["0", "1"] * 9, True), sample(["0", "1"] * 9), sample([False, True] * 9)])
def test_one_in_a_csv_and_one_point_zero_in_json_are_one_class(first):
    schema = schema_of(first)
    assert len({schema.encode(sample([one])).y[0] for one in ("1", 1, 1.0, "1.0", " +1")}) == 1


def test_a_class_that_the_sample_lacked_is_a_class_and_a_gap_is_none():
    numbers, words = schema_of(sample([3, 4] * 9)), schema_of(sample(["cat", "dog"] * 9))
    encoded = numbers.encode(sample(["9", "NA", "", "2.5", "cat"]))
    assert (encoded.y[0], encoded.labelled.tolist(), list(encoded.bad)) == (9, [True] + [False] * 4, [3, 4])
    encoded = words.encode(sample(["hedgehog", "Cat ", "N/A", None]))
    assert words.label_values(encoded.y[encoded.labelled]).tolist() == ["hedgehog", "cat"]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.arange(700) % 7 + 3, "classify"),
        (np.arange(400) % 40 + 1, "classify"),
        (np.arange(5000) % 500, "classify"),
        (np.arange(700) % 7 + 0.5, "regress"),
        (np.arange(5000) % 70 + 18, "regress"),
        (np.random.default_rng(0).geometric(0.02, 20_000), "regress"),
    ],
)
def test_the_task_is_inferred_and_can_be_overridden(labels, task):
    assert schema_of(sample(labels)).task == task
    other = "regress" if task == "classify" else "classify"
    assert schema_of(sample(labels), task=other).task == other


def test_several_labels_are_regressed_and_must_come_together():
    table = pa.table({"x": [0.1, 0.7, 0.3], "east": [1, 2, None], "north": [3, None, None]})
    schema = infer_schema(Roles(label=("east", "north")), [table], [])
    encoded = schema.encode(table)
    assert (schema.task, encoded.y[0].tolist(), list(encoded.bad)) == ("regress", [1, 3], [1])
    assert encoded.labelled.tolist() == [True, False, False]


def test_a_label_that_cannot_serve_is_refused():
    with pytest.raises(InputError, match=r"1,500 different values.*500 classes"):
        schema_of(sample([f"name {n}" for n in range(1500)]))
    with pytest.raises(InputError, match=r"'cat'.*--task classify"):
        schema_of(sample(["cat", "dog"]), task="regress")
