"""Run some of the Kafka benchmarks alone."""

import argparse
from pathlib import Path

from benchmarks.kafka import MEASURES, run

parser = argparse.ArgumentParser(prog="python -m benchmarks.kafka", description=__doc__)
parser.add_argument("names", nargs="+", choices=MEASURES)
parser.add_argument("--data", type=Path, required=True, help="the folder of data sets (see docs/benchmarks.md)")
arguments = parser.parse_args()
run(arguments.data.resolve(), arguments.names)
