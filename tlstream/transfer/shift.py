"""How the target's unlabelled rows differ from the sources'."""

from typing import Any

import numpy as np
from scipy import sparse

from tlstream.kernels.nystroem import dense, stack
from tlstream.kernels.scaling import moments, units
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.training import Training

MOST_COLUMNS = 200  # that are kept, since many encoded ones may be one input's
FARTHEST = 3.0  # standard deviations beyond the range; a row further out is no stranger still


class Shift:
    """`reports` has KMM's figures for each source. `columns` lists the encoded columns whose means differ most, each
    with that gap in standard deviations before and after KMM. `typical` is the median gap of the numbers.
    """

    def __init__(self, training: Training) -> None:
        self.reports: dict[str, dict[str, Any]] = {}
        self.columns: list[tuple[int, float, float]] = []
        self.typical = 0.0
        if not (training.has_target and (sources := training.sources)):
            return
        self.reports, design = {source.name: source.report for source in sources}, training.design
        S, T = stack([source.small.batch[design] for source in sources]), training.target[design]
        mean, unit = np.asarray(T.mean(axis=0)).ravel(), units((moments(T)[1] + moments(S)[1]) / 2)
        plain = np.concatenate([source.small.weights for source in sources])
        matched = np.concatenate([source.small_weights for source in sources])
        before, after = (np.abs(S.T @ (weights / weights.sum()) - mean) / unit for weights in (plain, matched))
        widest = np.argsort(-before, kind="stable")[:MOST_COLUMNS]
        self.columns = [(int(design.columns[at]), float(before[at]), float(after[at])) for at in widest]
        if not design.indicator.all():
            self.typical = float(min(np.median(before[~design.indicator]), 1.0))


class Extent:
    """The range of each number in the sources' and the target's rows."""

    def __init__(self, training: Training) -> None:
        rows, self.design, self.farthest = (
            stack([b[training.design] for b in training.batches]),
            training.design,
            FARTHEST,
        )
        self.columns = np.flatnonzero(~self.design.indicator)[: 0 if sparse.issparse(rows) else None]
        rows = rows[:, self.columns] if len(self.columns) else np.empty((1, 0))
        self.low, self.high, self.unit = rows.min(axis=0), rows.max(axis=0), units(moments(rows)[1])

    def beyond(self, batch: Batch) -> np.ndarray:
        """How many standard deviations each row's furthest number lies outside it."""
        rows = dense(batch[self.design][:, self.columns])
        return np.minimum(
            (np.maximum(self.low - rows, rows - self.high) / self.unit).max(axis=1, initial=0.0), self.farthest
        )
