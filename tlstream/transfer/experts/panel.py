"""The panel: the views and each expert's opinion, as they stand between two rebuilds.

Nearly everything is a `Linear` function of a few blocks of columns that are computed from a row. So the whole blend
folds into one such function, and a block that no weighted expert needs is never computed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from tlstream.methods.moments import ClassMoments
from tlstream.state import stored
from tlstream.transfer.experts.neighbours import Neighbours
from tlstream.transfer.experts.ridge import expand
from tlstream.transfer.experts.roster import Key
from tlstream.transfer.experts.views import View

Linear = dict[Key, np.ndarray]
"""Coefficients for each block of columns. A block is named as an expert is, by its kind and its source or view."""


class Blocks(dict[Key, Any]):
    """The blocks of some rows, each computed when it is first needed."""

    def __init__(self, X: Any, compute: Callable[["Blocks", Key], Any]) -> None:
        self.X, self.compute = X, compute

    def __missing__(self, key: Key) -> Any:
        block = self[key] = self.compute(self, key)
        return block

    def apply(self, function: Linear) -> np.ndarray:
        first, *others = (self[key] @ coef for key, coef in function.items())
        return sum(others, first)


def combine(terms: list[tuple[float, Linear]]) -> Linear:
    """The weighted sum of functions."""
    total: Linear = {}
    for weight, function in terms:
        for key, coef in function.items():
            total[key] = total.get(key, 0.0) + weight * coef
    return total


@stored("Panel")
class Panel:
    """Filled in by `building.build_panel`."""

    def __init__(self, columns: np.ndarray | None) -> None:
        self.columns = columns
        self.views: dict[str, View] = {}
        self.landmarks: dict[str, np.ndarray] = {}
        self.neighbours: dict[Key, tuple[str, Neighbours]] = {}
        self.logistic: dict[str, np.ndarray] = {}
        self.opinions: dict[Key, Linear] = {}
        self.features: dict[str, Linear] = {}
        self.priors: dict[Key, float] = {}
        self.noise = 0.3
        self.source_moments: ClassMoments | None = None
        self.matches: dict[str, dict[str, Any]] = {}
        self.shift: list[tuple[int, float, float]] = []

    def block(self, blocks: Blocks, key: Key) -> Any:
        match key:
            case "one", _:
                return np.ones((blocks.X.shape[0], 1))
            case "rows", _:
                return blocks.X if self.columns is None else blocks.X[:, self.columns]
            case "view", name:
                return self.views[name].embed(blocks["rows", ""])
            case "kernel", name:
                return expand(blocks["view", name], self.landmarks[name])
            case "graph" | "neighbours", _:
                view, neighbours = self.neighbours[key]
                return neighbours.weights(blocks["view", view], skip_self=key[0] == "graph")
            case _, source:
                coef = self.logistic[source]
                return softmax(blocks["view", "own"] @ coef[:-1] + coef[-1], axis=1)
