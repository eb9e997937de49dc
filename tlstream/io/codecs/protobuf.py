"""Protobuf messages, by Google's library and the descriptors that a registry serves."""

import io
import re
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, time
from importlib import import_module
from operator import attrgetter
from typing import Any

import fastavro
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from tlstream.io.codecs.connect import Convert, decimal, instant
from tlstream.io.codecs.frames import PREFIX_BYTES, Unreadable

_GOOGLE = re.compile(r"google/protobuf/(\w+)\.proto")
_BUILT_IN = {
    "confluent/type/decimal.proto": ("confluent.type.Decimal", "bytes value, uint32 precision, int32 scale"),
    "google/type/date.proto": ("google.type.Date", "int32 year, int32 month, int32 day"),
    "google/type/timeofday.proto": ("google.type.TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos"),
    "google/type/money.proto": ("google.type.Money", "string currency_code, int64 units, int32 nanos"),
    "google/type/latlng.proto": ("google.type.LatLng", "double latitude, double longitude"),
}
"""Registries know these files by heart, and so do not serve them. Each has one message, with fields from 1 up."""
_MEANINGS: dict[str, Convert] = {
    "confluent.type.Decimal": lambda it: decimal(it.value, it.scale),
    "google.protobuf.Duration": lambda it: it.seconds + it.nanos / 1e9,
    "google.protobuf.Timestamp": lambda it: instant(it.seconds * 10**6 + it.nanos // 1000).replace(tzinfo=UTC),
    "google.type.Date": lambda it: date(it.year, it.month, it.day),
    "google.type.Money": lambda it: {"currency_code": it.currency_code, "amount": it.units + it.nanos / 1e9},
    "google.type.TimeOfDay": lambda it: time(it.hours, it.minutes, it.seconds, it.nanos // 1000),
}


class ProtobufCodec:
    """A `Codec` for the last of `files`, which are descriptors in base64 by the names that they are imported as."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files, self._pool = files, DescriptorPool()
        self._added: dict[str, FileDescriptorProto] = {}
        self._own = self._add(list(files)[-1])
        self._readers: dict[str, Convert] = {}
        self._classes: dict[tuple[int, ...], Any] = {}

    def __call__(self, messages: list[bytes]) -> list[Any]:
        return [self._decode(message) for message in messages]

    def _decode(self, message: bytes) -> Any:
        try:
            path, start = _message_path(message)
            if path not in self._classes:
                self._classes[path] = GetMessageClass(self._descriptor(path))
            kind = self._classes[path]
            return self._reader(kind.DESCRIPTOR)(kind.FromString(message[start:]))
        except (DecodeError, EOFError, LookupError, ValueError, ArithmeticError, RecursionError):
            return Unreadable("a Protobuf message that does not fit its schema")

    def _add(self, name: str) -> FileDescriptorProto:
        if name not in self._added:
            self._added[name] = file = self._find(name)
            file.name = name
            for dependency in file.dependency:
                self._add(dependency)
            self._pool.Add(file)
        return self._added[name]

    def _find(self, name: str) -> FileDescriptorProto:
        if google := _GOOGLE.fullmatch(name):
            module = import_module(f"google.protobuf.{google[1]}_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        if name in self._files:
            return FileDescriptorProto.FromString(b64decode(self._files[name], validate=True))
        # Any other, such as confluent/meta.proto, is taken to hold only options, which decoding does not need.
        file = FileDescriptorProto(syntax="proto3")
        if name in _BUILT_IN:
            full_name, fields = _BUILT_IN[name]
            file.package, _, short_name = full_name.rpartition(".")
            message = file.message_type.add(name=short_name)
            for number, (kind, field) in enumerate(map(str.split, fields.split(",")), 1):
                message.field.add(name=field, number=number, type=getattr(FieldDescriptorProto, f"TYPE_{kind.upper()}"))
        return file

    def _descriptor(self, path: tuple[int, ...]) -> Any:
        names, choices = [self._own.package], self._own.message_type
        for index in path:
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))

    def _reader(self, descriptor: Any) -> Convert:
        """What turns a message into a record. Google's MessageToDict is slow, and spells whole numbers as text."""
        name = descriptor.full_name
        if name not in self._readers:
            if descriptor.file.name == "google/protobuf/wrappers.proto":
                self._readers[name] = attrgetter("value")
            else:
                fields = [(field.name, self._field_reader(field)) for field in descriptor.fields]
                self._readers[name] = _MEANINGS.get(name, lambda it: {key: read(it) for key, read in fields})
        return self._readers[name]

    def _field_reader(self, field: Any) -> Convert:
        """A field that can tell that it is unset is then missing. Any other is 0 or empty, as its sender meant."""
        get: Callable[[Any], Any] = attrgetter(field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = self._value_reader(field.message_type.fields_by_name["value"]) or _itself
            return lambda it: {str(key): entry(value) for key, value in get(it).items()}
        convert = self._value_reader(field)
        if field.is_repeated:
            return lambda it: list(map(convert or _itself, get(it)))
        read = (lambda it: convert(get(it))) if convert else get
        return (lambda it: read(it) if it.HasField(field.name) else None) if field.has_presence else read

    def _value_reader(self, field: Any) -> Convert | None:
        if field.enum_type:
            names = {value.number: value.name for value in field.enum_type.values}
            return lambda number: names.get(number) or str(number)
        # Looked up late, because a message may hold one of its own type.
        return (lambda it: self._reader(field.message_type)(it)) if field.message_type else None


def _itself(value: Any) -> Any:
    return value


def _message_path(message: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's messages this is, by its index at each depth, and where its bytes start."""
    if message[PREFIX_BYTES] == 0:  # Short for the first.
        return (0,), PREFIX_BYTES + 1
    data = io.BytesIO(message)
    data.seek(PREFIX_BYTES)

    def number() -> Any:
        # These are zigzag numbers, as Avro's are.
        return fastavro.schemaless_reader(data, "long")

    return tuple(number() for _ in range(number())), data.tell()
