"""Each row's label: which of those that arrive replace it, and what the learner must be told."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numba import int8, int64, uint32

from tlstream.kernels.compiled import INDEX, compiled, reads
from tlstream.runtime.committing.ledger import Ledger
from tlstream.store.waiting.columns import FEATURES, Rank, differ, features, label_values, stacked, with_columns
from tlstream.store.waiting.room import WaitingRoom
from tlstream.tables.keys import last_of_each
from tlstream.tables.limits import MAX_CLASSES

NAMED_IDS = 5
"""How many ids of overtaken labels `status` names: enough to find their sender."""
NO_ROOM_FOR_CLASS = f"the label is a new class, and there are {MAX_CLASSES} already"


@dataclass
class LabelBatch:
    """Labels for the learner. Without `X` they can only correct ones that it has; without `y` they are withdrawn."""

    rows: np.ndarray
    y: np.ndarray | None = None
    X: Any = None
    picked: np.ndarray | None = None


class LabelBook:
    """Takes labels that name their rows, logs them, and gathers in `batches` those that change something."""

    def __init__(self, room: WaitingRoom, ledger: Ledger, width: int, *, classify: bool) -> None:
        self.room, self.ledger, self.counts, self.width, self.classify = room, ledger, ledger.join, width, classify
        self.batches: list[LabelBatch] = []

    def record(self, labels: pa.Table, *, force: bool = False) -> None:
        """Enter labels in order. With `force` each replaces what is there, whatever its rank and timestamp."""
        if not len(labels := self._within_class_limit(labels)):
            return
        rows, group = np.unique(labels["row"].to_numpy(), return_inverse=True)
        known, before = self.room.labels.find(rows, by="row")
        entries = stacked([before, labels]) if before else labels
        group, y = np.r_[known, group], label_values(entries)
        rank, split, sent = (entries[name].to_numpy() for name in ("rank", "split", "sent"))
        rival, stands = _contest(group, rank, split, sent)
        stands |= force
        self._count_overtaken(entries.filter(~stands & (rank == rank[rival]) & differ(y, y[rival])))

        old = np.full(len(rows), -1)
        old[known] = np.arange(len(known))
        standing = np.flatnonzero(stands)
        new = standing[last_of_each(group[standing])]
        old = old[group[new]]
        old_rank = np.where(old < 0, Rank.WITHDRAWN, rank[old])
        had, has = old_rank > Rank.WITHDRAWN, rank[new] > Rank.WITHDRAWN
        changed = (had != has) | (has & differ(y[new], y[old]))

        # Every label from a topic is logged, since a row that is read later may turn out to be its own.
        logged = stands & (sent > 0) & (not force)
        logged[new[changed | (rank[new] != old_rank) | (force & (sent[new] != sent[old]))]] = True
        logged[new] |= np.isin(group[new], group[logged])
        logged[: len(known)] = False
        self.room.labels.append(entries.filter(logged))
        self.counts.matched += int((rank[new] == Rank.LATE).sum() - (old_rank == Rank.LATE).sum())
        self.counts.assumed += int((rank[new] == Rank.ASSUMED).sum() - (old_rank == Rank.ASSUMED).sum())
        self.teach(entries.take(new[changed]))

    def teach(self, labels: pa.Table) -> None:
        """Pass on labels of distinct rows, with each row's latest features."""
        withdrawn = labels["rank"].to_numpy() == Rank.WITHDRAWN
        if withdrawn.any():
            self.batches.append(LabelBatch(labels["row"].to_numpy()[withdrawn]))
            labels = labels.filter(~withdrawn)
        keys, rows, rank, y = *(labels[name].to_numpy() for name in ("key", "row", "rank")), label_values(labels)
        found, waiting = self.room.fetch(keys, rows, [*FEATURES, "picked"])
        if waiting:
            picked = self._picked(waiting) & (rank[found] == Rank.LATE)
            self.batches.append(LabelBatch(rows[found], y[found], features(waiting, self.width), picked))
        if len(evicted := np.delete(np.arange(len(rows)), found)):
            self.batches.append(LabelBatch(rows[evicted], y[evicted]))

    def _picked(self, rows: pa.Table) -> np.ndarray:
        """Which rows the model chose for a label: as their last offers say, or else as they do themselves."""
        picked = np.array(rows["picked"].fill_null(False) if "picked" in rows.column_names else [False] * len(rows))
        offered, offers = self.room.offers.log.find(rows["row"].to_numpy(), ["picked"], by="row")
        if offers:
            picked[offered] = offers["picked"].to_numpy()
        return picked

    def _within_class_limit(self, labels: pa.Table) -> pa.Table:
        """A class counts from the moment that a row has it, so labels that match no row use none up."""
        if not self.classify or not len(labels):
            return labels
        classes, y = self.ledger.classes, label_values(labels)
        unknown = [label for label in labels["label"].unique().to_pylist() if label not in classes]
        room = MAX_CLASSES - len(classes)
        classes.update(unknown[:room])
        if len(unknown) <= room:
            return labels
        excess = np.isin(y, np.array(unknown[room:], y.dtype))
        self.ledger.refuse_labels(NO_ROOM_FOR_CLASS, int(excess.sum()))
        return labels.filter(~excess)

    def _count_overtaken(self, labels: pa.Table) -> None:
        self.counts.overtaken += len(labels)
        _, rows = self.room.all_rows().find(labels["key"].to_numpy()[-NAMED_IDS:], ["id"])
        if rows:
            self.counts.overtaken_ids = [*self.counts.overtaken_ids, *rows["id"].to_pylist()][-NAMED_IDS:]

    def restore(self, now: pa.Table, earlier: pa.Table) -> None:
        """Give each row of `now` the last of its `earlier` labels, or none."""
        self.record(stacked([with_columns(now, rank=np.int8(Rank.WITHDRAWN), sent=0, at=0), earlier]), force=True)


@compiled(INDEX, reads(int8), reads(uint32), reads(int64))
def _contest(group: np.ndarray, rank: np.ndarray, split: np.ndarray, sent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each label in turn: the one that its row held just then (or itself), and whether it replaces that.

    Partitions are read in no order, so between two of them the later timestamp wins. Within one, order does.
    """
    holder = np.full(len(group), -1)
    rival, stands = np.arange(len(group)), np.ones(len(group), np.bool_)
    for label in range(len(group)):
        held = holder[group[label]]
        if held >= 0:
            overtaken = split[label] != split[held] and sent[label] > 0 and sent[label] < sent[held]
            rival[label] = held
            stands[label] = rank[label] > rank[held] or (rank[label] == rank[held] and not overtaken)
        if stands[label]:
            holder[group[label]] = label
    return rival, stands
