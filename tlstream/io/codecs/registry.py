"""A client of Confluent's Schema Registry, and of those that copy its API."""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import orjson

from tlstream.errors import UnreachableError
from tlstream.io.codecs.frames import PREFIX_BYTES, Codec, Unreadable, refusing

UNKNOWN_SECONDS = 5.0
"""How long an id stays unknown without asking again. A flood of bad messages must not flood the registry."""

_NO_SUCH_SCHEMA = 40403
"""The registry's own error code. A bare 404 may be a proxy's, or a wrong address."""

Get = Callable[[str], tuple[int, Any]]
"""From a path to the status and the JSON of the registry's answer."""


class Registry:
    """Gives the codec for a schema's id. A schema never changes, so each is fetched once.

    Only the registry's own word that it lacks a schema costs a message. Any other failure is an UnreachableError.
    """

    def __init__(self, url: str, get: Get) -> None:
        self._url, self._get = url, get
        self._codecs: dict[int, Codec] = {}
        self._unknown: dict[int, float] = {}

    def codec(self, number: int) -> Codec:
        now = time.monotonic()
        if number not in self._codecs and self._unknown.get(number, 0) <= now:
            if found := self._schema(f"/schemas/ids/{number}"):
                self._codecs[number] = self._compiled(number, found)
            else:
                self._unknown = {key: until for key, until in self._unknown.items() if until > now}
                self._unknown[number] = now + UNKNOWN_SECONDS
        return self._codecs.get(number) or refusing("its schema's id is not in the registry")

    def _schema(self, path: str) -> Any:
        status, found = self._get(path)
        if status == 200 and isinstance(found, dict) and isinstance(found.get("schema"), str):
            # By default Protobuf comes as source text, which only a compiler could read.
            as_text = found.get("schemaType") == "PROTOBUF" and "?" not in path
            return self._schema(f"{path}?format=serialized") if as_text else found
        if status == 404 and isinstance(found, dict) and found.get("error_code") == _NO_SUCH_SCHEMA:
            return None
        advice = "--kafka-registry-user and its password" if status in (401, 403) else "--kafka-registry"
        raise UnreachableError(
            f"the schema registry at {self._url} answers {status}, and no schema, for {path}. Check {advice}."
        )

    def _with_references(self, name: str, schema: Any, texts: dict[str, str]) -> dict[str, str]:
        """The texts of a schema and of all that it refers to, each after those that it needs."""
        for reference in schema.get("references") or ():
            if reference["name"] not in texts:
                path = f"/subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
                self._with_references(reference["name"], self._schema(path), texts)
        texts[name] = schema["schema"]
        return texts

    def _compiled(self, number: int, schema: Any) -> Codec:
        kind = schema.get("schemaType") or "AVRO"
        if kind == "JSON":
            return framed_json
        texts = self._with_references(f"schema-{number}", schema, {})
        try:
            if kind == "PROTOBUF":
                from tlstream.io.codecs.protobuf import ProtobufCodec

                return ProtobufCodec(texts)
            from tlstream.io.codecs.avro import AvroCodec

            return AvroCodec(list(texts.values()))
        except Exception as error:  # Each library has errors of its own.
            hint = " The registry must support format=serialized." if kind == "PROTOBUF" else ""
            raise UnreachableError(
                f"schema {number} of the registry at {self._url} cannot be read as {kind} ({str(error)[:200]}).{hint}"
            ) from None


def framed_json(messages: list[bytes], otherwise: str = "not valid JSON") -> list[Any]:
    values = []
    for message in messages:
        try:
            values.append(orjson.loads(message[PREFIX_BYTES:]))
        except orjson.JSONDecodeError:
            values.append(Unreadable(otherwise))
    return values
