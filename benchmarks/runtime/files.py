"""A file sorted by class, and memory on a large file."""

import numpy as np
import pyarrow.parquet as pq

from benchmarks.figures import publish, table
from benchmarks.runtime.commands import peak_memory, timed
from tlstream import load


def held_out(path):
    """The file's rows in their stored order, less a random fifth; and that fifth."""
    rows = pq.read_table(path)
    out = np.random.default_rng(0).random(len(rows)) < 0.2
    return rows.filter(~out), rows.filter(out)


def sorted_file(data):
    train, test = held_out(data / "skin.parquet")
    pq.write_table(train, "train.parquet")
    pq.write_table(test, "test.parquet")
    rows = []
    for workers in (1, 2):
        store = f"store{workers}"
        took = timed("run", "--source", "train.parquet", "--label", "label", "--store", store, "--workers", workers)
        timed("predict", store, "test.parquet", "-o", "out.parquet")
        error = np.mean(pq.read_table("out.parquet")["prediction"].to_numpy() != test["label"].to_numpy())
        rows.append([workers, f"{took.whole:.1f}", f"{error:.3%}"])
    publish("sorted-file", table(["Workers", "Seconds", "Error on the held-out fifth"], rows))


def memory(data):
    everything = pq.read_table(data / "covtype.parquet")
    third = np.random.default_rng(0).random(len(everything)) < 1 / 3
    pq.write_table(everything.filter(third), "third.parquet")
    rows, peaks = [], []
    for name, path in (("third", "third.parquet"), ("all", data / "covtype.parquet")):
        took, peak = peak_memory("run", "--source", path, "--label", "label", "--store", name, "--workers", 2)
        model = load(name)
        (source,) = model.status()["sources"].values()
        peaks.append(peak)
        rows.append(
            [f"{source['rows']:,}", len(model.classes_), f"{took:.0f}", f"{peak:,.0f}", f"{peak / peaks[0]:.2f}x"]
        )
    publish("memory", table(["Rows learned", "Classes", "Seconds", "Peak MB", "Against a third"], rows))
