"""Kafka Connect's `schema`/`payload` envelope and logical types, and Debezium's change events."""

from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import orjson

MARKERS = frozenset({"payload", "op", "__deleted"})
"""A record with none of these keys is a plain row."""

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1)
_OPERATIONS = ("c", "r", "u", "d", "t", "m")
"""Create, read in a snapshot, update, delete, truncate, and a message in the database's log."""


def decimal(unscaled: Any, scale: int) -> Any:
    """From big-endian bytes, which JSON spells in base64. A converter may be set to write the number itself."""
    if not isinstance(unscaled, str | bytes):
        return unscaled
    digits = int.from_bytes(b64decode(unscaled) if isinstance(unscaled, str) else unscaled, signed=True)
    return float(Decimal(digits).scaleb(-scale)) if scale else digits


def instant(microseconds: float) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def _day(days: int) -> date:
    return (_EPOCH + timedelta(days)).date()


LOGICAL_TYPES: dict[str, Convert] = {
    "org.apache.kafka.connect.data.Date": _day,
    "org.apache.kafka.connect.data.Time": lambda count: instant(count * 1000).time(),
    "org.apache.kafka.connect.data.Timestamp": lambda count: instant(count * 1000).replace(tzinfo=UTC),
    "io.debezium.time.Date": _day,
    "io.debezium.time.Time": lambda count: instant(count * 1000).time(),
    "io.debezium.time.MicroTime": lambda count: instant(count).time(),
    "io.debezium.time.NanoTime": lambda count: instant(count // 1000).time(),
    "io.debezium.time.Timestamp": lambda count: instant(count * 1000),
    "io.debezium.time.MicroTimestamp": instant,
    "io.debezium.time.NanoTimestamp": lambda count: instant(count // 1000),
    "io.debezium.data.VariableScaleDecimal": lambda parts: decimal(parts["value"], parts["scale"]),
}
"""By the name in a Connect schema, what turns a number or bytes into the value that it stands for."""


def _converter(schema: Any) -> Convert | None:
    """None if values of this schema are right as they are."""
    if schema.get("name") == "org.apache.kafka.connect.data.Decimal":
        return lambda value: decimal(value, int(schema["parameters"]["scale"]))
    if schema.get("name") in LOGICAL_TYPES:
        return LOGICAL_TYPES[schema["name"]]
    fields = {field["field"]: convert for field in schema.get("fields") or () if (convert := _converter(field))}

    def convert_fields(record: dict[str, Any]) -> dict[str, Any]:
        return record | {name: fields[name](record[name]) for name in fields if record.get(name) is not None}

    return convert_fields if fields else None


class Envelopes:
    """Opens Connect's envelopes. Each repeats its schema, so the last one's conversions are kept."""

    def __init__(self) -> None:
        self._schema: Any = None
        self._convert: Convert | None = None

    def payload(self, record: Any) -> Any:
        """What an envelope holds, or else the record itself. Raises ValueError if it does not fit its schema.

        >>> day = {"field": "day", "type": "int32", "name": "io.debezium.time.Date"}
        >>> Envelopes().payload({"schema": {"type": "struct", "fields": [day]}, "payload": {"day": 365}})
        {'day': datetime.date(1971, 1, 1)}
        """
        if type(record) is not dict or record.keys() != {"schema", "payload"}:
            return record
        schema, payload = record["schema"], record["payload"]
        if schema is not None and type(schema) is not dict:
            return record
        try:
            if schema != self._schema:
                self._schema, self._convert = schema, _converter(schema or {})
            return self._convert(payload) if self._convert and payload is not None else payload
        except (AttributeError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
            raise ValueError from error


def changed_rows(record: Any) -> list[Any] | None:
    """The row as a change event leaves it: none after a delete. None if the record is no such event.

    >>> changed_rows({"op": "u", "before": {"pH": 3.2}, "after": {"pH": 3.4}})
    [{'pH': 3.4}]
    >>> changed_rows({"op": "d", "before": {"pH": 3.4}, "after": None}), changed_rows({"op": "u", "after": 3})
    ([], None)
    """
    if type(record) is not dict:
        return None
    if "__deleted" in record:  # Debezium's ExtractNewRecordState has flattened the event.
        row = {name: value for name, value in record.items() if not name.startswith("__")}
        return [] if record["__deleted"] in ("true", True) else [row]
    parts = (record.get(name) for name in ("after", "before", "source"))
    if record.get("op") not in _OPERATIONS or dict not in map(type, parts):
        return None
    if record["op"] in ("d", "t", "m"):
        return []
    if "after" not in record:
        return None
    # The connector for MongoDB sends a document as text.
    return [orjson.loads(after) if isinstance(after := record["after"], str) else after]
