import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.tables.limits import MAX_RECORD_BYTES
from tlstream.tables.records import parse_records

GOOD = b'{"a": 1, "b": "x"}'


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b'{"a": 1', "not valid JSON"),
        (b'{"a": Infinity}', "not valid JSON"),
        (b'{"a": 1e999}', "not valid JSON"),
        (b'{"b": "\xff"}', "not valid JSON"),
        (b"", "not valid JSON"),
        (b"7", "not a JSON object"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "nested more than 32 deep"),
        (b'{"a":' + b"[" * 500 + b"]" * 500 + b"}", "nested more than 32 deep"),
        (b'{"b": "' + b"x" * MAX_RECORD_BYTES + b'"}', "longer than 16 MiB"),
        (json.dumps(dict.fromkeys(range(60_000), 1)).encode(), "too many keys that other records lack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_costs_only_itself(message, reason):
    table, origins, rejects = parse_records([GOOD, message, b'{"a": 2, "label": 1}'])
    assert table.to_pydict() == {"a": [1, 2], "b": ["x", None], "label": [None, 1]}
    assert (origins.tolist(), rejects) == ([0, 2], [(1, reason)])


def test_the_nan_that_python_writes_is_a_gap():
    table, _, rejects = parse_records([json.dumps({"a": float("nan"), "b": 'say "NaN"'}).encode()])
    assert (table.to_pylist(), rejects) == ([{"a": None, "b": 'say "NaN"'}], [])


@pytest.mark.parametrize(("last", "first"), [(0.5, 0.0), ("x", "0"), (True, "0")])
def test_a_type_that_changes_late_loses_no_value(last, first):
    messages = [b'{"a": %d}' % n for n in range(3000)] + [b"?", json.dumps({"a": last}).encode()]
    table, origins, rejects = parse_records(messages)
    assert (table["a"][0].as_py(), table["a"][-1].as_py()) == (first, "true" if last is True else last)
    assert (origins.tolist(), rejects) == ([*range(3000), 3001], [(3000, "not valid JSON")])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([*"{}[],:", '"a"', '"', "1", "NaN", "null", "\\", '{"a":', "{}"])), max_size=5)
)
def test_fuzzed_messages_are_judged_as_the_standard_library_does(pieces):
    messages = ["".join(piece).encode() for piece in pieces]
    _, origins, rejects = parse_records(messages)
    for index, message in enumerate(messages):
        try:
            value = json.loads(message)
        except ValueError:
            value = None
        records = value if isinstance(value, list) else [value]
        objects = sum(isinstance(record, dict) for record in records)
        assert (origins == index).sum() == objects
        assert sum(place == index for place, _ in rejects) == len(records) - objects
