"""Avro messages, by fastavro."""

import io
import json
from contextlib import suppress
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from tlstream.io.codecs.connect import LOGICAL_TYPES, decimal
from tlstream.io.codecs.frames import PREFIX_BYTES, Unreadable

_DECIMAL = "tlstream.decimal"

LOGICAL_READERS.update(
    {
        f"{kind}-{name}": lambda value, *_, convert=convert: convert(value)
        for name, convert in LOGICAL_TYPES.items()
        for kind in ("int", "long", "record")
    }
    | {
        f"{kind}-{_DECIMAL}": lambda value, schema, _: decimal(value, (schema or {}).get("scale", 0))
        for kind in ("bytes", "fixed")
    }
)


class AvroCodec:
    """A `Codec` for the last of `schemas`. Those before it are the ones that it refers to."""

    def __init__(self, schemas: list[str]) -> None:
        *references, own = (json.loads(text, object_hook=_with_logical_type) for text in schemas)
        named: dict[str, Any] = {}
        for reference in references:
            fastavro.parse_schema(reference, named)
        message = _record(
            "Message", prefix={"type": "fixed", "name": "TlstreamPrefix", "size": PREFIX_BYTES}, value=own
        )
        self._batch = fastavro.parse_schema(_record("Batch", messages={"type": "array", "items": message}), named)

    def __call__(self, messages: list[bytes]) -> list[Any]:
        """Messages laid end to end are an Avro array, which one call reads far faster than many calls would."""
        data = io.BytesIO()
        fastavro.schemaless_writer(data, "long", len(messages))
        data.writelines([*messages, b"\0"])
        data.seek(0)
        with suppress(Exception):  # fastavro has no error of its own for damage.
            batch: Any = fastavro.schemaless_reader(data, self._batch)
            # A message that is too short or too long would put the next one's prefix out of place.
            prefixes = [each["prefix"] for each in batch["messages"]]
            if prefixes == [messages[0][:PREFIX_BYTES]] * len(messages) and not data.read(1):
                return [each["value"] for each in batch["messages"]]
        if len(messages) == 1:
            return [Unreadable("an Avro message that does not fit its schema")]
        return self(messages[: len(messages) // 2]) + self(messages[len(messages) // 2 :])


def _record(name: str, /, **fields: Any) -> dict[str, Any]:
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": f"Tlstream{name}", "fields": listed}


def _with_logical_type(schema: dict[str, Any]) -> dict[str, Any]:
    """Have each value come as it would from Connect's JSON: a decimal as a number, and a UUID as text."""
    if schema.get("connect.name") in LOGICAL_TYPES:
        return schema | {"logicalType": schema["connect.name"]}
    if schema.get("logicalType") == "decimal":
        return schema | {"logicalType": _DECIMAL}
    if schema.get("logicalType") == "uuid":
        del schema["logicalType"]
    return schema
