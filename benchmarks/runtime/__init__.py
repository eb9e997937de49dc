"""`tlstream run` and `predict` as commands: accuracy, memory, scaling, and their rates beside the estimator's."""

import contextlib
import tempfile

from threadpoolctl import threadpool_limits

from benchmarks.runtime import doors, files, scaling


def run(data):
    for measure in (files.sorted_file, files.memory, scaling.workers, scaling.shards, doors.run):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), threadpool_limits(1):
            measure(data)
