"""The workloads: a shuffled 80/20 split, standardised, with one C and gamma for every contender."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.datasets import read

TUNED = {
    "skin": (10, 10.0),
    "cod_rna": (10, 0.125),
    "ijcnn1": (10, 0.1),
    "a9a": (1, 0.05),
    "w8a": (10, 0.03),
    "magic": (10, 0.1),
    "shuttle": (100, 0.5),
}
# The gamma of these is 1 / columns.
FURTHER = {"insects_gradual": (10, 1 / 33), "electricity": (10, 1 / 8), "noaa_weather": (10, 1 / 8)}
# The sets that take the solver the most passes, and the most pairs of classes.
HARDEST = ("insects_gradual", "letter")
BINARY = {**TUNED, **FURTHER, "covtype": (10, 0.5)}
MULTICLASS = {"letter": (10, 0.2, StandardScaler), "newsgroups20": (10, 0.5, TfidfTransformer)}
# Business tables that no change to MarkovSVC was tried on. They get the C of `FURTHER`.
TABLES = ("acs_income", "bank_marketing", "hotel_cancellation", "rain_australia")
TABLE_ROWS, TABLE_C, MOST_CATEGORIES = 50_000, 10, 32


class Workload(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    C: float
    gamma: float

    def first(self, rows):
        return self._replace(X=self.X[:rows], y=self.y[:rows])


def load(name, folder):
    """A binary set asks for its largest class against the rest, and leaves its 0/1 columns as they are."""
    X, columns = read(name, folder)
    y = columns["label"]
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [int(0.8 * len(y))])
    if name in MULTICLASS:
        C, gamma, transformer = MULTICLASS[name]
        X = transformer().fit(X[train]).transform(X)
    else:
        (C, gamma), (classes, counts) = BINARY[name], np.unique(y, return_counts=True)
        y = np.where(y == classes[counts.argmax()], 1.0, -1.0)
        scaled = ~np.isin(X, (0, 1)).all(axis=0)
        X[:, scaled] = (X[:, scaled] - X[train][:, scaled].mean(0)) / X[train][:, scaled].std(0)
    X = X.astype(np.float32)
    return Workload(X[train], y[train], X[test], y[test], C, gamma)


def load_table(name, folder):
    """A business table, with numbers filled and standardised, categories one-hot, and gamma = 1 / columns."""
    frame = pd.read_parquet(Path(folder) / "tables" / f"{name}.parquet").drop(columns="domain")
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:TABLE_ROWS]]
    y, cut = pd.factorize(frame.pop("label"), sort=True)[0], int(0.8 * len(frame))
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(
            max_categories=MOST_CATEGORIES, handle_unknown="infrequent_if_exist", sparse_output=False
        ),
    )
    X = encoder.fit(frame[:cut]).transform(frame).astype(np.float32, order="C")
    return Workload(X[:cut], y[:cut], X[cut:], y[cut:], TABLE_C, 1 / X.shape[1])
