"""The workloads: a shuffled 80/20 split, standardised, with one C and gamma for every contender."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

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
# No constant of MarkovSVC was chosen on these. Their gamma is 1 / columns.
UNTUNED = {"electricity": (10, 1 / 8), "noaa_weather": (10, 1 / 8)}
# The hardest set for the solver among those tried.
FURTHER = {"insects_gradual": (10, 1 / 33), **UNTUNED}
BINARY = {**TUNED, **FURTHER, "covtype": (10, 0.5)}
MULTICLASS = {"letter": (10, 0.2, StandardScaler), "newsgroups20": (10, 0.5, TfidfTransformer)}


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
