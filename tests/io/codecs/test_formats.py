"""Messages as Confluent's serialisers, Kafka Connect and Debezium write them."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import timestamp_pb2, wrappers_pb2
from google.type import date_pb2
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.registry import protobuf_class
from tlstream.errors import UnreachableError
from tlstream.io.kafka.consuming import Run
from tlstream.io.kafka.messages import Decoder
from tlstream.io.kafka.options import REGISTRY_PASSWORD, KafkaOptions

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
IMPORTS = " ".join(f'dependency: "{module.DESCRIPTOR.name}"' for module in (timestamp_pb2, wrappers_pb2, date_pb2))
protobuf_class(
    """name: "place.proto" package: "shop" syntax: "proto3"
    message_type { name: "Place" field { name: "city" number: 1 type: TYPE_STRING } }""",
    "shop.Place",
)
Order = protobuf_class(
    f"""name: "order.proto" package: "shop" syntax: "proto3" {IMPORTS} dependency: "place.proto"
    enum_type {{ name: "Size" value {{ name: "SMALL" number: 0 }} value {{ name: "LARGE" number: 1 }} }}
    message_type {{ name: "Other" }}
    message_type {{ name: "Outer" nested_type {{ name: "Order"
        field {{ name: "id" number: 1 type: TYPE_INT64 }}
        field {{ name: "size" number: 2 type: TYPE_ENUM type_name: ".shop.Size" }}
        field {{ name: "tip" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.DoubleValue" }}
        field {{ name: "at" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }}
        field {{ name: "due" number: 5 type: TYPE_MESSAGE type_name: ".google.type.Date" }}
        field {{ name: "place" number: 6 type: TYPE_MESSAGE type_name: ".shop.Place" }}
        field {{ name: "items" number: 7 type: TYPE_DOUBLE label: LABEL_REPEATED }}
    }} }}""",
    "shop.Outer.Order",
)


def record(name="Row", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def decoded(values, keys=None, **options):
    offsets = np.arange(len(values))
    run = Run((0, len(values)), offsets, offsets, keys or [None] * len(values), values)
    [block] = Decoder(KafkaOptions(**options)).blocks("t/0", run)
    return block


def test_avro_schemas_may_change_from_one_message_to_the_next(registry):
    old, new = (
        registry.writer("avro", record(x="int")),
        registry.writer("avro", record(x="double", y=["null", "string"])),
    )
    messages = [old({"x": 1}), new({"x": 2.5, "y": "a"}), b'{"x": 4}', old({"x": 3})] * 50
    registry.requests.clear()
    assert decoded(messages, registry=registry.url).table.to_pydict() == {
        "x": [1, 2.5, 4, 3] * 50,
        "y": [None, "a", None, None] * 50,
    }
    assert len(registry.requests) == 2


def test_avro_logical_types_and_references_give_the_values_that_were_meant(registry):
    place = registry.register("place", {"schema": json.dumps(record("shop.Place", city="string"))})
    schema = record(
        price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        due={"type": "int", "connect.name": "io.debezium.time.Date"},
        id={"type": "string", "logicalType": "uuid"},
        place="shop.Place",
    )
    write = registry.writer(
        "avro", Schema(json.dumps(schema), "AVRO", [SchemaReference("shop.Place", "place", place["version"])])
    )
    message = write({"price": Decimal("-12.50"), "at": NOON, "due": 365, "id": UUID(int=1), "place": {"city": "Oslo"}})
    assert decoded([message], registry=registry.url).table.to_pylist() == [
        {"price": -12.5, "at": NOON, "due": date(1971, 1, 1), "id": str(UUID(int=1)), "place.city": "Oslo"}
    ]


def test_protobuf_tells_a_zero_from_a_gap_and_follows_imports(registry):
    write = registry.writer("protobuf", Order)
    due, place = {"year": 2024, "month": 3, "day": 2}, {"city": "Oslo"}
    full = Order(id=2**60, size="LARGE", tip={"value": 0}, at=NOON, due=due, place=place, items=[1, 2])
    rows = decoded([write(full), write(Order())], registry=registry.url).table.to_pylist()
    assert [{key: value for key, value in row.items() if value is not None} for row in rows] == [
        {"id": 2**60, "size": "LARGE", "tip": 0, "at": NOON, "due": date(**due), "place.city": "Oslo", "items": [1, 2]},
        {"id": 0, "size": "SMALL", "items": []},
    ]


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_a_damaged_message_costs_only_itself(registry, kind):
    schema = record(id="long", note="string") if kind == "avro" else Order
    write = registry.writer(kind, schema)
    good = [write({"id": n, "note": "abc"} if kind == "avro" else Order(id=n, items=[1])) for n in range(8)]
    decoder = Decoder(KafkaOptions(registry=registry.url))

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(st.integers(0, 7), st.tuples(st.integers(5, 12), st.binary(max_size=12)), max_size=3))
    def check(edits):
        values = [each[: edits[n][0]] + edits[n][1] if n in edits else each for n, each in enumerate(good)]
        [block] = decoder.blocks("t/0", Run((0, 8), np.arange(8), np.arange(8), [None] * 8, values))
        found = dict(zip(block.positions.tolist(), block.table["id"].to_pylist(), strict=True))
        assert all(found[n] == n for n in range(8) if n not in edits)
        assert sorted([*found, *(reject.position for reject in block.rejects)]) == list(range(8))

    check()


def test_framed_json_needs_no_registry_and_avro_names_the_option(registry):
    messages = [registry.writer("json", {"title": "Row"})({"x": 1}), registry.writer("avro", record(x="int"))({"x": 2})]
    block = decoded(messages)
    assert block.table["x"].to_pylist() == [1]
    assert "--kafka-registry" in block.rejects[0].reason
    assert decoded(messages, registry=registry.url).table["x"].to_pylist() == [1, 2]


def test_only_the_registrys_own_word_rejects_a_message(registry, monkeypatch):
    message = registry.writer("avro", record(x="int"))({"x": 2})
    assert "not in the registry" in decoded([b"\0\0\0\0\7\2"], registry=registry.url).rejects[0].reason
    with pytest.raises(UnreachableError, match=r"404.*Check --kafka-registry\."):
        decoded([message], registry=f"{registry.url}/wrong")
    registry.login, access = "key:the-secret", {"registry": registry.url, "registry_user": "key"}
    monkeypatch.setenv(REGISTRY_PASSWORD, "wrong-secret")
    with pytest.raises(UnreachableError, match="--kafka-registry-user") as caught:
        decoded([message], **access)
    assert "wrong-secret" not in str(caught.value)
    monkeypatch.setenv(REGISTRY_PASSWORD, "the-secret")
    assert len(decoded([message], **access).table) == 1


def test_a_password_in_the_registrys_address_is_refused_without_being_repeated(cli):
    code, _, err = cli(
        "run", "--store=s", "--source=kafka://127.0.0.1:1/t", "--kafka-registry=http://me:hunter2@127.0.0.1:1"
    )
    assert (code, "no user, password" in err, "hunter2" in err) == (2, True, False)


def test_connects_logical_types_are_converted_inside_a_change_event():
    fields = [
        {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "at", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "due", "name": "io.debezium.time.Date"},
    ]
    after = {"price": "+x4=", "at": int(NOON.timestamp() * 10**6), "due": None}
    message = {"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": {"op": "c", "after": after}}
    assert decoded([json.dumps(message).encode()]).table.to_pylist() == [
        {"price": -12.5, "at": NOON.replace(tzinfo=None), "due": None}
    ]


@pytest.mark.parametrize("kind", ["json", "avro"])
def test_change_events_give_the_row_after_under_its_key_and_deletes_give_nothing(registry, kind):
    write = key = lambda value: json.dumps(value).encode()
    if kind == "avro":
        write = registry.writer(
            "avro", record("Event", before=["null", record(y="int")], after=["null", "Row"], op="string")
        )
        key = registry.writer("avro", record("Key", shop="string", number="int"))
    steps = [("r", None, {"y": 1}), ("u", {"y": 1}, {"y": 2}), ("d", {"y": 2}, None)]
    events = [write({"op": op, "before": before, "after": after}) for op, before, after in steps]
    block = decoded([None, *events, None], [key({"shop": "a", "number": 7})] * 5, registry=registry.url)
    assert (block.table.to_pydict(), block.rejects) == ({"y": [1, 2]}, [])
    assert (block.mends.tolist(), block.default_ids("t/0").to_pylist()) == ([True, True], ["a|7", "a|7"])


def test_a_table_whose_columns_merely_sound_like_an_envelope_is_left_alone():
    rows = [{"op": "u", "before": 1.5, "after": 2.5, "schema": "public", "payload": 3}]
    block = decoded([json.dumps(row).encode() for row in rows])
    assert (block.table.to_pylist(), block.mends) == (rows, None)
