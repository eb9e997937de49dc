"""Reading a topic on a real broker."""

import json
import pickle
import time
from collections import defaultdict

import pyarrow as pa
import pytest
import xxhash
from kafka import TopicPartition

from tests.broker import arrow, eventually
from tlstream.errors import InputError
from tlstream.io.blocks import join_spans
from tlstream.io.kafka.messages import BLOCK_BYTES
from tlstream.io.kafka.topic import KafkaOptions, open_topic


def records(numbers):
    return [json.dumps({"n": n}).encode() for n in numbers]


def numbers(blocks):
    return sorted(int(n) for block in blocks if len(block.table) for n in block.table["n"].to_pylist())


def progress_of(blocks):
    spans = defaultdict(list)
    for block in blocks:
        spans[block.split].append(block.span)
    return {split: join_spans(each) for split, each in spans.items()}


def topic_of(broker, name, **options):
    return open_topic(broker.uri(name), KafkaOptions(**options))


def test_lanes_share_the_partitions_without_gap_or_overlap(broker, opened, drain):
    name = broker.topic(partitions=5)
    broker.send(name, records(range(1000)))
    topic = pickle.loads(pickle.dumps(topic_of(broker, name)))
    shares = [drain(opened(topic, lane=lane, lanes=3)) for lane in range(3)]
    assert numbers(block for share in shares for block in share) == list(range(1000))
    assert sorted(len(progress_of(share)) for share in shares) == [1, 2, 2]


def test_a_reader_resumes_from_progress_and_stops_at_its_mark(broker, opened, drain):
    name = broker.topic(partitions=2)
    broker.send(name, records(range(100)))
    topic = topic_of(broker, name)
    reader = opened(topic)
    broker.send(name, records(range(100, 150)))
    first = drain(reader)
    assert numbers(first) == list(range(100))
    assert progress_of(first) == {f"{name}/0": [(0, 50)], f"{name}/1": [(0, 50)]}
    assert numbers(drain(opened(topic, progress_of(first)))) == list(range(100, 150))


def test_a_position_that_an_older_store_holds_without_an_epoch_is_resumed(broker, opened, drain):
    name = broker.topic()
    with broker.producer() as producer:
        for message in records(range(10)):
            producer.send(name, message, timestamp_ms=2_000_000_000_000)
    first = [0, xxhash.xxh3_64_hexdigest(b'2000000000000 {"n": 0}')]
    earlier = {"identity": None, "partitions": {"0": {"start": 0, "end": 6, "fingerprint": first}}}
    blocks = drain(opened(topic_of(broker, name), {f"{name}/0": [(0, 6)]}, earlier=earlier))
    assert (numbers(blocks), blocks[-1].epoch) == ([6, 7, 8, 9], 0)


def test_all_four_codecs_and_all_three_formats_mix_in_one_partition(broker, opened, drain):
    name = broker.topic()
    for at, codec in zip(range(0, 2000, 500), ["gzip", "snappy", "lz4", "zstd"], strict=True):
        array = json.dumps([{"n": n} for n in range(at + 100, at + 200)]).encode()
        messages = [*records(range(at, at + 100)), array, arrow(pa.table({"n": range(at + 200, at + 500)}))]
        broker.send(name, messages, compression_type=codec, linger_ms=100)
    blocks = drain(opened(topic_of(broker, name)))
    assert numbers(blocks) == list(range(2000))
    assert len({place for block in blocks for place in zip(block.positions, block.within, strict=True)}) == 2000


def test_each_row_has_the_timestamp_of_its_message(broker, opened, drain):
    name, now = broker.topic(), int(time.time() * 1000)
    with broker.producer() as producer:
        for age, message in enumerate([b'[{"n": 0}, {"n": 1}]', b"?", b'{"n": 2}', arrow(pa.table({"n": [3, 4]}))]):
            producer.send(name, message, timestamp_ms=now - age)
    assert [now - at for block in drain(opened(topic_of(broker, name))) for at in block.sent] == [0, 0, 2, 3, 3]


def test_only_committed_transactions_are_read(broker, opened, drain):
    name = broker.topic()
    with broker.producer(transactional_id=name) as producer:
        producer.init_transactions()
        for batch, end in [(0, producer.commit_transaction), (10, producer.abort_transaction), (20, None)]:
            producer.begin_transaction()
            for message in records(range(batch, batch + 10)):
                producer.send(name, message)
            producer.flush()
            if end:
                end()
        topic = topic_of(broker, name)
        eventually(lambda: topic.survey().spans[0] == (0, 22))
        first = drain(opened(topic))
        assert numbers(first) == list(range(10))
        assert progress_of(first) == {f"{name}/0": [(0, 22)]}
        producer.commit_transaction()
    assert numbers(drain(opened(topic, progress_of(first), follow=True), rows=10)) == list(range(20, 30))


def test_a_new_partition_is_read_from_its_start(broker, opened, drain):
    name = broker.topic()
    broker.send(name, records(range(5)))
    reader = opened(topic_of(broker, name), follow=True)
    assert numbers(drain(reader, rows=5)) == list(range(5))
    with broker.admin() as admin:
        admin.create_partitions({name: 2})
    broker.send(name, records(range(5, 9)), partition=1)
    broker.send(name, records([9]), partition=0)
    assert numbers(drain(reader, rows=5)) == list(range(5, 10))


def test_a_poll_is_bounded_however_well_the_messages_compress(broker, opened):
    name = broker.topic()
    broker.send(name, [arrow(pa.table({"n": pa.repeat(1, 500_000)}), "zstd")] * 30)
    reader = opened(topic_of(broker, name))
    eventually(lambda: reader.lag() == 30)
    rows = 0
    while not reader.finished:
        blocks = reader.poll(0.05)
        assert sum(block.table.nbytes for block in blocks) <= 3 * BLOCK_BYTES
        rows += sum(len(block.table) for block in blocks)
        assert reader.lag() == 30 - rows // 500_000
    assert rows == 15_000_000


def test_the_sample_spans_the_topic_and_repeats(broker):
    name = broker.topic(partitions=2)
    broker.send(name, records(range(8000)))
    topic = topic_of(broker, name)
    sample = topic.sample(400)
    assert len(sample) == 400
    assert {int(n) // 1000 for n in sample["n"].to_pylist()} == set(range(8))
    assert topic.sample(400).equals(sample)


def test_a_small_topic_is_sampled_whole_whatever_its_messages(broker):
    name = broker.topic()
    assert len(topic_of(broker, name).sample(100)) == 0
    uneven = [arrow(pa.table({"n": range(60)})), b"?", *records(range(60, 99)), b'{"n": "x", "m": true}']
    broker.send(name, uneven)
    assert topic_of(broker, name).sample(100)["n"].to_pylist() == [*map(str, range(99)), "x"]


def test_a_topic_in_another_format_is_refused_with_the_reason(broker):
    name = broker.topic()
    broker.send(name, [b"\x00\x00\x00\x00\x01avro"] * 200)
    with pytest.raises(InputError, match=r"none of 200 messages.*--kafka-registry"):
        topic_of(broker, name).sample(1000)


def delete_before(broker, name, offset):
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(name, 0): offset})


def test_deleted_offsets_are_an_error_that_names_the_gap_and_the_way_on(broker, opened, drain):
    name = broker.topic()
    broker.send(name, records(range(100)))
    topic, progress = topic_of(broker, name), {f"{name}/0": [(0, 10)]}
    mark = topic.mark(None, {})
    delete_before(broker, name, 40)
    message = rf"offsets 10 to 39 of {name}/0 .* --kafka-on-deleted skip"
    with pytest.raises(InputError, match=message):
        topic.mark(mark, progress)
    running = topic.reader(progress, 0, 1, mark, follow=True)
    with pytest.raises(InputError, match=message):
        drain(running)
    running.close()

    blocks = drain(opened(topic_of(broker, name, on_deleted="skip"), progress, earlier=mark))
    assert numbers(blocks) == list(range(40, 100))
    assert [reject.position for block in blocks for reject in block.rejects] == [10]
    assert progress_of(blocks) == {f"{name}/0": [(10, 100)]}


def test_a_first_run_begins_at_whatever_the_broker_still_holds(broker, opened, drain):
    name = broker.topic()
    broker.send(name, records(range(100)))
    delete_before(broker, name, 40)
    assert numbers(drain(opened(topic_of(broker, name)))) == list(range(40, 100))


@pytest.mark.parametrize("refill", [5, 50])
def test_a_recreated_topic_is_not_mistaken_for_the_old_one(broker, drain, refill):
    name = broker.topic()
    broker.send(name, records(range(20)))
    topic = topic_of(broker, name)
    mark = topic.mark(None, {})
    running = topic.reader({}, 0, 1, mark, follow=True)
    progress = progress_of(drain(running, rows=20))
    with broker.admin() as admin:
        admin.delete_topics([name])
    eventually(lambda: "has no topic" in (running.trouble() or ""))
    broker.send(broker.topic(name=name), records(range(100, 100 + refill)))
    with pytest.raises(InputError, match=r"not the one .* new store"):
        topic.mark(mark, progress)
    with pytest.raises(InputError, match=r"not the one .* new store"):
        drain(running, rows=1)
    running.close()


def test_progress_reaches_a_consumer_group(broker):
    name = broker.topic(partitions=2)
    topic = topic_of(broker, name)
    for stop in range(1, 30):
        topic.publish_progress({f"{name}/0": [(0, stop)], f"{name}/1": [(0, 3)], "other/0": [(0, 9)]}, name)

    def committed():
        with broker.admin() as admin:
            return {place.partition: at.offset for place, at in admin.list_group_offsets(name)[name].items()}

    time.sleep(1)
    eventually(lambda: committed() == {0: 29, 1: 3})


def test_in_an_outage_readers_wait_say_so_and_carry_on(own_broker, opened, drain):
    name = own_broker.topic(partitions=2)
    own_broker.send(name, records(range(50)))
    topic = topic_of(own_broker, name)
    mark, reader = topic.mark(None, {}), opened(topic, follow=True)
    blocks = drain(reader, rows=50)
    assert reader.trouble() is None
    own_broker.kill()
    newcomer = topic.reader({}, 0, 1, mark, follow=False)
    topic.publish_progress(progress_of(blocks), name)
    for each in (reader, newcomer):
        eventually(lambda each=each: each.poll(0.05) == [] and "no Kafka broker answers" in (each.trouble() or ""))
    own_broker.start()
    own_broker.send(name, records(range(50, 80)))
    assert numbers(blocks + drain(reader, rows=30)) == list(range(80))
    assert numbers(drain(newcomer)) == list(range(50))
    assert reader.trouble() is None
    newcomer.close()
