"""The declarations are true: of the classes, of what stores hold, and in the docs."""

import ast
import inspect
from numbers import Integral, Real
from pathlib import Path
from pkgutil import resolve_name
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import pytest

from benchmarks.records import reference
from tests.store.released import kinds
from tlstream import TransferClassifier, TransferRegressor
from tlstream.store.parts import Contents, pack, read_part
from tlstream.store.records.record import RECORDS
from tlstream.store.records.tree import restore

SET_BY_SCIKIT_LEARN = {"n_features_in_", "feature_names_in_"}


def assigned(cls):
    """The attributes that a class and its bases in this package ever give their instances."""
    found = set(getattr(cls, "__dataclass_fields__", ()))
    for base in (base for base in cls.__mro__ if base.__module__.startswith("tlstream.")):
        for node in ast.walk(ast.parse(inspect.getsource(base))):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                found.add(node.attr)
    return found


def test_each_record_has_a_field_for_every_attribute_that_its_class_can_set():
    wrong = {}
    for name, record in RECORDS.items():
        cls = resolve_name(record.binds)
        assert f"{cls.__module__}:{cls.__qualname__}" == record.binds
        bound = {field.attribute for field in record.fields.values()} | record.unstored
        wrong[name] = (assigned(cls) ^ bound) - SET_BY_SCIKIT_LEARN
    assert not {name: attributes for name, attributes in wrong.items() if attributes}


def holds(value, kind):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(holds(value, option) for option in arguments)
    if origin is Annotated:
        return isinstance(value, np.ndarray) and value.dtype.kind in arguments[1]
    if origin and not isinstance(value, origin):
        return False
    if origin is dict:
        return all(holds(key, arguments[0]) and holds(item, arguments[1]) for key, item in value.items())
    if origin is tuple and ... not in arguments:
        return len(value) == len(arguments) and all(map(holds, value, arguments))
    if origin:
        return all(holds(item, arguments[0]) for item in value)
    return kind is Any or isinstance(value, {int: Integral, float: Real, bool: bool | np.bool_}.get(kind, kind))


def test_every_record_is_kept_and_its_fields_hold_their_types(current):
    seen, wrong = set(), {}
    hints = {name: get_type_hints(record, include_extras=True) for name, record in RECORDS.items()}

    def check(node, fields):
        seen.add(name := node["record"])
        wrong.update({(name, key): value for key, value in fields.items() if not holds(value, hints[name][key])})
        return RECORDS[name]()

    for kept in current:
        manifest = kept.store.manifest(kept.store.latest())
        for name in manifest["parts"].keys() - {"ledger", "rejects"}:
            contents = Contents(read_part(kept.store, manifest, name))
            restore(contents.tree, contents.leaf, check)
    assert not wrong
    assert seen == RECORDS.keys()


def test_the_docs_list_the_records_as_they_are_declared():
    """`python -m benchmarks.records` writes the list."""
    assert reference() in (Path(__file__).parents[2] / "docs" / "snapshots.md").read_text()


@pytest.mark.parametrize(
    ("model", "label"),
    [(TransferClassifier(), "side"), (TransferRegressor(site="site"), "height")],
    ids=["class", "sites"],
)
def test_no_learner_changes_in_place_an_array_that_a_commit_would_skip(model, label, monkeypatch):
    monkeypatch.setattr("tlstream.store.parts.OWN_FILE_BYTES", 1)
    table, known, start = kinds.branches(1100, 0), set(), 0
    X, y = table.select(["x", "y", "site"]), table[label].to_numpy()
    steps = [(500, 0), (200, None), (1, -1), (40, -1), (1, -1), (1, -1), (20, 0), (300, -1), (1, -1), (30, None)]
    for size, domain in steps:
        rows, start = slice(start, start + size), start + size
        labels = {} if domain is None else {"y": y[rows], "ids": np.arange(start - size, start)}
        model.partial_fit(X[rows], sample_domain=-1 if domain is None else domain, **labels)
        quick = pack(model, known)
        assert quick.root == pack(model).root
        known |= quick.files.keys()
