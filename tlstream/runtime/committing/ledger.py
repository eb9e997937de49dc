"""A job's books: how far each input has been read, and what became of its records."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.blocks import Span, join_spans
from tlstream.runtime.committing.watch import MissingWatch
from tlstream.runtime.workers.reports import Feed, Receipt, Report
from tlstream.state import stored
from tlstream.store.parts import read_part, unpack
from tlstream.store.store import Manifest, Store
from tlstream.tables.limits import MAX_CLASSES

KEPT_REJECTS = 10_000
KEPT_REASONS = 100
TIMELINE_POINTS = 200
REJECTS = pa.schema({"input": pa.string(), "position": pa.int64(), "reason": pa.string()})


@stored("Account")
@dataclass
class Account:
    """One feed's page in the ledger."""

    role: str
    origin: str
    name: str
    source: str | None = None
    mark: Any = None
    progress: dict[str, list[Span]] = field(default_factory=dict)
    rows: int = 0
    rejected: int = 0


@stored("Ledger")
@dataclass
class Ledger:
    """It commits with the model, so the two always describe the same rows."""

    accounts: dict[str, Account] = field(default_factory=dict)
    pooled: bool = False
    """Whether all source rows make one source."""
    merged: bool = True
    """Whether the model holds the shards' latest summaries."""
    classes: set[Any] = field(default_factory=set)
    labelled: int = 0
    labels_received: int = 0
    labels_matched: int = 0
    labels_logged: int = 0
    """How many rows the log of late labels has ever taken, corrections included."""
    reasons: dict[str, int] = field(default_factory=dict)
    missing: MissingWatch = field(default_factory=MissingWatch)
    timeline: list[dict[str, Any]] = field(default_factory=list)

    @staticmethod
    def read(store: Store, manifest: Manifest) -> "Ledger":
        return unpack(read_part(store, manifest, "ledger")) if manifest["job"] else Ledger()

    def enrol(self, feeds: list[Feed]) -> list[Feed]:
        """Give each feed its account, and check that it can be read on from there. Return those to read."""
        self._follow_moves(feeds)
        names = {key.partition(" ")[2]: account.name for key, account in self.accounts.items()}
        taken = set(names.values())
        for feed in feeds:
            if feed.input.name not in names:
                names[feed.input.name] = name = unused(feed.input.label, taken)
                taken.add(name)
            account = self.accounts.setdefault(feed.key, Account(feed.role, feed.origin, names[feed.input.name]))
            account.origin = feed.origin
            account.mark = feed.mark = feed.input.mark(account.mark, account.progress)
            feed.name, feed.source = account.name, account.source
        return feeds

    def _follow_moves(self, feeds: list[Feed]) -> None:
        """A new file that holds what a file no longer listed did is that file, moved or renamed, and not more rows."""
        listed = {feed.key for feed in feeds}
        gone = {
            key: account
            for key, account in self.accounts.items()
            if key not in listed and account.role != "labels" and "hash" in account.mark
        }
        by_name = {(account.role, account.name): key for key, account in gone.items()}
        by_content = defaultdict(list)
        for key, account in gone.items():
            by_content[account.role, account.mark["hash"]].append(key)
        for feed in feeds:
            if not gone or feed.live or feed.key in self.accounts:
                continue
            alike = by_content[feed.role, feed.input.mark(None, {})["hash"]]
            for key in filter(gone.__contains__, [*alike, by_name.get((feed.role, feed.input.label), "")]):
                progress = {feed.input.name: next(iter(gone[key].progress.values()), [])}
                with suppress(InputError):
                    feed.input.mark(gone[key].mark, progress)
                    gone.pop(key).progress = progress
                    self.accounts[feed.key] = self.accounts.pop(key)
                    break

    def has_room(self, report: Report) -> bool:
        """Shards admit classes without asking one another, so together they can pass the limit."""
        return len(self.classes.union(*(receipt.new_classes for receipt in report.receipts))) <= MAX_CLASSES

    def enter(self, receipt: Receipt) -> pa.Table:
        """Book a block, and return its rows for the rejects table."""
        account = self.accounts[receipt.feed]
        account.progress[receipt.split] = join_spans([*account.progress.get(receipt.split, []), receipt.span])
        self.classes |= receipt.new_classes
        account.rows += receipt.rows
        account.rejected += receipt.reasons.total()
        for reason, count in receipt.reasons.items():
            listed = reason if reason in self.reasons or len(self.reasons) < KEPT_REASONS else "other reasons"
            self.reasons[listed] = self.reasons.get(listed, 0) + count
        if account.role != "labels" and receipt.rows:
            self.missing.update(receipt.missing, receipt.rows, usual=account.role == "source")
        rows = [{"input": receipt.split, "position": int(position), "reason": why} for position, why in receipt.rejects]
        return pa.Table.from_pylist(rows, REJECTS)

    def rows(self) -> dict[str, int]:
        accounts = self.accounts.values()
        counts = {role: sum(a.rows for a in accounts if a.role == role) for role in ("source", "target")}
        return counts | {"labelled": self.labelled, "rejected": sum(account.rejected for account in accounts)}

    def note_time(self, lags: dict[str, int]) -> None:
        rows, lag = self.rows(), sum(lags.values()) if lags else None
        point = {"at": time.time(), "rows": rows["source"] + rows["target"], "rejected": rows["rejected"], "lag": lag}
        # The newest point moves until it is a fair step from the one before, so the points stay evenly spread.
        if len(self.timeline) > 2:
            first, before, last = (self.timeline[place]["at"] for place in (0, -2, -1))
            if last - before < (last - first) / TIMELINE_POINTS:
                self.timeline.pop()
        if len(self.timeline) >= TIMELINE_POINTS:
            del self.timeline[1::2]
        self.timeline.append(point)

    def status(self, lag: dict[str, int]) -> dict[str, Any]:
        rows: Counter[tuple[str, str]] = Counter()
        for account in self.accounts.values():
            rows[account.role, account.origin] += account.rows
        return {
            "rows": self.rows(),
            "inputs": [
                {"name": name, "role": role, "rows": count, "lag": lag.get(f"{role} {name}")}
                for (role, name), count in rows.items()
            ],
            "rejects": dict(Counter(self.reasons).most_common()),
            "missing_jumps": self.missing.jumps(),
            "timeline": self.timeline,
        }


def unused(name: str, taken: set[str]) -> str:
    """
    >>> unused("part.csv", {"part.csv", "part.csv#2"})
    'part.csv#3'
    """
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}#{count}"
    return candidate
