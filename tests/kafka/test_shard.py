"""A shard on real topics, driven without Ray."""

import json
import threading
import time

import pytest

from tests.broker import eventually
from tests.kafka.live import Stream
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.planning.phases import phases
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.warmup import warm_up
from tlstream.runtime.workers import trainer
from tlstream.runtime.workers.learner import Learner
from tlstream.runtime.workers.shard import Shard
from tlstream.store.parts import unpack
from tlstream.store.store import Store
from tlstream.transfer.sources.summary import SourceSummary


@pytest.fixture
def begun(tmp_path):
    """A shard that follows a stream's topics, and the driver's state."""
    shard = Shard()

    def begun(stream):
        uris = {role: stream.broker.uri(topic) for role, topic in stream.topics.items()}
        job = Job(**uris, id="id", label="quality", C=1, gamma=1, store=str(tmp_path))
        state, learner = Checkpoint(Store(job.store), job), Learner()
        start = warm_up(state)
        learner.begin(state.job, state.schema, None)
        state.parts["seeds"], _ = learner.seed_sources(start.samples, None)
        shard.begin(state.orders(phases(start.feeds, live=True, has_rows=False)[-1], 1, 0))
        return shard, state

    yield begun
    shard.step(stop=True)


def test_a_label_that_comes_with_its_row_is_corrected_by_a_later_one_on_any_partition(broker, begun):
    stream, now = Stream(broker), int(time.time() * 1000)
    stream.send_source(200)
    records, _ = stream.new_target(6)
    with broker.producer() as producer:
        for number, record in enumerate(records):
            for age, label in enumerate(["up", "down"]):
                message = json.dumps(record | {"quality": label}).encode()
                producer.send(stream.topics["target"], message, partition=(number + age) % 2, timestamp_ms=now - age)
    (shard, state), arrivals = begun(stream), []
    eventually(lambda: arrivals.extend(shard.step().arrivals) or sum(len(one.carried or ()) for one in arrivals) == 12)
    for one in arrivals:
        state.join.add_rows(one.rows, one.carried)
    learned = {row: label for batch in state.join.batches() for row, label in zip(batch.rows, batch.y, strict=True)}
    assert list(learned.values()) == ["up"] * 6


def test_target_rows_flow_while_the_source_trains_and_receipts_wait_for_their_summary(broker, begun, monkeypatch):
    stream, may_end, update = Stream(broker), threading.Event(), SourceSummary.update
    stream.send_source(200)
    monkeypatch.setattr(trainer, "HANDOVER_SECONDS", 0)
    (shard, _), reports = begun(stream), []
    monkeypatch.setattr(SourceSummary, "update", lambda *given: may_end.wait(60) and update(*given))

    def received(role):
        reports.append(shard.step())
        return sum(one.rows for report in reports for one in report.receipts if one.feed.startswith(role))

    eventually(lambda: received("source") or sum(report.read for report in reports) == 1)
    stream.send_json("target", stream.new_target(9)[0])
    eventually(lambda: received("target") == 9)
    assert received("source") == 0
    may_end.set()
    eventually(lambda: received("source") == 200)
    assert [summary.rows for summary in unpack(reports[-1].summaries).values()] == [200]
