"""Reading a file of labels whole, in the driver."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from tlstream.runtime.planning.settings import Job
from tlstream.runtime.workers.reports import Feed, Report
from tlstream.runtime.workers.triage import Triage
from tlstream.tables.schema import Schema


def read_labels(job: Job, schema: Schema, feed: Feed) -> Iterator[Report]:
    with closing(feed.input.reader({}, 0, 1, feed.mark, follow=False)) as reader:
        while not reader.finished:
            for block in reader.poll(0):
                triage = Triage(job, schema, feed, block, set())
                arrival = triage.labels()
                yield Report([triage.receipt()], [arrival], read=block.span[1] - block.span[0])


def keys_in(job: Job, schema: Schema, feeds: list[Feed]) -> np.ndarray:
    labels = (report.arrivals[0].late for feed in feeds for report in read_labels(job, schema, feed))
    return np.unique(np.concatenate([np.empty(0, np.uint64), *(late["key"].to_numpy() for late in labels if late)]))
