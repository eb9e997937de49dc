"""`tlstream serve` against LightGBM behind the same web stack; and the waits for `status` and the labelling page."""

import tempfile
from pathlib import Path

from benchmarks.figures import publish
from benchmarks.serving import pages, rates


def run(data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        publish("serving-rates", rates.compare(rates.numeric_task(data), folder / "numeric"))
        publish("serving-business", rates.compare(rates.business_task(data), folder / "business"))
        publish("status-start", pages.status_start(folder / "numeric" / "store"))
        publish("demo", pages.demo(folder))
        publish("labelling", pages.in_a_browser(folder))
