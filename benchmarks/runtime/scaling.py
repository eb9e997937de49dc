"""How a job's rate and error change with its shards."""

import subprocess
import sys
import time

import numpy as np
import pyarrow.parquet as pq

from benchmarks.figures import publish, table
from benchmarks.runtime.commands import as_table, parquet, seconds, timed
from benchmarks.runtime.doors import clusters
from benchmarks.runtime.files import held_out
from benchmarks.runtime.rows import Rows
from tlstream import TransferClassifier
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.planning.phases import Phase
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.warmup import warm_up
from tlstream.runtime.workers.learner import Learner
from tlstream.runtime.workers.shard import Shard
from tlstream.store.store import Store

ROWS = 3_000_000
REPORTED_ROWS = (250_000, 1_000_000, 2_000_000)
FIT = """
import sys, time, numpy as np, tlstream
X, y = (np.load(f"{name}.npy", mmap_mode="r")[int(sys.argv[1]) :: 2].copy() for name in "Xy")
model = tlstream.TransferClassifier(random_state=0)
began = time.perf_counter()
model.fit(X, y, sample_domain=0)
print(time.perf_counter() - began)
"""


def workers(data):
    drawn = Rows(data).draw(ROWS).drop_columns("id")
    job = ["run", "--source", parquet("source.parquet", drawn), "--label", "label"]
    X, y = np.column_stack(drawn.drop_columns("label").columns), drawn["label"].to_numpy()
    np.save("X.npy", X)
    np.save("y.npy", y)
    TransferClassifier().fit(X[:5000], y[:5000], sample_domain=0)
    alone, _ = seconds(lambda: TransferClassifier(random_state=0).fit(X, y, sample_domain=0))
    halves = [subprocess.Popen([sys.executable, "-c", FIT, half], stdout=subprocess.PIPE) for half in "01"]
    pair = max(float(half.communicate()[0]) for half in halves)
    one, two = (timed(*job, "--store", f"s{n}", "--workers", n) for n in (1, 2))

    def row(name, took, start, base, against):
        return [
            name,
            f"{took:.1f}",
            f"{start:.1f}" if start else "",
            f"{ROWS / took:,.0f}",
            f"{base / took:.2f}x {against}",
        ]

    rows = [
        row("`TransferClassifier.fit`, rows in memory", alone, 0, alone, "itself"),
        row("Two such processes at once, half the rows each", pair, 0, alone, "one process"),
        row("`run --workers 1`, on Ray", *one, alone, "the estimator"),
        row("`run --workers 2`, on Ray", *two, one.whole, "one worker"),
    ]
    publish("workers", table([f"{ROWS:,} rows", "Seconds", "Of which start-up", "Rows/s", "Rate"], rows))


def sharded(path, lanes):
    """Run a job's own shards one after another. Give the model, the largest report, and the seconds of each stage."""
    state = Checkpoint(Store("unused"), Job(source=[path], label=["label"], store="unused"))
    start, learner, shard = warm_up(state), Learner(), Shard()
    learner.begin(state.job, state.schema, None)
    state.parts["seeds"], _ = learner.seed_sources(start.samples, None)
    parts, began = [], time.perf_counter()
    for lane in range(lanes):
        shard.begin(state.orders(Phase("source", start.feeds), lanes, lane))
        latest = None
        while not (report := shard.step()).finished:
            latest = report.summaries or latest
        parts += filter(None, [report.summaries or latest])
    learning = time.perf_counter() - began
    merging, _ = seconds(lambda: (learner.start_merge(parts), learner.finish_merge(wait=True, afresh=True)))
    return (
        learner.model,
        max(sum(map(len, part.files.values())) for part in parts) / 2**20,
        len(parts),
        learning,
        merging,
    )


def shards(data):
    rows = []
    for name in ("ijcnn1", "cod_rna", "a9a"):
        train, test = held_out(data / f"{name}.parquet")
        train = train.drop_columns([column for column in ["split"] if column in train.column_names])
        # Sixteen files, because a file this small has too few blocks to give every shard one.
        for number, piece in enumerate(np.array_split(np.arange(len(train)), 16)):
            pq.write_table(train.take(piece), f"{name}-{number:02d}.parquet")
        errors, cells = [], []
        for lanes in (1, 16):
            model, size, used, _, merging = sharded(f"{name}-*.parquet", lanes)
            assert used == lanes
            errors.append(100 * np.mean(model.predict(test) != test["label"].to_numpy()))
            cells += [f"{errors[-1]:.2f}%"]
        rows.append([name, *cells, f"{errors[1] - errors[0]:+.2f}", f"{size:.1f}", f"{merging:.2f}"])
    header = ["Set", "Error, 1 shard", "16 shards", "Points more", "MB in a report", "Seconds to merge 16"]
    publish("shards", table(header, rows))

    rows = []
    for count in REPORTED_ROWS:
        path = parquet("long.parquet", as_table(*clusters(count, 10, 2)))
        _, size, _, learning, _ = sharded(path, 1)
        rows.append([f"{count:,}", f"{size:.1f}", f"{count / learning:,.0f}"])
    publish("report-size", table(["Rows through one shard", "MB in its report", "Rows/s"], rows))
