"""Labelled target rows that come again, or nearly so, with the same label. The experts learn each once."""

from typing import Any

import numpy as np
from numba import types
from scipy import sparse
from scipy.spatial import KDTree

from tlstream.kernels.compiled import compiled, reads
from tlstream.kernels.nystroem import dense, stack
from tlstream.methods.copies import DIRECTIONS, ROUNDING, Sketch, by_chance, disputed, first_equal
from tlstream.tables.kinds import SITE, TIME
from tlstream.transfer.features.design import Design, of_kind
from tlstream.transfer.labels.log import WINDOW, LabelBatch, LabelLog
from tlstream.transfer.training import FEWEST_UNLABELLED, VIEWED_COLUMNS, coded

APART = 1000  # sites and times are told apart by their codes modulo this
ACCIDENTS = 0.01  # the share of unrelated rows that come within twice the reach of a known one


@compiled(reads(types.float64, 2), types.float64[:, ::1], types.int64, reads(types.float64), types.int64[::1])
def _locate(Z: np.ndarray, places: np.ndarray, count: int, reach: np.ndarray, found: np.ndarray) -> int:
    """Find each row among the first `count` columns of `places`, or add it while there is room. Return the count."""
    room = count < places.shape[1]
    for row in range(len(Z)):
        if room and count == places.shape[1]:
            break
        radius, leading = reach[min(count, len(reach) - 1)], Z[row, 0]
        for place in range(count):
            if abs(places[0, place] - leading) <= radius:
                distance = 0.0
                for direction in range(DIRECTIONS):
                    distance += (places[direction, place] - Z[row, direction]) ** 2
                if distance <= radius * radius:
                    found[row] = place
                    break
        if room and found[row] < 0:
            for direction in range(DIRECTIONS):
                places[direction, count] = Z[row, direction]
            found[row], count = count, count + 1
    return count


class RowSketch:
    """`Sketch` for encoded rows. Rows from different sites or times lie apart."""

    def __init__(self, X: Any, kinds: np.ndarray | None) -> None:
        self.design, self.apart = Design.fit([X], kinds, VIEWED_COLUMNS), of_kind(kinds, X.shape[1], SITE, TIME)
        self.modulus = APART + 0.618
        self.sketch = Sketch(self.columns(X))

    def columns(self, X: Any) -> Any:
        columns = self.design.transform(X)
        if not len(self.apart):
            return columns
        more = np.nan_to_num(dense(X[:, self.apart]) % self.modulus)
        return sparse.hstack([columns, more], "csr") if sparse.issparse(columns) else np.hstack([columns, more])

    def __call__(self, X: Any) -> np.ndarray:
        return self.sketch(self.columns(X))


class Copies:
    """The places of the held labels, with the label at each and its `repeats`; 0 if labels there differ."""

    def __init__(self, by_class: bool) -> None:
        self.log = LabelLog(by_class, WINDOW)
        """The latest rows that were set aside, in case their labels are corrected."""
        self.expires = 0
        """The number of labels at which `survey` is due."""
        self.sketch: RowSketch | None = None
        self.unbiased = False
        """Whether the sketch and the reach rest on unlabelled rows."""
        self.reach = self.places = self.labels = self.repeats = np.empty(0)

    def survey(
        self, target: Any, pools: list[Any], log: LabelLog, arriving: LabelBatch, kinds: np.ndarray | None
    ) -> None:
        """Settle from a sample of the `target` how close a copy is, and find the held rows' places again."""
        held = list(filter(None, [log.rows(log.next_serial - WINDOW), self.log.rows()]))
        labelled = [rows.X for rows in held] + ([arriving.X[-WINDOW:]] if arriving else [])
        sketch, everyone = RowSketch(target, kinds), stack([target, *pools])
        Z = sketch(everyone)
        distinct = first_equal(Z) == np.arange(len(Z))
        if not distinct.all() and by_chance(sketch.columns(everyone[distinct])):
            self.sketch, self.unbiased = None, False
        else:
            Z = Z[: target.shape[0]][distinct[: target.shape[0]]]
            # Near copies among the labelled rows would make their own spacing seem the usual one.
            both = np.vstack([*map(sketch, labelled), Z])
            unlabelled = Z[first_equal(both)[-len(Z) :] >= len(both) - len(Z)]
            if len(unlabelled) >= FEWEST_UNLABELLED:
                self.sketch, self.reach, self.unbiased = sketch, _reach(unlabelled), True
            elif not self.unbiased:
                self.sketch, self.reach = sketch, _reach(Z)
        self.places, self.repeats = np.empty((DIRECTIONS, 0)), np.empty(0, int)
        if self.sketch and held:
            rows = LabelBatch.join(held)
            self._register(rows, len(rows))

    def sift(self, rows: LabelBatch) -> LabelBatch:
        """Set the copies aside, and return the rest. Only as many are examined as the correction's window holds."""
        if not self.sketch:
            return rows
        # The last rows are those in the window.
        copy = self._register(rows[::-1], min(len(rows), WINDOW))[::-1]
        if not copy.any():
            return rows
        self.log.add(rows[np.flatnonzero(copy)])
        return rows[np.flatnonzero(~copy)]

    def correct(self, ids: np.ndarray, y: np.ndarray) -> LabelBatch:
        """Hand back, with their new labels, the copies that these change. `ids` are sorted and distinct."""
        before = self.log.find(ids)
        if not self.log.correct(ids, y):
            return LabelBatch.empty()
        after = self.log.find(ids)
        changed = after[np.flatnonzero((after.y != before.y).reshape(len(after), -1).any(axis=1))]
        self.log.remove(changed.ids)
        return changed

    def forget(self) -> None:
        """The labels have changed meaning, so the copies so far say nothing."""
        self.log.blocks, self.repeats = [], np.minimum(self.repeats, 1)

    def recall(self, X: Any, answers: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        """Move the answers for rows that were labelled alike n times towards that label, all but 1/n of the way."""
        if not self.sketch or not len(known := np.flatnonzero(self.repeats > 1)):
            return answers
        found, reach = np.full(X.shape[0], -1), self.reach[: len(self.repeats) + 1][-1:]
        _locate(self.sketch(X), self.places.take(known, axis=1), len(known), reach, found)
        if len(rows := np.flatnonzero(found >= 0)):
            places = known[found[rows]]
            said = self.labels[places] if classes is None else coded(self.labels[places], classes)
            answers[rows] = said + (answers[rows] - said) / self.repeats[places, None]
        return answers

    def _register(self, rows: LabelBatch, room: int) -> np.ndarray:
        """Note the rows until they have shown `room` new places. Return a mask of the copies."""
        assert self.sketch
        known, found = len(self.repeats), np.full(len(rows), -1)
        places = np.hstack([self.places, np.empty((DIRECTIONS, room))])
        count = _locate(self.sketch(rows.X), places, known, self.reach, found)
        found = found[found >= 0]
        touched, first, group, times = np.unique(found, return_index=True, return_inverse=True, return_counts=True)
        y, old = rows.y[: len(found)], touched < known
        self.places = np.ascontiguousarray(places[:, :count])
        self.labels = np.concatenate([self.labels, y[first[~old]]]) if known else y[first]
        self.repeats = np.concatenate([self.repeats, np.zeros(count - known, int)])
        agreed = ~disputed(first[group], y)[first] & (~old | (self.repeats[touched] > 0))
        agreed &= (self.labels[touched] == y[first]).reshape(len(first), -1).all(axis=1)
        self.repeats[touched] = agreed * (self.repeats[touched] + times)
        copy = np.zeros(len(rows), bool)
        copy[: len(found)] = agreed[group]
        copy[first[~old]] = False
        return copy


def _reach(Z: np.ndarray) -> np.ndarray:
    """For each number of known places, how near a row must be to count as a copy. `Z` are distinct target rows."""
    if len(Z) < FEWEST_UNLABELLED:
        return np.array([ROUNDING])
    gaps = np.sort(KDTree(Z).query(Z, k=[2])[0].ravel())
    shares = np.minimum(ACCIDENTS * len(Z) / np.arange(1, WINDOW + 1), 0.5)
    return np.maximum(gaps[(shares * len(Z)).astype(int)] / 2, ROUNDING)
