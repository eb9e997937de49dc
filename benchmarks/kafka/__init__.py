"""Jobs on a real broker: their rate, the time from a label to a snapshot, and their size after 10 million rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import publish
from benchmarks.kafka.endurance import endurance
from benchmarks.kafka.feeding import feeding
from benchmarks.kafka.latency import latency
from benchmarks.kafka.rates import rates
from benchmarks.kafka.rows import Rows
from tests.broker import OwnBroker


def run(data: Path) -> None:
    rows = Rows(data)
    with TemporaryDirectory() as scratch:
        broker = OwnBroker(Path(scratch, "broker"), secure=False)
        try:
            # `rates` goes last, because it imports Ray into this process.
            for measure in (latency, endurance, feeding, rates):
                (folder := Path(scratch, measure.__name__)).mkdir()
                publish(f"kafka-{measure.__name__}", measure(broker, rows, folder))
        finally:
            broker.stop()
