"""Turn JSON records into a table. JSON Lines files, Kafka and HTTP all come through here.

A bad record costs only itself. A key whose values differ in type becomes a column of text, which the schema then
judges value by value.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from tlstream.tables.limits import MAX_COLUMNS, MAX_JSON_DEPTH, MAX_RECORD_BYTES

Parsed = tuple[pa.Table, np.ndarray, list[tuple[int, str]]]

_SPARE_CELLS = 2**23
"""Records that each bring keys of their own would make a table grow with the square of their number."""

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
    records: list[Any] = []
    origins: list[int] = []
    rejects: list[tuple[int, str]] = []
    for index, message in enumerate(messages):
        if len(message) > MAX_RECORD_BYTES:
            rejects.append((index, f"longer than {MAX_RECORD_BYTES >> 20} MiB"))
            continue
        try:
            value = orjson.loads(message)
        except orjson.JSONDecodeError:
            try:
                value = orjson.loads(_mended(message))
            except orjson.JSONDecodeError:
                rejects.append((index, "not valid JSON"))
                continue
        if type(value) is list:
            records += value
            origins += [index] * len(value)
        else:
            records.append(value)
            origins.append(index)
    table, rows, refused = tabulate(records)
    rejects += [(origins[row], reason) for row, reason in refused]
    return table, np.array(origins, np.int64)[rows], sorted(rejects)


def _mended(message: bytes) -> bytes:
    """Python's `json` writes NaN for a missing number, which JSON lacks. Text inside strings stays as it is."""
    message = message.removeprefix(b"\xef\xbb\xbf")
    if b"NaN" not in message:
        return message
    return re.sub(rb'("(?:[^"\\]|\\.)*+"?)|NaN', lambda found: found[1] or b"null", message, flags=re.DOTALL)


def tabulate(records: list[Any]) -> Parsed:
    """Return a table of the usable records, their places in `records`, and (place, reason) for the others."""
    refused = {}
    if set(map(type, records)) - {dict}:
        refused = {row: "not a JSON object" for row, record in enumerate(records) if not isinstance(record, dict)}
    while True:
        rows = [row for row in range(len(records)) if row not in refused] if refused else range(len(records))
        spread = _Spread([records[row] for row in rows] if refused else records)
        if not spread.refused:
            break
        refused |= {rows[row]: reason for row, reason in spread.refused.items()}
    # Without a column, a table cannot say how many empty records it holds.
    table = (
        pa.Table.from_arrays(spread.columns, spread.names) if spread.names else pa.table([pa.nulls(len(rows))], [""])
    )
    return table, np.array(rows, np.int64), sorted(refused.items())


class _Spread:
    """The columns of some objects, or the objects that stand in the way."""

    def __init__(self, objects: list[dict[Any, Any]]) -> None:
        self.found: dict[str, list[Any]] = {}
        self.kinds: dict[str, set[type]] = {}
        self.refused: dict[int, str] = {}
        if objects:
            self._add(objects)
        self.names = list(self.found)
        self.columns = [] if self.refused else [typed_column(self.found[name], self.kinds[name]) for name in self.names]

    def _add(self, objects: list[dict[Any, Any]]) -> None:
        if self._gather(objects) and any(dict in kinds or list in kinds for kinds in self.kinds.values()):
            flat = []
            for row, record in enumerate(objects):
                try:
                    flat.append(_flat(record, "", 1, {}))
                except RecursionError:
                    self.refused[row] = f"nested more than {MAX_JSON_DEPTH} deep"
            if not self.refused and any(dict in kinds for kinds in self.kinds.values()):
                self._gather(flat)

    def _gather(self, objects: list[dict[Any, Any]]) -> bool:
        names = list(objects[0])
        sizes = list(map(len, objects))
        try:
            if not 1 < len(names) == max(sizes) <= MAX_COLUMNS:
                raise KeyError
            cells = list(chain.from_iterable(map(itemgetter(*names), objects)))
            columns = [cells[place :: len(names)] for place in range(len(names))]
        except KeyError:  # The records differ in their keys.
            uses = Counter(chain.from_iterable(objects))
            room = min(MAX_COLUMNS, (_SPARE_CELLS + 4 * sum(sizes)) // len(objects))
            if len(uses) > room:
                usual = {name for name, _ in uses.most_common(room)}
                reason = "too many keys that other records lack"
                self.refused = {row: reason for row, record in enumerate(objects) if not usual.issuperset(record)}
                return False
            names = list(uses)
            columns = [[record.get(name) for record in objects] for name in names]
        self.found = dict(zip(map(str, names), columns, strict=True))
        self.kinds = {name: set(map(type, column)) for name, column in self.found.items()}
        return True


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
    return pa.array([_as_text(item) for item in items], pa.string())


def _as_text(item: Any) -> str | None:
    if item is None or isinstance(item, str):
        return item
    if isinstance(item, bool | list | dict | np.ndarray):
        return orjson.dumps(item, default=str, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS).decode()
    return str(item)
