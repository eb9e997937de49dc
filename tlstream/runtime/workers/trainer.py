"""A shard's summaries of the sources: gathering rows for them, updating them, and handing them over."""

import ctypes
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from scipy import sparse

from tlstream.runtime.workers.reports import Receipt, Report, Rows, stacked
from tlstream.store.parts import Part, pack
from tlstream.transfer.sources.summary import SourceSummary

FEWEST_LIVE_ROWS, FEWEST_FILE_ROWS, MOST_ROWS, MOST_BYTES = 32_768, 131_072, 524_288, 192 << 20
"""Source blocks are gathered for an update. Each ends by going over the SVM's archive and solving exactly, which
costs as much as some 30,000 wide rows do, so updates grow with what has been learned. A file's rows can wait longer."""
HANDOVER_SECONDS = 4.0
"""A shard hands its summaries over this often at most, since each time they are packed whole."""
WORK_PER_HANDOVER = 20
"""It also works this many times as long as the packing took, so large pools go out more rarely."""
OTHER = "other"
"""The source of the rows whose domain the warm-up sample did not hold."""


def fits_one_update(rows: int, row_bytes: float) -> bool:
    """Whether a shard gathers so many rows of a file before it learns any."""
    return rows <= FEWEST_FILE_ROWS and rows * row_bytes <= MOST_BYTES


@dataclass
class _Subset:
    pieces: dict[str, list[Rows]] = field(default_factory=lambda: defaultdict(list))
    receipts: list[Receipt] = field(default_factory=list)
    rows: int = 0
    bytes: int = 0


class Trainer:
    """Receipts go out with the summaries that hold their rows, and not before.

    On a `live` source the updates run on a thread, one at a time, while the shard reads the next subset.
    """

    def __init__(self, summaries: dict[str, SourceSummary], seed: int, *, live: bool) -> None:
        self.names, self.seed, self.live = set(summaries), seed, live
        self.learned = sum(summary.rows for summary in summaries.values())
        self.subset = _Subset()
        self.thread = ThreadPoolExecutor(1, "train")
        self.updating: Future[None] | None = None
        self.ready: list[tuple[Part, list[Receipt]]] = []
        # While an update runs, these are its alone.
        self.summaries = summaries
        self.unpacked: list[Receipt] = []
        self.next_handover = time.monotonic() + HANDOVER_SECONDS

    def add(self, by_source: dict[str, Rows], receipt: Receipt) -> None:
        subset = self.subset
        for name, (X, y) in by_source.items():
            subset.pieces[name if name in self.names else OTHER].append((X, y))
            subset.rows += len(y)
            subset.bytes += (X.data if sparse.issparse(X) else X).nbytes
        subset.receipts.append(receipt)
        fewest = FEWEST_LIVE_ROWS if self.live else FEWEST_FILE_ROWS
        if subset.rows >= min(max(self.learned // 2, fewest), MOST_ROWS) or subset.bytes >= MOST_BYTES:
            self._start_update(last=False)

    def hand_over(self, report: Report) -> None:
        """Add to `report` what is ready. A finished report gets everything."""
        if report.finished or not self.updating or self.updating.done():
            self._await_update()
            # In a file, the clock may choose when to hand over but never where a subset ends, or runs would differ.
            due = (self.live or not self.subset.rows) and time.monotonic() > self.next_handover
            if (report.finished or due) and (self.subset.receipts or self.unpacked):
                self._start_update(last=report.finished)
        while self.ready:
            report.summaries, receipts = self.ready.pop(0)
            report.receipts += receipts

    def _await_update(self) -> None:
        if self.updating:
            self.updating.result()

    def _start_update(self, *, last: bool) -> None:
        self._await_update()
        subset, self.subset = self.subset, _Subset()
        self.learned += subset.rows
        if self.live and not last:
            self.updating = self.thread.submit(self._update, subset, last)
        else:
            self._update(subset, last)

    def _update(self, subset: _Subset, last: bool) -> None:
        for name in list(subset.pieces):
            if name not in self.summaries:
                self.summaries[name] = SourceSummary(next(iter(self.summaries.values())).plan, self.seed)
            self.summaries[name].update(*stacked(subset.pieces.pop(name)))
        self.unpacked += subset.receipts
        if (began := time.monotonic()) > self.next_handover or last:
            part = pack({name: summary for name, summary in self.summaries.items() if summary.rows})
            self.ready.append((part, self.unpacked))
            self.unpacked = []
            if self.live:
                _release_free_memory()
            now = time.monotonic()
            self.next_handover = now + max(HANDOVER_SECONDS, WORK_PER_HANDOVER * (now - began))


def _release_free_memory() -> None:
    """glibc keeps what the solver frees. With subsets of every size, a shard would hold ever more of it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
