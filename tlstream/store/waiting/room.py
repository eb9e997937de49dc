"""One version's waiting rows and labels, and which row an id names."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tlstream.store.manifest import SegmentEntry
from tlstream.store.store import Store
from tlstream.store.waiting.columns import NO_ROW, Rank, stacked
from tlstream.store.waiting.log import Log
from tlstream.store.waiting.offers import Offers
from tlstream.store.writer import Writer

LOGS = ("rows", "spared", "labels", "pending", "filed")


class WaitingRoom:
    """An id has a `key`, and each row sent under it has a `row` number, by which the model knows it.

    Attributes
    ----------
    rows : Log
        Target rows. They stay after their label, for its correction.
    spared : Log
        Rows that were evicted from `rows` while a file that was still to be read held their labels.
    labels : Log
        Labels that have met their rows. A row's last entry is its label.
    pending : Log
        Labels that have not. An entry of the rank WITHDRAWN closes those before it under its key.
    filed : Log
        What each file of labels held, so that an edit can be told from the rest.
    """

    def __init__(
        self,
        store: Store,
        waiting: Mapping[str, Sequence[SegmentEntry]],
        abandoned: Sequence[Sequence[int]] = (),
        budget: float = np.inf,
        offers: Offers | None = None,
    ) -> None:
        self.logs = {name: Log(store, waiting.get(name, ()), budget) for name in LOGS}
        self.rows, self.spared, self.labels, self.pending, self.filed = self.logs.values()
        self.offers, self.abandoned = offers or Offers(store), abandoned
        self._offered = self._offers_seen = Log(store)

    def offered(self) -> Log:
        """The offers as last refreshed, less those taken from versions that are no longer in this one's past."""
        log = self.offers.log
        if self.abandoned and log is not self._offers_seen:
            valid = Log(log.store)
            for table in (segment.table() for segment in log.segments):
                valid.append(table.filter(self.in_past(table["version"].to_numpy())))
            self._offered, self._offers_seen = valid, log
        return self._offered if self.abandoned else log

    def in_past(self, versions: np.ndarray) -> np.ndarray:
        kept = np.ones(len(versions), bool)
        for first, last in self.abandoned:
            kept &= (versions < first) | (versions > last)
        return kept

    def all_rows(self) -> Log:
        return Log.chain(self.offered(), self.spared, self.rows)

    def named_by(self, keys: np.ndarray) -> np.ndarray:
        """The latest row under each id, or NO_ROW. A label still tells of a row that has been evicted."""
        rows = np.full(len(keys), NO_ROW)
        for log in (self.all_rows(), self.labels):
            unknown = np.flatnonzero(rows == NO_ROW)
            found, latest = log.find(keys[unknown], ["row"])
            if latest:
                rows[unknown[found]] = latest["row"].to_numpy()
        return rows

    def fetch(self, keys: np.ndarray, rows: np.ndarray, columns: list[str]) -> tuple[np.ndarray, pa.Table | None]:
        """`Log.find` for these very rows. Most are the latest under their ids, which spares a second index."""
        log, columns = self.all_rows(), ["row", *columns]
        found, latest = log.find(keys, columns)
        if not latest or (same := latest["row"].to_numpy() == rows[found]).all():
            return found, latest
        others, earlier = log.find(rows[found[~same]], columns, by="row")
        places = np.r_[found[same], found[~same][others]]
        return np.sort(places), stacked([latest.filter(same), *filter(None, [earlier])]).take(np.argsort(places))

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        """The rank of each row's label; that of a withdrawn one if it has none."""
        ranks = np.full(len(rows), Rank.WITHDRAWN)
        found, labels = self.labels.find(rows, ["rank"], by="row")
        if labels:
            ranks[found] = labels["rank"].to_numpy()
        return ranks

    def said(self, edition: int) -> pa.Table | None:
        """The labels that an edition of a file held, in its order."""
        return self.filed.history(np.array([edition], np.uint32), by="split")

    @property
    def unwritten_bytes(self) -> int:
        return sum(log.unwritten_bytes for log in self.logs.values())

    def write(self, writer: Writer) -> dict[str, list[SegmentEntry]]:
        return {name: log.write(writer) for name, log in self.logs.items()}
