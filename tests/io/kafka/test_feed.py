"""What `feed` sends, as a plain consumer sees it."""

import json
import time
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ConfigResource,
    ConfigResourceType,
    ResourcePattern,
    ResourceType,
)

from tests.broker import eventually
from tlstream.cli.main import main
from tlstream.errors import InputError
from tlstream.io.kafka.feed import feed
from tlstream.io.kafka.options import KafkaAccess
from tlstream.io.kafka.payloads import arrow_messages, json_messages, typed


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["feed", *map(str, arguments)])
    return ended.value.code


def test_a_csv_file_arrives_as_typed_json_with_its_ids_intact(broker, tmp_path, capsys):
    (file := tmp_path / "rows.csv").write_text(
        "order_id,serial,zip,big,count,pH,kind\n"
        "1.10,2.50,007,12345678901234567890,3,3.20,a\n"
        "1.1,2.5,120,12345678901234567891,,-1e-3,b\n"
        "too,many,cells,in,this,one,row,here\n"
    )
    name = f"made-{time.time_ns()}"
    assert command(file, broker.uri(name), "--create", "--partitions=2", "--format=json", "--id=serial") == 0
    messages = sorted(broker.received(name), key=lambda message: message.key, reverse=True)
    assert [message.value.decode() for message in messages] == [
        '{"order_id":"1.10","serial":"2.50","zip":"007","big":"12345678901234567890","count":3,"pH":3.2,"kind":"a"}',
        '{"order_id":"1.1","serial":"2.5","zip":"120","big":"12345678901234567891","count":null,"pH":-0.001,"kind":"b"}',
    ]
    assert "left out 1 of rows.csv's records, the first at 4" in capsys.readouterr().err


def test_a_topic_is_made_only_when_asked(broker, tmp_path, capsys):
    (file := tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    assert command(file, broker.uri("absent")) == 2
    assert "has no topic 'absent'" in capsys.readouterr().err


def test_arrow_messages_fit_the_topics_own_limit_and_fill_every_partition(broker):
    name = broker.topic(partitions=3, **{"max.message.bytes": "20000"})
    table = pa.table({"n": np.arange(20_000), "note": ["x" * (3000 if n % 997 == 0 else 1) for n in range(20_000)]})
    assert feed([table], broker.uri(name), KafkaAccess(), format="arrow") == 20_000
    messages = broker.received(name)
    assert pa.concat_tables(pa.ipc.open_stream(m.value).read_all() for m in messages).sort_by("n").equals(table)
    assert np.ptp(list(Counter(message.partition for message in messages).values())) <= 1
    with pytest.raises(InputError, match="one row makes a message of"):
        feed([pa.table({"note": ["x" * 30_000]})], broker.uri(name), KafkaAccess(), format="json")


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_on_a_compacted_topic_no_message_hides_another(broker, format):
    name = broker.topic(**{"cleanup.policy": "compact"})
    for _ in range(2):
        assert feed([pa.table({"n": [1, 1, 1]})], broker.uri(name), KafkaAccess(), format=format) == 3
    keys = [message.key for message in broker.received(name)]
    assert len(set(keys)) == len(keys) == {"json": 6, "arrow": 2}[format]


def test_the_right_to_write_is_enough(own_broker):
    name = own_broker.topic()
    topic = ResourcePattern(ResourceType.TOPIC, name)
    with own_broker.admin() as admin:
        admin.create_acls([ACL("User:*", "*", ACLOperation.WRITE, ACLPermissionType.ALLOW, topic)])
        settings = ConfigResource(ConfigResourceType.TOPIC, name)
        eventually(lambda: not admin.describe_configs([settings], config_filter="all")["topic"][name])
    assert feed([pa.table({"n": [1, 2]})], own_broker.uri(name), KafkaAccess()) == 2


def test_timestamps_keep_the_files_order_across_partitions_so_that_a_correction_wins(broker):
    name = broker.topic(partitions=3)
    feed([pa.table({"n": range(2000)})], broker.uri(name), KafkaAccess(), format="json")
    messages = sorted(broker.received(name), key=lambda message: (message.timestamp, message.partition))
    assert [json.loads(message.value)["n"] for message in messages] == list(range(2000))
    assert min(Counter(message.partition for message in messages).values()) > 400


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_a_rate_spreads_the_rows_over_time(broker, format):
    name = broker.topic()
    assert feed([pa.table({"n": range(300)})], broker.uri(name), KafkaAccess(), format=format, rate=500) == 300
    times = [message.timestamp for message in broker.received(name)]
    assert len(times) >= 12
    assert times[-1] - times[0] >= 400


def test_values_that_json_lacks_do_not_pass_for_others():
    table = pa.table({"x": [np.inf, np.nan], "at": pa.array([0, None], pa.timestamp("ns")), "list": [[1], []]})
    assert [json.loads(message) for message, _ in json_messages(table, 1000)] == [
        {"x": "inf", "at": "1970-01-01 00:00:00.000000000", "list": [1]},
        {"x": None, "at": None, "list": []},
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("0123456789.-+e", min_size=1, max_size=22), min_size=1, max_size=3))
def test_typing_keeps_an_ids_spelling_and_a_numbers_value(cells):
    table = typed(pa.table({"id": cells, "x": cells}))
    assert list(map(str, table["id"].to_pylist())) == cells
    assert table["x"].to_pylist() == (cells if table["x"].type == pa.string() else list(map(float, cells)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 400), min_size=1, max_size=60), st.integers(900, 5000))
def test_batches_hold_every_row_in_order_within_the_limit(lengths, limit):
    table = pa.table({"note": ["x" * length for length in lengths]})
    messages = [message for message, _ in arrow_messages(table, limit)]
    assert max(map(len, messages)) <= limit
    assert pa.concat_tables(pa.ipc.open_stream(message).read_all() for message in messages).equals(table)
