"""Two brokers, of which one loses its partitions."""

from contextlib import closing

import pytest
from kafka.net.compat import KafkaNetClient
from kafka.protocol.admin import CreateTopicsRequest

from tests.broker import OwnBroker, eventually
from tests.io.kafka.test_topic import numbers, records
from tests.jobs import rings
from tests.kafka.live import read_status
from tests.kafka.test_scoring import as_json
from tlstream.errors import InputError
from tlstream.io.kafka import topic as topics
from tlstream.io.kafka.topic import KafkaOptions, open_topic


def read(reader, rows):
    blocks = []
    eventually(lambda: blocks.extend(reader.poll(0.05)) or len(numbers(blocks)) >= rows)
    return blocks


def led_by(broker, name, leaders, replicas):
    """Make a topic whose partitions have these leaders. kafka-python's own call needs Kafka 2.4 for that."""
    Topic = CreateTopicsRequest.CreatableTopic
    places = [
        Topic.CreatableReplicaAssignment(partition_index=partition, broker_ids=[leader, 1 - leader][:replicas])
        for partition, leader in leaders.items()
    ]
    unclean = Topic.CreatableTopicConfig(name="unclean.leader.election.enable", value="true")
    topic = Topic(name=name, num_partitions=-1, replication_factor=-1, assignments=places, configs=[unclean])
    with closing(KafkaNetClient(bootstrap_servers=broker.address)) as client:
        client.check_version()
        reply = client.send_and_receive(0, CreateTopicsRequest(topics=[topic], timeout_ms=30_000, validate_only=False))
    assert reply.topics[0].error_code == 0


def test_no_row_is_skipped_in_silence_when_a_leader_is_lost(own_broker, cli, tmp_path, monkeypatch, request):
    """One test, because a broker takes seconds to start and to be missed."""
    monkeypatch.setattr(topics, "GRACE_SECONDS", 0)
    first, second = own_broker, OwnBroker(tmp_path / "second", secure=False, beside=own_broker)
    request.addfinalizer(second.stop)
    names = {role: f"{role}-{tmp_path.name[-8:]}" for role in ("refilled", "shorter", "clean", "split", "job")}
    for role, name in names.items():
        led_by(first, name, {0: 0, 1: 1} if role == "split" else {0: 1}, replicas=1 if role == "split" else 2)
    for role in ("refilled", "shorter", "clean", "split"):
        first.send(names[role], records(range(50)))
    first.send(names["job"], as_json(rings(50)))

    # The follower falls behind, and the leader goes on alone.
    first.stop_broker()
    for role in ("refilled", "shorter"):
        second.send(names[role], records(range(50, 100)))
    second.send(names["job"], as_json(rings(50, 1)))

    def opened(role, **options):
        topic = open_topic(f"kafka://{first.address},{second.address}/{names[role]}", KafkaOptions(**options))
        reader = topic.reader({}, 0, 1, topic.mark(None, {}), follow=True)
        request.addfinalizer(reader.close)
        return reader

    readers = {
        (role, way): opened(role, on_deleted=way) for role in ("refilled", "shorter") for way in ("stop", "skip")
    }
    blocks = {key: read(reader, 100) for key, reader in readers.items()}
    clean, split = opened("clean"), opened("split")
    assert numbers(read(clean, 50)) == list(range(50))
    assert numbers(read(split, 25)) == list(range(1, 50, 2))
    assert f"{names['split']}/0 has no leader" in split.trouble()
    job = ["run", f"--source=kafka://{first.address},{second.address}/{names['job']}", "--label=ring"]
    job += ["--store", tmp_path / "store", "--until-caught-up"]
    assert cli(*job)[0] == 0

    second.stop_broker()
    first.start()
    first.send(names["refilled"], records(range(100, 200)))
    first.send(names["shorter"], records(range(100, 110)))
    first.send(names["clean"], records(range(50, 60)))
    first.send(names["job"], as_json(rings(100, 2)))
    for role, rows in [("refilled", 200), ("shorter", 110)]:
        with pytest.raises(InputError, match=rf"offsets 50 to 99 of {names[role]}/0 were truncated.*on-deleted skip"):
            read(readers[role, "stop"], 1)
        more = read(readers[role, "skip"], rows - 100)
        assert numbers(blocks[role, "skip"] + more) == list(range(rows))
        assert [reject.position for block in more for reject in block.rejects] == [50]
    assert numbers(read(clean, 10)) == list(range(50, 60))
    assert numbers(read(split, 25)) == list(range(0, 50, 2))

    code, _, err = cli(*job)
    assert (code, "offsets 50 to 99" in err) == (2, True), err
    for flags in (["--kafka-on-deleted=skip"], []):
        assert cli(*job, *flags)[0] == 0
        assert read_status(tmp_path / "store")["rows"] == {"source": 200, "target": 0, "labelled": 0, "rejected": 1}
