"""White wines are the source and red wines the target. An ordinary job runs again as each batch of labels arrives."""

import json
import shutil
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tlstream.errors import InputError
from tlstream.report.page import write_report
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner
from tlstream.store.models import load
from tlstream.store.store import Store
from tlstream.store.writer import check_writable
from tlstream.tables.output import write_tables

LABEL_COUNTS = (0, 8, 16, 32, 64, 128)
MARKER = ".demo"


def wines(colour: str) -> pa.Table:
    """Eleven measurements of each wine, and whether it is `good`."""
    with files("tlstream.demo").joinpath(f"winequality-{colour}.csv").open("rb") as file:
        table = csv.read_csv(file, parse_options=csv.ParseOptions(delimiter=";"))
    good = pc.if_else(pc.greater_equal(table["quality"], 6), "yes", "no")
    return table.drop_columns("quality").append_column("good", good)


class Demo:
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
            for name in ("versions", "data", "writers", "asked"):
                shutil.rmtree(self.store / name, ignore_errors=True)
            (self.store / "pin.json").unlink(missing_ok=True)
        elif Store(self.store).epoch():
            raise InputError(f"{self.store} belongs to a different job; give the demo another --store")
        if self.folder.exists() and not (self.folder / MARKER).exists():
            raise InputError(f"{self.folder} is in the way of the demo's files; give the demo another --store")
        check_writable(Store(self.store))
        for folder in (self.store, self.folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / MARKER).touch()

    def run(self) -> Iterator[tuple[int, float, float, float | None]]:
        """Yield the number of labels, and the error of tlstream, of a source-only SVM and of a target-only SVM."""
        job_file = self._write_job()
        source_only = self._svm_error(self.white)
        with Runner() as runner:
            for count in LABEL_COUNTS:
                tasted = self.stream.slice(0, count)
                write_tables([tasted.select(["id", "good"])], str(self.folder / "labels.csv"))
                # A job this small needs no Ray, but the demo is also the check that Ray works on this machine.
                runner.run(read_job(job_file, {"workers": 1}))
                ours = self._error(load(self.store).predict(self.held_out))
                yield count, ours, source_only, self._svm_error(tasted) if count else None

    def _write_job(self) -> Path:
        tables = {"white": self.white, "red": self.stream.drop_columns("good"), "held_out": self.held_out}
        for name, table in tables.items():
            write_tables([table], str(self.folder / f"{name}.csv"))
        settings = {"source": "white.csv", "target": "red.csv", "labels": "labels.csv", "label": "good", "id": "id"}
        values = settings | {"store": f"../{self.store.name}", "seed": self.seed}
        path = self.folder / "job.toml"
        path.write_text(
            "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()), "utf-8"
        )
        return path

    def _svm_error(self, train: pa.Table) -> float:
        X, X_held_out = (
            np.column_stack(t.select(self.white.column_names[:-1]).columns) for t in (train, self.held_out)
        )
        y = train["good"].to_numpy()
        if len(set(y)) == 1:
            return self._error(y[:1])
        return self._error(make_pipeline(StandardScaler(), SVC()).fit(X, y).predict(X_held_out))

    def _error(self, predicted: np.ndarray) -> float:
        return float(np.mean(predicted != self.held_out["good"].to_numpy()))

    def report(self) -> Path:
        path = self.folder / "report.html"
        write_report(Store(self.store), path)
        return path
