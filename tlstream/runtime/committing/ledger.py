"""A job's books: how far each input has been read, and what became of its records."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import orjson
import pyarrow as pa
from pydantic import TypeAdapter

from tlstream.io.blocks import join_spans
from tlstream.runtime.committing.accounts import Account, enrol
from tlstream.runtime.committing.watch import MissingWatch
from tlstream.runtime.workers.reports import Feed, Receipt, Report
from tlstream.store.parts import Part, read_table, table_part
from tlstream.store.store import Manifest, Store
from tlstream.store.waiting.counts import JoinCounts
from tlstream.tables.limits import MAX_CLASSES

KEPT_REJECTS = 10_000
KEPT_REASONS = 100
TIMELINE_POINTS = 200
"""Every commit writes the rejects, their reasons and the timeline, so these three limits bound its size."""
REJECTS = pa.schema({"input": pa.string(), "position": pa.int64(), "reason": pa.string()})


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
    join: JoinCounts = field(default_factory=JoinCounts)
    refused_labels: int = 0
    """Late labels that were rejected only when they met their rows."""
    reasons: dict[str, int] = field(default_factory=dict)
    missing: MissingWatch = field(default_factory=MissingWatch)
    timeline: list[dict[str, Any]] = field(default_factory=list)

    @staticmethod
    def read(store: Store, manifest: Manifest) -> "Ledger":
        if not manifest["job"]:
            return Ledger()
        return TypeAdapter(Ledger).validate_python(
            orjson.loads(read_table(store, manifest, "ledger")["json"][0].as_py())
        )

    def to_part(self) -> Part:
        """One cell of JSON, with these fields under their own names."""
        text = orjson.dumps(self, default=sorted, option=orjson.OPT_SERIALIZE_NUMPY)
        return table_part(pa.table({"json": pa.array([text], pa.large_string())}))

    def enrol(self, feeds: list[Feed]) -> list[Feed]:
        """Give each feed its account, and return the feeds to read."""
        return enrol(self.accounts, feeds)

    def has_room(self, report: Report) -> bool:
        """Shards admit classes without asking one another, so together they can pass the limit."""
        return len(self.classes.union(*(receipt.new_classes for receipt in report.receipts))) <= MAX_CLASSES

    def enter(self, receipt: Receipt) -> pa.Table:
        """Book a block, and return its rows for the rejects table."""
        account = self.accounts[receipt.feed]
        account.progress[receipt.split] = join_spans([*account.progress.get(receipt.split, []), receipt.span])
        if receipt.epoch is not None:
            # A topic is read in order, and goes back only after the broker has truncated it.
            spans = account.progress[receipt.split]
            account.progress[receipt.split] = join_spans((start, min(stop, receipt.span[1])) for start, stop in spans)
            account.mark.setdefault("epochs", {})[receipt.split] = receipt.epoch
        self.classes |= receipt.new_classes
        account.rows += receipt.rows
        account.rejected += receipt.reasons.total()
        for reason, count in receipt.reasons.items():
            self._count_reason(reason, count)
        if account.role != "labels" and receipt.rows:
            self.missing.update(receipt.missing, receipt.rows, usual=account.role == "source")
        rows = [{"input": receipt.split, "position": int(position), "reason": why} for position, why in receipt.rejects]
        return pa.Table.from_pylist(rows, REJECTS)

    def refuse_labels(self, reason: str, count: int) -> None:
        self.refused_labels += count
        self._count_reason(reason, count)

    def _count_reason(self, reason: str, count: int) -> None:
        listed = reason if reason in self.reasons or len(self.reasons) < KEPT_REASONS else "other reasons"
        self.reasons[listed] = self.reasons.get(listed, 0) + count

    def rows(self) -> dict[str, int]:
        """A target row that is sent again, or mended, counts once."""
        accounts = self.accounts.values()
        source, target = (sum(a.rows for a in accounts if a.role == role) for role in ("source", "target"))
        return {
            "source": source,
            "target": target - self.join.repeated_rows - self.join.mended_rows,
            "labelled": self.labelled,
            "rejected": self.refused_labels + sum(account.rejected for account in accounts),
        }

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
            "copies": [{"name": a.name, "of": a.copy_of} for a in self.accounts.values() if a.copy_of],
            "rejects": dict(Counter(self.reasons).most_common()),
            "missing_jumps": self.missing.jumps(),
            "timeline": self.timeline,
        }
