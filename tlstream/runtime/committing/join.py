"""Late labels meet their rows, whichever arrives first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.workers.reports import Arrival
from tlstream.store.offers import Offers
from tlstream.store.store import Store
from tlstream.store.waiting import Log, features, label_values
from tlstream.tables.keys import last_of_each

FEATURES = ["indices", "values"]
STAMP = ["split", "sent"]


@dataclass
class Lesson:
    """Labels for the learner. Without `X`, they can only correct labels that it already has."""

    keys: np.ndarray
    y: np.ndarray
    X: Any = None
    picked: np.ndarray | None = None


class Join:
    """Both sides are kept after they meet: the row for a correction, and the label to recognise a repeat.

    Of a label that came with its row from a topic, the log of labels keeps just the stamp, marked as `carried`.
    """

    def __init__(self, store: Store, ledger: Ledger, waiting: dict[str, Any], width: int, budget: float) -> None:
        self.ledger, self.width = ledger, width
        self.rows = Log(store, waiting.get("rows", []), budget)
        self.labels = Log(store, waiting.get("labels", []), budget)
        self.offers = Offers(store)

    def add(self, arrival: Arrival) -> list[Lesson]:
        lessons = self._add_rows(arrival.rows, arrival.y) if arrival.rows else []
        lessons += self._add_labels(arrival.late) if arrival.late else []
        for lesson in lessons:
            found, offered = self.offers.refresh().find(lesson.keys, ["picked"])
            lesson.picked = np.zeros(len(lesson.keys), bool)
            if offered:
                lesson.picked[found] = offered["picked"].to_numpy()
        return lessons

    def _add_rows(self, rows: pa.Table, y: np.ndarray) -> list[Lesson]:
        keys, labelled = rows["key"].to_numpy(), np.flatnonzero(rows["labelled"].to_numpy())
        awaited, early = find_late(self.labels, keys)
        # A late label is the later word on a row, so it outranks the one that the row carries.
        stands = ~np.isin(labelled, awaited)
        if "sent" in rows.column_names:
            stands[stands] = self._log_carried(rows.select(["key", *STAMP]).take(labelled[stands]))
            rows = rows.drop_columns(STAMP)
        lessons = [self._lesson(rows.take(labelled[stands]), y[stands])] if stands.any() else []
        if early:
            distinct = np.unique(keys[awaited])
            self.ledger.labels_matched += len(distinct) - len(self.rows.find(distinct, ["key"])[0])
            lessons.append(self._lesson(rows.take(awaited), label_values(early)))
        self.rows.append(rows)
        return lessons

    def _append(self, labels: pa.Table) -> None:
        self.labels.append(labels)
        self.ledger.labels_logged += len(labels)

    def _log_carried(self, stamps: pa.Table) -> np.ndarray:
        """Record the stamps of labels that came with their rows. Return which of them are not overtaken."""
        keys, stands = stamps["key"].to_numpy(), np.zeros(len(stamps), bool)
        turns = np.flatnonzero(np.diff(stamps["split"].to_numpy())) + 1
        for run in np.split(np.arange(len(keys)), turns):
            run = run[last_of_each(keys[run])]
            known, before = self.labels.find(keys[run], STAMP)
            if before:
                run = np.delete(run, known[_overtaken(stamps.take(run[known]), before)])
            self._append(stamps.take(run).append_column("carried", pa.repeat(True, len(run))))
            stands[run] = True
        return stands

    def _log_late(self, late: pa.Table) -> tuple[pa.Table, np.ndarray]:
        """Record labels. Return those that change what is known, and which of them are the first for their id."""
        late = late.take(last_of_each(late["key"].to_numpy()))
        new, news, logged = np.ones((3, len(late)), bool)
        known, before = find_late(self.labels, late["key"].to_numpy())
        if before:
            now = late.take(known)
            differs = (label_values(now) != label_values(before)).reshape(len(known), -1).any(axis=1)
            new[known], news[known] = False, differs & ~_overtaken(now, before)
            logged[known] = news[known] | (now["sent"].to_numpy() > before["sent"].to_numpy())
        self._append(late.filter(logged))
        self.ledger.labels_received += int(new.sum())
        return late.filter(news), new[news]

    def _add_labels(self, late: pa.Table) -> list[Lesson]:
        late, new = self._log_late(late)
        lessons, keys, y = [], late["key"].to_numpy(), label_values(late)
        for log in (self.rows, self.offers.refresh()):
            found, rows = log.find(keys, ["key", *FEATURES])
            if rows:
                lessons.append(self._lesson(rows, y[found]))
                self.ledger.labels_matched += int(new[found].sum())
                keys, y, new = (np.delete(values, found, axis=0) for values in (keys, y, new))
        return [*lessons, Lesson(keys, y)] if len(keys) else lessons

    def _lesson(self, rows: pa.Table, y: np.ndarray) -> Lesson:
        return Lesson(rows["key"].to_numpy(), y, features(rows, self.width))

    def status(self) -> dict[str, Any]:
        received = self.ledger.labels_received
        # A row that is sent again after its eviction meets its label a second time.
        matched = min(self.ledger.labels_matched, received)
        return {
            "received": received,
            "matched": matched,
            "pending": received - matched,
            "match_rate": matched / received if received else None,
            "waiting_rows": self.rows.rows,
            "waiting_bytes": self.rows.bytes,
            "oldest_waiting_at": self.rows.segments[0].at if self.rows.segments else None,
        }


def find_late(log: Log, keys: np.ndarray) -> tuple[np.ndarray, pa.Table | None]:
    """`Log.find`, without the stamps of labels that came with their rows."""
    found, labels = log.find(keys, ["label", "carried", *STAMP])
    if not labels or "carried" not in labels.column_names:
        return found, labels
    late = labels["carried"].is_null().to_numpy()
    return found[late], labels.filter(late)


def _overtaken(now: pa.Table, before: pa.Table) -> np.ndarray:
    """Partitions are read in no order, so a correction can arrive before the label that it corrects."""
    sent = now["sent"].to_numpy()
    return (now["split"].to_numpy() != before["split"].to_numpy()) & (sent > 0) & (sent < before["sent"].to_numpy())
