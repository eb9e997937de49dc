"""Each business table through `run` and `predict`, saved as Parquet and as CSV, which forgets that codes are codes."""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import figures
from tlstream.cli.main import main
from tlstream.query.status import status
from tlstream.store.store import Store

SOURCE_ROWS, STREAM_ROWS, TEST_ROWS, LABELS = 20_000, 2048, 4000, 256


def parts(folder, name, task, seed):
    """The source, the target with its first labels, and the test rows."""
    table = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=seed)
    if task.get("log"):
        table["label"] = np.log(table["label"])
    source, target = (table[table["domain"].isin(task[side])].drop(columns="domain") for side in ("source", "target"))
    stream, test = target[:STREAM_ROWS], target[STREAM_ROWS : STREAM_ROWS + TEST_ROWS]
    stream = stream.assign(label=stream["label"].where(np.arange(len(stream)) < LABELS))
    return {"source": source[:SOURCE_ROWS], "target": stream, "test": test}


def loss(tables, suffix):
    """Squared error in percent of the test labels' variance, and the rows that were rejected."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: f"{folder}/{name}.{suffix}" for name in tables}
        for name, table in tables.items():
            getattr(table, f"to_{suffix}")(paths[name], index=False)
        store, out = f"{folder}/store", f"{folder}/out.parquet"
        with suppress(SystemExit):
            main(
                ["run", "--source", paths["source"], "--target", paths["target"], "--label", "label", "--store", store]
            )
        with suppress(SystemExit):
            main(["predict", store, paths["test"], "-o", out])
        said, truth = pd.read_parquet(out).iloc[:, -1].to_numpy(), tables["test"]["label"].to_numpy()
        return 100 * np.mean((said - truth) ** 2) / truth.var(), status(Store(store))["rows"]["rejected"]


def compared(folder, names=(), seeds=1):
    tasks = json.loads((folder / "tasks.json").read_text())
    for name in names or tasks:
        found = [
            [loss(parts(folder, name, tasks[name], seed), kind) for kind in ("parquet", "csv")] for seed in range(seeds)
        ]
        (parquet, _), (csv, rejected) = np.mean(found, axis=0)
        yield [name, f"{parquet:.1f}", f"{csv:.1f}", f"{csv - parquet:+.1f}", f"{rejected:.0f}"]


def run(data):
    header = ["Table", "Loss from Parquet", "Loss from CSV", "Difference", "CSV rows rejected"]
    figures.publish("tables-csv", figures.table(header, list(compared(data / "tables"))))


if __name__ == "__main__":
    for row in compared(Path(sys.argv[1]), sys.argv[2:]):
        print(*row, flush=True)
