"""Turn JSON records into a table. JSON Lines files, Kafka and HTTP all come through here.

A bad record costs only itself. A key whose values differ in type becomes a column of text, which the schema then
judges value by value.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from tlstream.tables.limits import MAX_COLUMNS, MAX_JSON_DEPTH, MAX_RECORD_BYTES
from tlstream.tables.values import as_text

Parsed = tuple[pa.Table, np.ndarray, list[tuple[int, str]]]

_SPARE_CELLS = 2**24
"""Records that each bring keys of their own would make a table grow with the square of their number."""

_CACHED_RECORDS = 1024
"""The Python objects of more records fall out of the processor's cache before they are read."""

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN', re.DOTALL)
_TYPES = {
    frozenset(): pa.null(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({int}): pa.int64(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
}


def parse_records(messages: Sequence[bytes]) -> Parsed:
    """Return the rows, the message that each came from, and (message, reason) for each record that is no row.

    A message is a JSON object or an array of objects.

    >>> table, origins, rejects = parse_records([b'[{"a": 1}, {"a": 2}]', b"{", b'{"a": 0.5}'])
    >>> table["a"].to_pylist(), origins.tolist(), rejects
    ([1.0, 2.0, 0.5], [0, 0, 2], [(1, 'not valid JSON')])
    """
    if len(messages) <= _CACHED_RECORDS:
        return _parse(messages, 0)
    starts = range(0, len(messages), _CACHED_RECORDS)
    tables, origins, rejects = zip(*(_parse(messages[at : at + _CACHED_RECORDS], at) for at in starts), strict=True)
    if len(set().union(*(table.column_names for table in tables))) * sum(map(len, tables)) <= _SPARE_CELLS:
        with suppress(pa.ArrowException):  # The pieces disagree on a column's type.
            return (
                pa.concat_tables(tables, promote_options="permissive"),
                np.concatenate(origins),
                list(chain(*rejects)),
            )
    return _parse(messages, 0)


def _parse(messages: Sequence[bytes], first: int) -> Parsed:
    records: list[Any] = []
    # The parser itself is quick enough that a loop around it would show.
    unread = map(orjson.loads if max(map(len, messages), default=0) <= MAX_RECORD_BYTES else _mended, messages)
    while len(records) < len(messages):
        try:
            records.extend(unread)
        except orjson.JSONDecodeError:
            records.append(_mended(messages[len(records)]))
    origins = np.arange(first, first + len(records))
    if list in set(map(type, records)):
        groups = [record if type(record) is list else (record,) for record in records]
        records, origins = list(chain.from_iterable(groups)), origins.repeat(list(map(len, groups)))
    table, rows, refused = tabulate(records)
    rejects = [
        (int(origins[row]), records[row].reason if type(records[row]) is _Fault else why) for row, why in refused
    ]
    return table, origins[rows], rejects


class _Fault(NamedTuple):
    reason: str


def _mended(message: bytes) -> Any:
    """A second try. Python's `json` writes NaN for a missing number, which JSON lacks."""
    if len(message) > MAX_RECORD_BYTES:
        return _Fault(f"longer than {MAX_RECORD_BYTES >> 20} MiB")
    message = message.removeprefix(b"\xef\xbb\xbf")
    if b"NaN" in message:
        message = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", message)
    try:
        return orjson.loads(message)
    except orjson.JSONDecodeError:
        return _Fault("not valid JSON")


class _Refused(Exception):
    """Some objects stand in the way of a table."""

    def __init__(self, rows: Iterable[int], reason: str) -> None:
        self.rows, self.reason = list(rows), reason


def tabulate(records: list[Any]) -> Parsed:
    """Return a table of the usable records, their places in `records`, and (place, reason) for the others."""
    rows = np.arange(len(records))
    rejects: list[tuple[int, str]] = []
    while True:
        try:
            columns = _columns(records) if records else {}
            break
        except _Refused as refused:
            rejects += [(row, refused.reason) for row in rows[refused.rows].tolist()]
            kept = np.delete(np.arange(len(rows)), refused.rows)
            records, rows = [records[place] for place in kept], rows[kept]
    # Without a column, a table cannot say how many empty records it holds.
    columns = columns or ({"": pa.nulls(len(rows))} if len(rows) else {})
    return pa.Table.from_arrays(list(columns.values()), list(map(str, columns))), rows, sorted(rejects)


def _columns(records: list[Any], flat: bool = False) -> dict[Any, pa.Array]:
    if set(map(type, records)) != {dict}:
        strays = [row for row, record in enumerate(records) if not isinstance(record, dict)]
        if strays:
            raise _Refused(strays, "not a JSON object")
    columns = {}
    for name, items in _by_key(records):
        kinds = set(map(type, items))
        if not flat and (dict in kinds or list in kinds):
            return _columns(_flattened(records), flat=True)
        columns[name] = typed_column(items, kinds)
    return columns


def _by_key(records: list[dict[Any, Any]]) -> Iterator[tuple[Any, list[Any]]]:
    """Each key, in the order they appear, with its value in each record."""
    names = list(records[0])
    if 1 < len(names) == max(map(len, records)) <= MAX_COLUMNS:
        with suppress(KeyError):
            cells = list(chain.from_iterable(map(itemgetter(*names), records)))
            return ((name, cells[place :: len(names)]) for place, name in enumerate(names))
    uses = Counter(chain.from_iterable(records))
    excess = len(uses) - min(MAX_COLUMNS, (_SPARE_CELLS + 4 * uses.total()) // len(records))
    if excess > 0:
        blame = np.array([sum(1 / uses[name] for name in record) for record in records])
        worst = np.argsort(-blame, kind="stable")
        count = max(np.searchsorted(blame[worst].cumsum(), excess - 1e-6) + 1, np.sum(blame > 0.9 * blame.max()))
        raise _Refused(worst[:count], "too many keys that other records lack")
    return ((name, [record.get(name) for record in records]) for name in uses)


def _flattened(records: list[dict[Any, Any]]) -> list[dict[str, Any]]:
    flat, deep = [], []
    for row, record in enumerate(records):
        try:
            flat.append(_flat(record, "", 1, {}))
        except RecursionError:
            deep.append(row)
    if deep:
        raise _Refused(deep, f"nested more than {MAX_JSON_DEPTH} deep")
    return flat


def _flat(record: dict[Any, Any], prefix: str, depth: int, flat: dict[str, Any]) -> dict[str, Any]:
    if depth > MAX_JSON_DEPTH:
        raise RecursionError
    for name, value in record.items():
        if type(value) is dict:
            _flat(value, f"{prefix}{name}.", depth + 1, flat)
            continue
        if type(value) is list:
            _check_depth(value, depth + 1)
        if value is not None or f"{prefix}{name}" not in flat:
            flat[f"{prefix}{name}"] = value
    return flat


def _check_depth(items: Any, depth: int) -> None:
    if depth > MAX_JSON_DEPTH:
        raise RecursionError
    if not {list, dict}.isdisjoint(map(type, items)):
        for item in items:
            if type(item) in (list, dict):
                _check_depth(item.values() if type(item) is dict else item, depth + 1)


def typed_column(items: list[Any], kinds: set[type] | None = None) -> pa.Array:
    """Python values as an array of their one type, or else as text."""
    known = frozenset(set(map(type, items)) if kinds is None else kinds) - {type(None)}
    try:
        if known in _TYPES:
            return pa.array(items, _TYPES[known])
        if known == {list}:
            inner = frozenset(map(type, chain.from_iterable(filter(None, items)))) - {type(None)}
            if inner in _TYPES:
                return pa.array(items, pa.list_(_TYPES[inner]))
        elif known.isdisjoint({bool, str, list, dict}):
            return pa.array(items)
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([as_text(item) for item in items], pa.string())
