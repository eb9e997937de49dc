"""Fixtures for a real Kafka broker: the one named in TLSTREAM_TEST_KAFKA, else one that scripts/kafka-broker starts."""

import io
import os
import subprocess
import time
import uuid
from pathlib import Path

import pyarrow as pa
import pytest

SCRIPT = Path(__file__).resolve().parents[1] / "scripts" / "kafka-broker"


def unavailable(reason):
    """Skip a test whose server cannot be had. In CI that would hide it for good, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)
    return value


def arrow(table, codec=None):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_table(table)
    return sink.getvalue()


class Broker:
    """What tests do to a broker, through kafka-python alone."""

    def __init__(self, address):
        self.address = address

    def uri(self, topic):
        return f"kafka://{self.address}/{topic}"

    def admin(self):
        from kafka import KafkaAdminClient

        return KafkaAdminClient(bootstrap_servers=self.address)

    def producer(self, **settings):
        from kafka import KafkaProducer

        return KafkaProducer(bootstrap_servers=self.address, **{"linger_ms": 5, "batch_size": 1 << 17, **settings})

    def topic(self, partitions=1, name=None, **configs):
        name = name or f"test-{uuid.uuid4().hex[:8]}"
        shape = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        with self.admin() as admin:
            admin.create_topics({name: shape}, wait_for_metadata=True)
        return name

    def send(self, topic, messages, partition=None, **settings):
        """Send bytes, None for a tombstone, or (value, key), to `partition` or to each in turn."""
        pairs = [each if isinstance(each, tuple) else (each, b"key" if each is None else None) for each in messages]
        with self.producer(**settings) as producer:
            targets = sorted(producer.partitions_for(topic)) if partition is None else [partition]
            receipts = [
                producer.send(topic, *pair, partition=targets[n % len(targets)]) for n, pair in enumerate(pairs)
            ]
            for receipt in receipts:
                receipt.get(60)

    def received(self, topic):
        """Every message that the topic holds, as a plain consumer sees it."""
        from kafka import KafkaConsumer, TopicPartition

        with KafkaConsumer(
            bootstrap_servers=self.address, auto_offset_reset="earliest", fetch_max_wait_ms=20
        ) as consumer:
            places = [TopicPartition(topic, partition) for partition in consumer.partitions_for_topic(topic)]
            consumer.assign(places)
            return [next(consumer) for _ in range(sum(consumer.end_offsets(places).values()))]


class OwnBroker(Broker):
    """A broker that tests may kill. With `secure`, it has listeners for SASL and TLS too."""

    user, password = "reader", "correct-horse-battery"

    def __init__(self, folder, secure=True, beside=None):
        self.folder, self.secure = folder, secure
        super().__init__(self._script("join", beside.folder) if beside else self.start())

    def start(self):
        return self._script("start")

    def kill(self):
        self._script("kill")

    def stop_broker(self):
        """Unlike a kill, this tells ZooKeeper at once."""
        self._script("leave")

    def stop(self):
        self._script("stop")

    def listener(self, name):
        return (self.folder / f"{name}-address").read_text().strip()

    def _script(self, verb, *rest):
        environment = os.environ | {"KAFKA_SASL": f"{self.user}:{self.password}" if self.secure else ""}
        done = subprocess.run([SCRIPT, verb, self.folder, *rest], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture(scope="session")
def _started_broker(tmp_path_factory):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kafka-broker"
    if not (cache / "2.3.1").is_dir():
        unavailable("no Kafka broker: run `scripts/kafka-broker install`, or name one in TLSTREAM_TEST_KAFKA")
    started = OwnBroker(tmp_path_factory.mktemp("broker"))
    yield started
    started.stop()


@pytest.fixture
def own_broker(_started_broker):
    """For tests that kill the broker or sign in to it, which a broker from outside does not allow."""
    yield _started_broker
    _started_broker.start()


@pytest.fixture(scope="session")
def broker(request):
    address = os.environ.get("TLSTREAM_TEST_KAFKA")
    return Broker(address) if address else request.getfixturevalue("_started_broker")
