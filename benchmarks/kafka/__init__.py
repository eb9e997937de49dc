"""Jobs on a real broker: their rates, the time from a label to a snapshot, their size, and an outage of S3."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import publish
from benchmarks.kafka.endurance import endurance
from benchmarks.kafka.feeding import feeding
from benchmarks.kafka.latency import latency
from benchmarks.kafka.outage import outage
from benchmarks.kafka.rates import rates
from benchmarks.kafka.scoring import scoring
from benchmarks.runtime.rows import Rows
from tests.broker import OwnBroker

# `rates` goes last, because it imports Ray into this process.
MEASURES = {measure.__name__: measure for measure in (latency, endurance, feeding, scoring, outage, rates)}


def run(data: Path, names=tuple(MEASURES)) -> None:
    rows = Rows(data)
    with TemporaryDirectory() as scratch:
        broker = OwnBroker(Path(scratch, "broker"), secure=False)
        try:
            for name in names:
                (folder := Path(scratch, name)).mkdir()
                publish(f"kafka-{name}", MEASURES[name](broker, rows, folder))
        finally:
            broker.stop()
