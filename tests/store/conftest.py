"""The kept stores, each unpacked once. `released/kinds.py` says what is in them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.store.released import kinds
from tlstream.query.predictions import predictions
from tlstream.store.store import FORMAT, Store

RELEASED = Path(__file__).with_name("released")


class Kept:
    """One kept store, and what its writer answered."""

    def __init__(self, folder):
        self.folder, self.store = folder, Store(folder / "store")
        self.about = json.loads(next(folder.glob("[js]*.json")).read_text())
        self.queries = parquet.read_table(folder / "queries.parquet")
        self.labels = self.about.get("label") or self.status(self.store.latest())["label"]
        self.rows = kinds.as_given(self.queries.drop_columns(self.labels), self.about.get("form", "table"))
        self.answered = sorted(int(path.stem.removeprefix("answers-")) for path in folder.glob("answers-*"))

    def status(self, version):
        return json.loads((self.folder / f"store/versions/{version:010}.json").read_text())["status"]

    def old_answers(self, version):
        if "form" in self.about:
            return np.load(self.folder / f"answers-{version}.npy")
        return self._numbers(parquet.read_table(self.folder / f"answers-{version}.parquet"))

    def answers(self, model):
        if "form" in self.about:
            return kinds.answer(model, self.rows)
        return self._numbers(pa.table(predictions(model, self.queries)))

    @staticmethod
    def _numbers(table):
        names = [name for name in table.column_names if name.startswith("probability_")] or table.column_names[1:]
        return kinds.as_given(table.select(names), "array")

    def loss(self, answers, model):
        """The squared error, as a share of the true labels' variance."""
        truth = kinds.as_given(self.queries.select(self.labels), "array")
        truth = truth == model.classes_ if hasattr(model, "classes_") else truth
        return ((answers.reshape(truth.shape) - truth) ** 2).mean() / truth.var(axis=0).mean()


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for archive in RELEASED.glob("kinds-of-*.tar.xz"):
        shutil.unpack_archive(archive, folder, filter="data")
    return folder


@pytest.fixture
def kept(unpacked, tmp_path, monkeypatch):
    """Gives a copy of a kept store, in the working folder."""

    def copy(format, kind):
        folder = shutil.copytree(unpacked / f"format-{format}" / kind, tmp_path / f"{format}-{kind}")
        monkeypatch.chdir(folder)
        return Kept(folder)

    return copy


@pytest.fixture(scope="session")
def current(unpacked):
    """Every kept store of the current format, to be read and not changed."""
    return [Kept(folder) for folder in sorted((unpacked / f"format-{FORMAT}").iterdir())]
