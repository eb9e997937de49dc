"""Checking posted labels against the latest version."""

import difflib
import re
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.query.labelling.view import View
from tlstream.store.waiting.columns import NO_ROW
from tlstream.store.waiting.keys import keys_of
from tlstream.store.waiting.posts import PostedLabel
from tlstream.tables.frames import flattened, to_arrow
from tlstream.tables.limits import MAX_CLASSES
from tlstream.tables.names import resolve

MOST_POSTED = 10_000
ROW = "row"
"""The optional field that ties a label to the very row that was shown."""
QUOTED_CHARACTERS = 100


class UnknownId(InputError):
    """No waiting row has the id."""


class UnknownClass(InputError):
    """The label is none of the job's classes, and was not said to be new."""


def checked(view: View, records: list[dict[str, Any]], *, new_class: bool) -> list[PostedLabel]:
    """The records as labels of rows, or an error for the first that is none."""
    schema, wanted = view.schema, [view.schema.id_name, *view.schema.labels]
    if not isinstance(records, list) or not records or not all(isinstance(record, dict) for record in records):
        raise InputError(f"give a list of records, each with {' and '.join(map(repr, wanted))}")
    if len(records) > MOST_POSTED:
        raise InputError(f"there are {len(records):,} labels, and the limit is {MOST_POSTED:,}; post them in parts")
    fields = [_fields(record, wanted, number) for number, record in enumerate(records)]
    encoded = schema.encode(to_arrow(fields))
    for number, reason in encoded.bad.items():
        refusal = UnknownClass if schema.task == "classify" else InputError
        raise refusal(f"record {number}: {reason}: {_quoted(fields[number][schema.labels[0]])}")
    undone = np.array([all(one[name] is None for name in schema.labels) for one in fields])
    for number in np.flatnonzero(~undone & ~encoded.labelled).tolist():
        raise InputError(
            f"record {number}: {_quoted(fields[number][schema.labels[0]])} is no label; null takes one back"
        )
    if encoded.ids is None or encoded.ids.null_count:
        raise InputError(f"a record's {schema.id_name!r} is empty")
    ids = encoded.ids.cast(pa.string())
    rows, reused = _rows(view, ids, [None if ROW in wanted else record.get(ROW) for record in records])
    if schema.task == "classify":
        _check_classes(view, [schema.label_text(label) for label in np.unique(encoded.y[~undone])], new_class)
    labels = [None if undo else label for undo, label in zip(undone, encoded.y.tolist(), strict=True)]
    return list(map(PostedLabel, ids.to_pylist(), rows.tolist(), reused.tolist(), labels))


def _fields(record: dict[str, Any], wanted: list[str], number: int) -> dict[str, Any]:
    if any(isinstance(value, dict) for value in record.values()):
        record = record | flattened(to_arrow([record])).to_pylist()[0]
    fields = {}
    for name in wanted:
        if (found := name if name in record else resolve(name, list(record))) is None:
            raise InputError(f"record {number} has no {name!r}; each needs {' and '.join(map(repr, wanted))}")
        if isinstance(record[found], dict | list):
            raise InputError(f"record {number}: {name!r} must be one value")
        fields[name] = record[found]
    return fields


def _rows(view: View, ids: pa.Array, shown: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each id's row, and whether the id had named another before it."""
    room, keys = view.room, keys_of(ids)
    room.offers.refresh()
    rows, reused = room.named_by(keys), np.zeros(len(keys), bool)
    for place in np.flatnonzero(rows == NO_ROW).tolist():
        raise UnknownId(f"no waiting row has the id {_quoted(ids[place].as_py())}")
    latest = rows.copy()
    for place, text in enumerate(shown):
        if text is not None:
            rows[place] = int(text) % 2**64 if re.fullmatch("[0-9]{1,20}", str(text)) else NO_ROW
    found, waiting = room.fetch(keys, rows, ["key", "reused"])
    here = rows == latest
    if waiting:
        here[found], reused[found] = waiting["key"].to_numpy() == keys[found], waiting["reused"].to_numpy()
    for place in np.flatnonzero(~here).tolist():
        raise UnknownId(f"the id {_quoted(ids[place].as_py())} has no waiting row {_quoted(shown[place])}")
    return rows, reused


def _check_classes(view: View, posted: list[str], new_class: bool) -> None:
    classes = view.classes()
    new = [name for name in posted if name not in classes]
    if new and not new_class:
        near = difflib.get_close_matches(new[0], classes, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise UnknownClass(f"{_quoted(new[0])} is not one of the job's classes.{hint} If it is a new one, say so.")
    if len(classes) + len(new) > MAX_CLASSES:
        raise UnknownClass(f"{_quoted(new[-1])} would be one class too many; the limit is {MAX_CLASSES}")


def _quoted(value: Any) -> str:
    return repr(value)[:QUOTED_CHARACTERS]
