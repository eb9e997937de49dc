"""Late labels meet their rows, whichever arrives first."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.joining.deadline import Deadline
from tlstream.runtime.joining.editions import revise
from tlstream.runtime.joining.identity import identify, rows_as_of
from tlstream.runtime.joining.labelbook import LabelBatch, LabelBook
from tlstream.runtime.joining.seen import SeenIds
from tlstream.store.waiting.columns import NO_ROW, Rank, label_table, now_ms, split_code, with_columns
from tlstream.store.waiting.log import Segment
from tlstream.store.waiting.room import WaitingRoom
from tlstream.tables.keys import last_of_each

POSTED = split_code("posted")
"""The split of labels that were posted to the store."""
WITHDRAWN = np.int8(Rank.WITHDRAWN)


class Join:
    """Both sides are kept after they meet: the row for a correction, and the label to recognise a repeat.

    An id names the latest row sent under it. A label is tied to a row when the two meet, and stays with that row.
    """

    def __init__(self, room: WaitingRoom, ledger: Ledger, width: int, *, classify: bool = True) -> None:
        self.room, self.counts, self.width = room, ledger.join, width
        self.book = LabelBook(room, ledger, width, classify=classify)
        self.deadline: Deadline | None = None
        self.expected: Callable[[], np.ndarray] | None = None
        """The keys of the labels in files that are still to be read."""
        self._seen = SeenIds(room)
        self._contested: list[np.ndarray] = []
        self._labels_read_at = now_ms()
        room.rows.on_eviction = self._evict

    def batches(self) -> list[LabelBatch]:
        """What the learner has not yet been told, in order."""
        batches, self.book.batches = self.book.batches, []
        return batches

    def add_rows(self, rows: pa.Table, carried: pa.Table | None = None) -> pa.Table:
        """Take rows and the labels that came with them, and return the rows that are new.

        Rows whose ids can come again have a column `mends`.
        """
        identities = None
        if "mends" in rows.column_names:
            rows, mends = rows.drop_columns("mends"), rows["mends"].fill_null(False).to_numpy()
            if (may_repeat := self._seen.may_repeat(rows["key"].to_numpy())).any():
                identities = identify(self.room, rows, mends, may_repeat)
                rows = identities.rows
        # Eviction waits until the labels that are already here have met their rows.
        self.room.rows.append(rows, evict=False)
        self._meet_pending(rows)
        if carried:
            self.book.record(with_columns(carried, row=rows["row"].filter(rows["labelled"])))
        if identities:
            keys, timed = rows["key"].to_numpy(), rows["timed"].to_numpy()
            self._reassign(rows.select(["key", "at"]).filter(identities.reused & timed))
            _, kept = self.room.labels.find(np.unique(rows["row"].to_numpy()[identities.mended]), by="row")
            if kept:
                self.book.teach(kept)
            if (contested := identities.reused & ~timed & (identities.previous_at >= self._labels_read_at)).any():
                self._contested.append(keys[contested])
            self.counts.reused_ids += int(identities.reused.sum())
            self.counts.mended_rows += int(identities.mended.sum())
            self.counts.repeated_rows += int(identities.repeated.sum())
            if (again := identities.mended | identities.repeated).any():
                rows = rows.filter(~again)
        self.room.rows.evict()
        return rows

    def add_labels(self, labels: pa.Table, *, filed: bool = False, edited: int | None = None) -> None:
        """Take late labels. Those of a file are `filed`; a whole file may take the place of its edition `edited`."""
        self.room.offers.refresh()
        labels, news = self._tied_to_offers(labels), None
        if edited is not None:
            labels, news = revise(self.room, self.room.said(edited), labels, self._labels_read_at)
        labels, known = self._tied(labels)
        if filed:
            self.room.filed.append(labels.select(["key", "row", "label", "split"]))
        if news is not None:
            labels, known = labels.filter(news), known[news]
        if self._contested:
            self.counts.ambiguous += int(np.isin(labels["key"].to_numpy(), np.concatenate(self._contested)).sum())
        self.book.record(labels.filter(known))
        self._hold(labels.filter(~known))

    def labels_are_read(self) -> None:
        """The files of labels that go with the rows so far have been read."""
        self._contested, self._labels_read_at = [], now_ms()

    def add_posted(self, keys: np.ndarray, rows: np.ndarray, reused: np.ndarray, y: np.ndarray | None) -> None:
        """Take posted labels, or without `y` take them back. After going back, a row may have come again mended."""
        self.room.offers.refresh()
        rows = np.where(reused | self._exist(keys, rows), rows, self.room.named_by(keys))
        if y is not None:
            return self.add_labels(with_columns(label_table(keys, y, POSTED), row=rows))
        self._close_pending(keys[~self._exist(keys, rows)])
        _, now = self.room.labels.find(np.unique(rows), by="row")
        if now and (now := now.filter(now["split"].to_numpy() == POSTED)):
            history = self.room.labels.history(now["row"].to_numpy(), by="row")
            assert history
            self.book.restore(now, history.filter(history["split"].to_numpy() != POSTED))
        return None

    def assume_overdue(self) -> bool:
        """Label the next few rows that have waited too long. Return whether there were any."""
        for segment in self.room.rows.segments if self.deadline else ():
            if self.deadline and (labels := self.deadline.overdue(segment)):
                self.book.record(labels)
                return True
        return False

    def _exist(self, keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
        exist = np.zeros(len(rows), bool)
        exist[self.room.fetch(keys, rows, [])[0]] = True
        exist[np.flatnonzero(~exist)[self.room.labels.find(rows[~exist], ["row"], by="row")[0]]] = True
        return exist

    def _tied_to_offers(self, labels: pa.Table) -> pa.Table:
        """A file from `ask` is about the rows that it showed, even if their ids have been reused since."""
        if "asked" not in labels.column_names:
            return labels
        rows, asked = labels["row"].to_numpy().copy(), np.flatnonzero(labels["asked"].fill_null(False).to_numpy())
        found, offers = self.room.offered().find(labels["key"].to_numpy()[asked], ["row"])
        if offers:
            rows[asked[found]] = offers["row"].to_numpy()
        return with_columns(labels.drop_columns("asked"), row=rows)

    def _tied(self, labels: pa.Table, otherwise: np.ndarray | None = None) -> tuple[pa.Table, np.ndarray]:
        """Give a row to each label that names only an id. Also return whose rows are here."""
        keys, rows = labels["key"].to_numpy(), labels["row"].to_numpy()
        named = rows_as_of(self.room, labels, self.room.named_by(keys) if otherwise is None else otherwise)
        known, tied = named != NO_ROW, rows != NO_ROW
        known[tied] = self._exist(keys[tied], rows[tied])
        return with_columns(labels, row=np.where(tied, rows, named)), known

    def _open_pending(self, keys: np.ndarray) -> pa.Table | None:
        """For each of these keys that has labels waiting for a row, the last."""
        _, last = self.room.pending.find(np.unique(keys)) if self.counts.pending else (None, None)
        return last and last.filter(last["rank"].to_numpy() != WITHDRAWN)

    def _hold(self, labels: pa.Table) -> None:
        keys = labels["key"].to_numpy()
        self.counts.pending += len(np.unique(keys)) - len(self._open_pending(keys) or ())
        self.room.pending.append(labels)

    def _close_pending(self, keys: np.ndarray) -> pa.Table | None:
        """Take out the labels that wait under these keys, and return them in order."""
        if not (last := self._open_pending(keys)):
            return None
        history = self.room.pending.history(last["key"].to_numpy())
        assert history
        self.room.pending.append(with_columns(last, rank=WITHDRAWN))
        self.counts.pending -= len(last)
        distinct, group = np.unique(history["key"].to_numpy(), return_inverse=True)
        closings, closed_at = np.flatnonzero(history["rank"].to_numpy() == WITHDRAWN), np.full(len(distinct), -1)
        np.maximum.at(closed_at, group[closings], closings)
        return history.filter(np.arange(len(history)) > closed_at[group])

    def _meet_pending(self, rows: pa.Table) -> None:
        """A label that came before any row of its id goes to the first. They are learned in the rows' order."""
        if not (labels := self._close_pending(rows["key"].to_numpy())):
            return
        keys, first = np.unique(rows["key"].to_numpy(), return_index=True)
        places = first[np.searchsorted(keys, labels["key"].to_numpy())]
        order = np.argsort(places, kind="stable")
        labels, known = self._tied(labels.take(order), rows["row"].to_numpy()[places[order]])
        self.room.offers.refresh()
        self.book.record(labels.filter(known))
        self._hold(labels.filter(~known))

    def _reassign(self, reused: pa.Table) -> None:
        """Labels that were sent after these rows, but read before them, have gone to earlier rows. Move them."""
        if not (history := self.room.labels.history(reused["key"].to_numpy())):
            return
        keys, rows = history["key"].to_numpy(), history["row"].to_numpy()
        late = history["rank"].to_numpy() == Rank.LATE
        owners = np.where(late, rows_as_of(self.room, history, rows), rows)
        moved = owners != rows
        affected = np.isin(keys, keys[moved])
        settled = (
            with_columns(history, row=owners).filter(affected).sort_by([("rank", "ascending"), ("at", "ascending")])
        )
        settled = settled.take(last_of_each(settled["row"].to_numpy()))
        self.book.restore(history.filter(moved), settled)

    def _evict(self, segment: Segment) -> None:
        if not (self.expected or self.deadline):
            return
        rows = segment.table()
        if self.expected:
            spared = np.isin(rows["key"].to_numpy(), self.expected())
            self.room.spared.append(rows.filter(spared), evict=False)
            rows = rows.filter(~spared)
        if self.deadline:
            self.counts.evicted_early += len(self.deadline.unlabelled(rows.select(["row", "labelled"])))

    def status(self) -> dict[str, Any]:
        counts, rows = self.counts, self.room.rows
        received = counts.matched + counts.pending
        return asdict(counts) | {
            "received": received,
            "match_rate": counts.matched / received if received else None,
            "waiting_rows": rows.rows,
            "waiting_bytes": rows.bytes,
            "oldest_waiting_at": rows.segments[0].at if rows.segments else None,
        }
