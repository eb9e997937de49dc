"""Small data sets that the tests of several learners share."""

from functools import cache
from importlib.resources import files

import numpy as np
import pytest


@cache
def read_wine(colour):
    table = np.loadtxt(files("tlstream.demo") / f"winequality-{colour}.csv", delimiter=";", skiprows=1)
    return table[:, :-1], (table[:, -1] >= 6).astype(int)


@pytest.fixture(scope="session")
def wine():
    return read_wine


@pytest.fixture(scope="session")
def blobs():
    def draw(rows, seed, shift=0.0, classes=2, spread=1.0):
        """Gaussian classes on a circle of radius 2, and a column of noise."""
        rng = np.random.default_rng(seed)
        y = rng.integers(classes, size=rows)
        angle = 2 * np.pi * y / classes
        centres = np.column_stack([2 * np.cos(angle), 2 * np.sin(angle), np.zeros(rows)])
        return centres + spread * rng.normal(size=(rows, 3)) + shift, y

    return draw


def weights_are_not_copies(estimator):
    """The two of scikit-learn's checks that the `Transfer*` estimators are meant to fail."""
    reason = "a weight is evidence, and a copy of a row is not"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
