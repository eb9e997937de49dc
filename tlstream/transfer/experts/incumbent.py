"""The model that the user already has, known by its scores, which come as columns of each row."""

from typing import Self

import numpy as np

from tlstream.errors import InputError
from tlstream.kernels.nystroem import dense
from tlstream.transfer.experts.expert import Expert
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.training import coded


class Incumbent(Expert):
    """Its scores are NaN for a row that has none. `spread` takes its own classes to the model's."""

    name, prior, family, exact = "incumbent", 0.5, "incumbent", True

    def __init__(self, columns: np.ndarray, spread: np.ndarray | None) -> None:
        self.columns, self.spread, self.unexplained = columns, spread, 1.0

    @staticmethod
    def classes_for(columns: int, named: list[np.ndarray], seen: np.ndarray) -> np.ndarray:
        """The classes that so many columns are for: the first list with enough of them, and else 0, 1, ..."""
        count = max(columns, 2)
        stand_ins = np.array([False, True]) if seen.dtype.kind == "b" else np.arange(count)
        return next((classes for classes in (*named, seen) if len(classes) == count), stand_ins)

    @classmethod
    def matching(cls, columns: np.ndarray, own: np.ndarray | None, classes: np.ndarray | None, outputs: int) -> Self:
        """`own` are the classes that the columns are for."""
        if own is None or classes is None:
            if len(columns) != outputs:
                raise InputError(f"the incumbent has {len(columns)} columns for {outputs} outputs; give one for each")
            return cls(columns, None)
        if not set(own.tolist()) <= set(classes.tolist()):
            raise InputError(
                f"the incumbent has {len(columns)} columns for {len(classes)} classes; give the probability of each "
                "class in sorted order or, with two classes, that of the last"
            )
        return cls(columns, coded(own, classes))

    def scores(self, batch: Batch) -> np.ndarray:
        given = dense(batch.X, self.columns)
        if self.spread is None:
            return given
        given = np.clip(np.hstack([1 - given, given]) if len(self.columns) == 1 else given, 0.0, 1.0)
        total = given.sum(axis=1, keepdims=True)
        return given / np.where(total > 0, total, np.nan) @ self.spread
