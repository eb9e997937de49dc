"""The labelled target rows, in a bounded log. Old blocks never change, so commits share them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from tlstream.kernels.nystroem import row_bytes, stack
from tlstream.kernels.pool import ranks

MOST_ROWS, MOST_BYTES = 131_072, 48 << 20  # the labels held; they can be corrected, and refits learn from them
WINDOW = 3072  # the latest labels, which the correction is fitted to. They are held however wide they are.
RESERVE = 512  # older ones, shared by the classes, so that a rare or early class stays
BLOCKS = 16  # the log is kept, and written, in about this many blocks
REMEMBERED_IDS = 1 << 20  # 8 MB
FAINTEST = 1e-3  # of a label's weight; drift takes no more
MOST_FADES = 32  # drifts that are remembered; labels before that many count for nothing anyway
GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which mixes bits well


def fingerprints(X: Any) -> np.ndarray:
    """A 64-bit hash of each row's values, the same whether it is dense or sparse, float32 or float64.

    >>> X = np.array([[1.0, 0.0, np.nan], [0.0, 1.0, np.nan]])
    >>> (fingerprints(X) == fingerprints(sparse.csr_array(X))[0]).tolist()
    [True, False]
    """
    X = sparse.csr_array(X, dtype=float)
    bits = np.nan_to_num(X.data, nan=np.inf).view(np.uint64) + X.indices.astype(np.uint64) * np.uint64(GOLDEN)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(GOLDEN)
    return np.diff(np.r_[np.uint64(0), np.cumsum(bits * (X.data != 0))][X.indptr])


@dataclass
class LabelBatch:
    X: Any
    y: np.ndarray
    serial: np.ndarray
    """The order of arrival."""
    ids: np.ndarray
    named: np.ndarray
    """Whether `ids` holds an id."""
    picked: np.ndarray
    """Whether `ask` chose the row, so that it is no fair test."""
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "LabelBatch":
        return LabelBatch(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def join(parts: Sequence["LabelBatch"]) -> "LabelBatch":
        Xs, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else LabelBatch(stack(Xs), *map(np.concatenate, others))

    @staticmethod
    def of(
        X: Any, y: np.ndarray, ids: np.ndarray | None, picked: np.ndarray | None, weight: np.ndarray | None
    ) -> "LabelBatch":
        """Rows as they arrive, with the defaults of what is not given."""
        count, named = len(y), ids is not None
        ids, picked = (
            np.zeros(count, np.uint64) if ids is None else ids.astype(np.uint64),
            np.zeros(count, bool) if picked is None else picked,
        )
        return LabelBatch(
            X, y, np.arange(count), ids, np.full(count, named), picked, np.ones(count) if weight is None else weight
        )

    @staticmethod
    def empty() -> "LabelBatch":
        return LabelBatch(np.empty((0, 0)), *(np.empty(0, kind) for kind in (float, int, np.uint64, bool, bool, float)))

    def groups(self, by_class: bool) -> np.ndarray:
        return np.unique(self.y, return_inverse=True)[1] if by_class else np.zeros(len(self), int)

    def window(self, size: int, by_class: bool, sites: np.ndarray | None = None) -> np.ndarray:
        """The positions of the latest `size` rows, taken from the `sites` in turn, and of each class's last few."""
        if len(self) <= size:
            return np.arange(len(self))
        age, groups = np.arange(len(self))[::-1], self.groups(by_class)
        turn = age if sites is None else ranks(np.unique(sites, return_inverse=True)[1], age) * len(self) + age
        latest = turn <= np.partition(turn, size - 1)[size - 1]
        return np.flatnonzero(latest | (ranks(groups, turn) < max(1, RESERVE * size // WINDOW // (groups.max() + 1))))

    def stands_for(self, window: np.ndarray, weights: np.ndarray, by_class: bool) -> np.ndarray:
        """Weights for the `window`'s rows under which each class has its share of all the rows' `weights`."""
        groups = self.groups(by_class)
        whole, part = np.bincount(groups, weights), np.bincount(groups[window], weights[window])
        return weights[window] * (whole / np.maximum(part, 1e-300) * part.sum() / whole.sum())[groups[window]]


class LabelLog:
    def __init__(self, by_class: bool, size: int = MOST_ROWS) -> None:
        self.by_class, self.size = by_class, size
        self.count = 0
        """The labels so far, whether still held or not."""
        self.next_serial = 0
        self.blocks: list[LabelBatch] = []
        self.fades: list[tuple[int, float]] = []

    def rows(self, since: int = 0) -> LabelBatch:
        """The held rows whose serial is at least `since`."""
        blocks = [block for block in self.blocks if block.serial[-1] >= since]
        if blocks and blocks[0].serial[0] < since:
            blocks[0] = blocks[0][np.flatnonzero(blocks[0].serial >= since)]
        return LabelBatch.join(blocks) if blocks else LabelBatch.empty()

    def add(self, rows: LabelBatch) -> LabelBatch:
        """Return the rows with their serials."""
        rows = block = replace(rows, serial=self.next_serial + np.arange(len(rows)))
        self.count, self.next_serial = self.count + len(rows), self.next_serial + len(rows)
        room, blocks = int(np.clip(MOST_BYTES / row_bytes(rows.X), WINDOW, self.size)), list(self.blocks)
        while blocks and len(blocks[-1]) < min(max(2 * len(block), 16), room // BLOCKS):
            block = LabelBatch.join([blocks.pop(), block])
        self.blocks = [*blocks, block]
        if sum(map(len, self.blocks)) > room + room // BLOCKS + 2 * RESERVE:
            self._evict(room)
        return rows

    def _evict(self, room: int) -> None:
        ends = np.cumsum([len(block) for block in self.blocks])
        last = int(np.searchsorted(ends, ends[-1] - room))
        old = LabelBatch.join(self.blocks[: last + 1])
        age, groups = np.arange(len(old))[::-1], old.groups(self.by_class)
        stays = (age < room - (ends[-1] - ends[last])) | (ranks(groups, age) < max(1, RESERVE // (groups.max() + 1)))
        self.blocks = [old[np.flatnonzero(stays)], *self.blocks[last + 1 :]]

    def find(self, ids: np.ndarray) -> LabelBatch:
        """The held rows with these ids."""
        return self.select(lambda block: self._among(block, ids))

    def select(self, wanted: Callable[[LabelBatch], np.ndarray]) -> LabelBatch:
        found = [block[at] for block in self.blocks if len(at := np.flatnonzero(wanted(block)))]
        return LabelBatch.join(found) if found else LabelBatch.empty()

    def remove(self, ids: np.ndarray) -> int:
        """Drop the held rows with these ids, and return how many there were."""
        before, blocks = self.count, []
        for block in self.blocks:
            leaving = self._among(block, ids)
            self.count -= int(leaving.sum())
            blocks += [block[np.flatnonzero(~leaving)] if leaving.any() else block] * (not leaving.all())
        self.blocks = blocks
        return before - self.count

    def release(self, ids: np.ndarray) -> None:
        """Keep the held rows with these ids, but no longer under them."""
        masks = [self._among(block, ids) for block in self.blocks]
        pairs = zip(self.blocks, masks, strict=True)
        self.blocks = [replace(block, named=block.named & ~mask) if mask.any() else block for block, mask in pairs]

    def correct(self, ids: np.ndarray, y: np.ndarray) -> int:
        """Give held rows these labels, and return how many changed. `ids` are sorted and distinct."""
        changed, blocks = 0, list(self.blocks)
        for number, block in enumerate(blocks):
            rows = np.flatnonzero(self._among(block, ids))
            new = y[np.searchsorted(ids, block.ids[rows])]
            if len(rows) and (differing := int((new != block.y[rows]).reshape(len(rows), -1).any(axis=1).sum())):
                labels = block.y.astype(np.result_type(block.y, y))
                labels[rows] = new
                blocks[number], changed = replace(block, y=labels), changed + differing
        self.blocks = blocks
        return changed

    @staticmethod
    def _among(block: LabelBatch, ids: np.ndarray) -> np.ndarray:
        return block.named & np.isin(block.ids, ids)

    def fade(self, before: int, factor: float) -> None:
        """Make the rows with a serial below `before` count for less."""
        self.fades = [*self.fades[1 - MOST_FADES :], (before, factor)]

    def recency(self, serial: np.ndarray) -> np.ndarray:
        """What drift has left of these rows' weight."""
        weights = np.ones(len(serial))
        for before, factor in self.fades:
            weights[serial < before] *= factor
        return np.maximum(weights, FAINTEST)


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

    def remove(self, ids: np.ndarray) -> None:
        runs = [run[~gone] if (gone := np.isin(run, ids)).any() else run for run in self.runs]
        self.runs = [run for run in runs if len(run)]
