"""`tlstream predict` from one topic into another."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.broker import arrow, eventually
from tests.io.codecs.test_formats import record
from tests.io.kafka.test_damage import CHECKSUM, damage, put
from tests.jobs import rings
from tests.kafka.live import Process
from tlstream import load, save
from tlstream.cli.main import main
from tlstream.io.kafka.topic import KafkaOptions, open_topic
from tlstream.serving.follower import Follower
from tlstream.serving.scoring import Scoring
from tlstream.store.store import Store

SOON_MISSED = """
from tlstream.cli.main import main
from tlstream.io.kafka import membership
membership.SESSION_MS = 2000
main()
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring")
    pq.write_table(rings(300).append_column("id", pa.array(range(300))), folder / "rows.parquet")
    with pytest.raises(SystemExit, match="0"):
        main(["run", f"--source={folder}/rows.parquet", "--label=ring", "--id=id", f"--store={folder}/store"])
    return folder / "store"


def queries(count, first=0):
    return rings(count, 1).drop_columns("ring").append_column("id", pa.array(range(first, first + count)))


def as_json(table):
    return [json.dumps(row).encode() for row in table.to_pylist()]


def answers_in(broker, topic):
    answers = []
    for message in broker.received(topic):
        is_json = message.value.startswith(b"{")
        rows = [json.loads(message.value)] if is_json else pa.ipc.open_stream(message.value).read_all().to_pylist()
        assert message.key.decode() == rows[0]["id"]
        answers += rows
    return answers


def test_each_row_is_answered_once_in_its_messages_format_and_a_bad_one_says_why(broker, store, cli):
    rows, out, table = broker.topic(partitions=2), broker.topic(), queries(300)
    bad = [b"?", b'{"id": "wrong", "x": "abc", "y": 1, "noise": 1}']
    broker.send(rows, [*as_json(table[:100]), *bad, arrow(table[100:])])
    for _ in range(2):
        code, _, err = cli("predict", store, broker.uri(rows), "-o", broker.uri(out), "--until-caught-up")
        assert code == 0, err
    assert len(broker.received(out)) == 103
    answers = answers_in(broker, out)
    good = sorted((answer for answer in answers if "error" not in answer), key=lambda answer: int(answer["id"]))
    assert [answer["prediction"] for answer in good] == load(store).predict(table).tolist()
    np.testing.assert_allclose(
        [one["probability_in"] for one in good], load(store).predict_proba(table)[:, 0], atol=1e-5
    )
    assert {answer["version"] for answer in answers} == {Store(store).latest()}
    refused = {answer["id"]: answer["error"] for answer in answers if answer["prediction"] is None}
    assert (refused.pop(f"{rows}/0:50"), list(refused)) == ("not valid JSON", ["wrong"])


def test_a_damaged_batch_does_not_stop_the_scoring(own_broker, store, cli):
    rows, out = own_broker.topic(**{"index.interval.bytes": "1"}), own_broker.topic()
    for first in (0, 5, 10):
        own_broker.send(rows, [arrow(queries(5, first))])
    damage(own_broker, rows, 1, put(CHECKSUM, b"oops"))
    assert cli("predict", store, own_broker.uri(rows), "-o", own_broker.uri(out), "--until-caught-up")[0] == 0
    assert [answer["id"] for answer in answers_in(own_broker, out)] == [
        *"01234",
        f"{rows}/0:1",
        *map(str, range(10, 15)),
    ]


def test_copies_share_the_partitions_and_take_up_a_new_version(broker, store, tmp_path):
    rows, out, stop = broker.topic(partitions=2), broker.topic(), threading.Event()
    save(load(store), tmp_path)
    models = Follower(Store(tmp_path))
    topics = [open_topic(broker.uri(name), KafkaOptions()) for name in (rows, out)]
    copies = [Scoring(models, *topics, group=rows) for _ in range(2)]
    with models.following(0.05), ThreadPoolExecutor() as threads:
        try:
            running = [threads.submit(copy.run, stop) for copy in copies]
            eventually(lambda: broker.send(rows, as_json(queries(2))) or all(copy.answered for copy in copies))
            save(load(store), tmp_path)
            eventually(lambda: models.served.version == 2)
            broker.send(rows, as_json(queries(10, 100)))
            new = eventually(
                lambda: len(found := [a for a in answers_in(broker, out) if len(a["id"]) == 3]) == 10 and found
            )
        finally:
            stop.set()
    assert [each.result() for each in running] == [None, None]
    assert {answer["version"] for answer in new} == {2}


def test_an_outage_of_the_registry_is_waited_out_without_repeating_answers(broker, store, registry, monkeypatch):
    monkeypatch.setattr("tlstream.serving.scoring.RETRY_SECONDS", 0)
    monkeypatch.setattr(Scoring, "_check", lambda self: None)
    rows, out, models = broker.topic(), broker.topic(), Follower(Store(store))
    write = registry.writer("avro", record(id="long", x="double", y="double", noise="double"))
    broker.send(rows, [arrow(queries(3)), write(queries(1, 3).to_pylist()[0])], linger_ms=100)
    registry.outage, registry.requests = 503, []
    models.refresh()
    topics = [open_topic(broker.uri(name), KafkaOptions(registry=registry.url)) for name in (rows, out)]
    with ThreadPoolExecutor() as threads:
        running = threads.submit(Scoring(models, *topics, group=rows).run, threading.Event(), until_caught_up=True)
        eventually(lambda: len(registry.requests) > 1 or running.done())
        registry.outage = None
        running.result()
    assert [answer["id"] for answer in answers_in(broker, out)] == [*"0123"]


def test_after_a_kill_every_row_has_an_answer(broker, store, cli, tmp_path):
    rows, out, table = broker.topic(partitions=2), broker.topic(), queries(12_000)
    broker.send(rows, [arrow(table[start : start + 100]) for start in range(0, len(table), 100)])
    scoring = ["predict", store, broker.uri(rows), "-o", broker.uri(out), "--format=json"]
    answers = open_topic(broker.uri(out), KafkaOptions())
    with Process([sys.executable, "-c", SOON_MISSED, *scoring], tmp_path / "log"):
        eventually(lambda: answers.survey().spans[0][1])
    assert cli(*scoring, "--until-caught-up")[0] == 0
    assert {answer["id"] for answer in answers_in(broker, out)} == set(map(str, range(len(table))))


def test_a_mistake_is_refused_before_anything_is_answered(broker, store, cli):
    rows, out = broker.topic(), broker.topic()
    broker.send(rows, [arrow(pa.table({"other": range(500)}))])
    for arguments, message in [
        ([broker.uri(rows)], "one topic is scored into another"),
        ([broker.uri(rows), "-o", broker.uri(rows)], "that they are read from"),
        ([broker.uri(rows), "-o", broker.uri(out)], "'x'"),
        ([broker.uri(rows), "-o", broker.uri(out), "--interval=0.9"], "interval"),
    ]:
        code, _, err = cli("predict", store, *arguments, "--until-caught-up")
        assert (code, message in err) == (2, True), err
    assert not broker.received(out)
