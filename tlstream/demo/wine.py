"""White wines are the source and red wines the target. An ordinary job runs again as each batch of labels arrives."""

import json
import shutil
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sklearn.svm import SVC

from tlstream.demo.baselines import Labelled, TargetOnly, accuracy
from tlstream.errors import InputError
from tlstream.report.page import write_report
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner
from tlstream.store.models import load
from tlstream.store.store import PIN, Store
from tlstream.store.waiting import offers, posts
from tlstream.store.writer import check_writable
from tlstream.tables.output import write_tables

LABEL_COUNTS = (0, 8, 16, 32)
"""One run of the job for each. The last is enough for the report to have a score."""
GOOD_QUALITY = 6
"""On the tasters' scale to 10. It splits the red wines about evenly."""
MARKER = ".demo"
"""Shows that a folder is the demo's own, and may be replaced."""
STORE_FOLDERS = ("versions", "data", "writers", "asked", offers.FOLDER, posts.FOLDER)


def wines(colour: str) -> pa.Table:
    """Eleven measurements of each wine, and whether it is `good`."""
    with files("tlstream.demo").joinpath(f"winequality-{colour}.csv").open("rb") as file:
        table = csv.read_csv(file, parse_options=csv.ParseOptions(delimiter=";"))
    good = pc.if_else(pc.greater_equal(table["quality"], GOOD_QUALITY), "yes", "no")
    return table.drop_columns("quality").append_column("good", good)


def arrays(table: pa.Table) -> Labelled:
    features = [table[name] for name in table.column_names if name not in ("id", "good")]
    return np.column_stack(features), table["good"].to_numpy()


class Round(NamedTuple):
    """Accuracies on the held-out red wines, once so many others have a label."""

    labels: int
    ours: float
    source_only: float
    target_only: float | None
    labels_saved: int
    """How many more labels it takes to match `ours` without the white wines."""


class Demo:
    """The red wines are split in two: a stream that the job reads, and rows that it never sees.

    Parameters
    ----------
    store : Path
        The folder for snapshots. The demo's tables go in a folder beside it.
    seed : int
        Decides the split, and which red wines get a label first.

    Attributes
    ----------
    white, stream, held_out : pyarrow.Table
        The source, the target, and the test set.
    folder : Path
        Where the tables, the job file and the report are written.
    """

    def __init__(self, store: Path, seed: int) -> None:
        self.store, self.seed = store.absolute(), seed
        self.folder = store.parent / f"{self.store.name}-files"
        self.white, red = wines("white"), wines("red")
        red = red.add_column(0, "id", pa.array([f"red-{number}" for number in range(1, len(red) + 1)]))
        self.stream, self.held_out = map(red.take, np.array_split(np.random.default_rng(seed).permutation(len(red)), 2))
        self._make_room()

    def _make_room(self) -> None:
        """Only what an earlier demo made is replaced. The user's own files in the demo's folder stay."""
        if (self.store / MARKER).exists():
            for name in STORE_FOLDERS:
                shutil.rmtree(self.store / name, ignore_errors=True)
            (self.store / PIN).unlink(missing_ok=True)
        elif Store(self.store).epoch():
            raise InputError(f"{self.store} belongs to a different job; give the demo another --store")
        if self.folder.exists() and not (self.folder / MARKER).exists():
            raise InputError(f"{self.folder} is in the way of the demo's files; give the demo another --store")
        check_writable(Store(self.store))
        for folder in (self.store, self.folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / MARKER).touch()

    def run(self, counts: Sequence[int] = LABEL_COUNTS, workers: int | None = 1) -> Iterator[Round]:
        """A job this small needs no Ray, but with a worker the demo is also the check that Ray works here."""
        job_file, test = self._write_job(), arrays(self.held_out)
        source_only, alone = accuracy(SVC(), arrays(self.white), test), TargetOnly(arrays(self.stream), test, self.seed)
        with Runner() as runner:
            for count in counts:
                tasted = self.stream.slice(0, count)
                write_tables([tasted.select(["id", "good"])], str(self.folder / "labels.csv"))
                runner.run(read_job(job_file, {"workers": workers}))
                ours = float(np.mean(load(self.store).predict(self.held_out) == test[1]))
                target_only = alone.accuracy(count) if count else None
                yield Round(count, ours, source_only, target_only, alone.labels_to_reach(ours) - count)

    def _write_job(self) -> Path:
        tables = {"white": self.white, "red": self.stream.drop_columns("good"), "held_out": self.held_out}
        tables["answers"] = self.stream.select(["id", "good"])
        for name, table in tables.items():
            write_tables([table], str(self.folder / f"{name}.csv"))
        settings = {"source": "white.csv", "target": "red.csv", "labels": "labels.csv", "label": "good", "id": "id"}
        values = settings | {"store": f"../{self.store.name}", "seed": self.seed}
        path = self.folder / "job.toml"
        path.write_text(
            "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()), "utf-8"
        )
        return path

    def report(self) -> Path:
        path = self.folder / "report.html"
        write_report(Store(self.store), path)
        return path
