"""As many rows as a benchmark needs, made from cod_rna's."""

import numpy as np
import pyarrow as pa

from benchmarks.datasets import read

SVM = {"C": 10, "gamma": 0.125}


class Rows:
    def __init__(self, data):
        self.X, rest = read("cod_rna", data)
        self.y, self.spread, self.random = rest["label"], self.X.std(axis=0), np.random.default_rng(0)

    def draw(self, count, first_id=0):
        """With noise, so that no two are equal."""
        chosen = self.random.integers(len(self.y), size=count)
        X = (self.X[chosen] + self.random.normal(0, 0.01 * self.spread, (count, len(self.spread)))).round(5)
        features = {f"f{number}": column for number, column in enumerate(X.T)}
        return pa.table({"id": np.arange(first_id, first_id + count), **features, "label": self.y[chosen]})
