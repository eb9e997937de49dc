"""The labelled target rows, in a bounded table keyed by id. Old blocks never change, so commits share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import stack
from tlstream.kernels.pool import ranks
from tlstream.state import stored

HORIZON = 3072  # the latest labels, which can be corrected
RESERVE = 512  # older ones, shared by the classes, so that a rare or early class stays
JUDGES = 256  # the latest labels, on which the experts are weighed
SPARE_JUDGES = 48  # older ones, shared by the classes
BLOCK = 64
REMEMBERED_IDS = 1 << 20
FAINTEST = 1e-3


@stored("LabelledRows")
@dataclass
class Rows:
    X: Any
    y: np.ndarray
    serial: np.ndarray
    """The order of arrival."""
    ids: np.ndarray
    named: np.ndarray
    """Whether `ids` holds an id."""
    picked: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        Xs, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else Rows(stack(Xs), *map(np.concatenate, others))


def recent(groups: np.ndarray, latest: int, reserve: int) -> np.ndarray:
    """A mask of the `latest` last rows, and of the last few of each group.

    >>> recent(np.array([1, 1, 0, 0, 0, 0]), latest=2, reserve=2).astype(int).tolist()
    [0, 1, 0, 0, 1, 1]
    """
    age = np.arange(len(groups))[::-1]
    return (age < latest) | (ranks(groups, age) < max(1, reserve // len(np.unique(groups))))


def in_true_shares(groups: np.ndarray, weights: np.ndarray, old: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weights under which the `old` rows, kept for their class alone, fill it up to its share and no further."""
    if not old.any():
        return weights
    fresh, spare = (np.bincount(groups, weights * mask, len(shares)) for mask in (~old, old))
    wanted = np.maximum(shares * fresh.sum() - fresh, 0.1 * shares * fresh.sum())
    return np.where(old, weights * (wanted / np.maximum(spare, 1e-300))[groups], weights)


@stored("LabelTable")
class LabelTable:
    def __init__(self, by_class: bool) -> None:
        self.by_class, self.count = by_class, 0
        self.blocks: list[Rows] = []
        self.fades: list[tuple[int, float]] = []
        self.counts: dict[Any, int] = {}

    def rows(self) -> Rows:
        return Rows.join(self.blocks)

    def add(self, rows: Rows) -> None:
        self.count += len(rows)
        self._tally(rows.y, 1)
        if self.blocks and len(self.blocks[-1]) < BLOCK:
            rows = Rows.join([self.blocks.pop(), rows])
        self.blocks.append(rows)
        if sum(map(len, self.blocks)) > HORIZON + 2 * RESERVE:
            rows = self.rows()
            self.blocks = [rows[recent(self.groups(rows.y), HORIZON, RESERVE)]]

    def groups(self, y: np.ndarray) -> np.ndarray:
        return np.unique(y, return_inverse=True)[1] if self.by_class else np.zeros(len(y), int)

    def correct(self, ids: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Give held rows these labels; `ids` are sorted and distinct. Return the serials of the rows that changed."""
        changed = [np.empty(0, int)]
        for number, block in enumerate(self.blocks if len(ids) else ()):
            at = np.minimum(np.searchsorted(ids, block.ids), len(ids) - 1)
            differs = (y[at].reshape(block.y.shape) != block.y).reshape(len(block), -1).any(axis=1)
            rows = np.flatnonzero(block.named & (ids[at] == block.ids) & differs)
            if len(rows):
                labels = block.y.astype(np.result_type(block.y, y))
                labels[rows] = y[at[rows]]
                self._tally(block.y[rows], -1)
                self._tally(labels[rows], 1)
                self.blocks[number] = replace(block, y=labels)
                changed.append(block.serial[rows])
        return np.concatenate(changed)

    def withdraw(self, serials: np.ndarray) -> Rows:
        """Take these rows out. `count` stays, since it numbers the next row."""
        rows = self.rows()
        leaving = np.isin(rows.serial, serials)
        self._tally(rows.y[leaving], -1)
        self.blocks = [] if leaving.all() else [rows[~leaving]]
        return rows[leaving]

    def fade(self, before: int, factor: float) -> None:
        """Make the rows with a serial below `before` count for less."""
        self.fades = [*self.fades[-31:], (before, factor)]

    def weights(self, serial: np.ndarray) -> np.ndarray:
        weights = np.ones(len(serial))
        for before, factor in self.fades:
            weights[serial < before] *= factor
        return np.maximum(weights, FAINTEST)

    def total_weight(self, rows: int) -> float:
        """Of the first `rows` labels, held or not."""
        edges = np.unique([0, rows, *(min(before, rows) for before, _ in self.fades)])
        return float(np.diff(edges) @ self.weights(edges[:-1]))

    def _tally(self, y: np.ndarray, sign: int) -> None:
        if self.by_class:
            for label, count in zip(*(part.tolist() for part in np.unique(y, return_counts=True)), strict=True):
                self.counts[label] = self.counts.get(label, 0) + sign * count
                if not self.counts[label]:
                    del self.counts[label]


@stored("KnownIds")
class KnownIds:
    """At least the last `REMEMBERED_IDS` ids, in sorted runs that merge as they grow and then leave, oldest first."""

    def __init__(self) -> None:
        self.runs: list[np.ndarray] = []

    def holds(self, ids: np.ndarray) -> np.ndarray:
        found = np.zeros(len(ids), bool)
        for run in self.runs:
            found |= run[np.minimum(np.searchsorted(run, ids), len(run) - 1)] == ids
        return found

    def add(self, ids: np.ndarray) -> None:
        while self.runs and len(self.runs[-1]) < min(max(2 * len(ids), 256), REMEMBERED_IDS // 8):
            ids = np.concatenate([self.runs.pop(), ids])
        self.runs += [np.sort(ids)] if len(ids) else []
        while sum(map(len, self.runs[1:])) >= REMEMBERED_IDS:
            del self.runs[0]
