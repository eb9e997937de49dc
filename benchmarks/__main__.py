"""Run benchmark suites, each in a process of its own, and write their figures into the docs."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

SUITES = (
    "svm",
    "business",
    "transfer",
    "ablation",
    "scores",
    "sites",
    "decisions",
    "streams",
    "kmm",
    "papers",
    "tables",
    "csv_parity",
    "runtime",
    "kafka",
    "serving",
    "settings",
    "records",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--data", type=Path, required=True, help="the folder of data sets (see docs/benchmarks.md)")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no suite named {', '.join(sorted(unknown))}")

if len(arguments.suites) == 1:
    import_module(f"benchmarks.{arguments.suites[0]}").run(arguments.data.resolve())
else:
    for suite in arguments.suites or SUITES:
        subprocess.run([sys.executable, "-m", "benchmarks", suite, "--data", arguments.data], check=True)
