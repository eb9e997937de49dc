"""Signs that an input has gone wrong: columns that stop being filled, and records that are nearly all rejected."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from tlstream.errors import InputError
from tlstream.runtime.workers.reports import Feed, Receipt
from tlstream.state import stored

RECENT_ROWS = 1000
JUMP = 0.2


@stored("MissingWatch")
@dataclass
class MissingWatch:
    """Each column's recent missing rate, beside the rate in the source (or, with none, in the first rows)."""

    usual: dict[str, float] = field(default_factory=dict)
    usual_rows: float = 0
    recent: dict[str, float] = field(default_factory=dict)
    recent_rows: float = 0

    def update(self, missing: dict[str, int], rows: int, *, usual: bool) -> None:
        def added(counts: dict[str, float], fade: float) -> dict[str, float]:
            return {name: fade * counts.get(name, 0) + missing.get(name, 0) for name in counts | missing}

        missing = {name: int(count) for name, count in missing.items() if count}
        if usual or self.usual_rows < 100:
            self.usual, self.usual_rows = added(self.usual, 1), self.usual_rows + rows
        if not usual:
            fade = (1 - 1 / RECENT_ROWS) ** rows
            self.recent, self.recent_rows = added(self.recent, fade), fade * self.recent_rows + rows

    def jumps(self) -> list[dict[str, Any]]:
        if self.recent_rows < 50:
            return []
        rates = (
            {"column": name, "usual": self.usual.get(name, 0) / self.usual_rows, "recent": count / self.recent_rows}
            for name, count in self.recent.items()
        )
        return [rate for rate in rates if rate["recent"] - rate["usual"] > JUMP]  # type: ignore[operator]


class RejectGuard:
    """Stops a job that is throwing an input away. An input that has been good must first go bad for a long stretch."""

    STRETCH, UNPROVEN, WHOLE = 20_000, 1000, 20

    def __init__(self, limit: float, feeds: list[Feed], accepted: dict[str, int]) -> None:
        self.limit = limit
        self.origins = {feed.key: f"the {feed.role} {feed.origin}" for feed in feeds}
        self.proven = {self.origins[key] for key in self.origins if accepted[key]}
        self.rows: Counter[str] = Counter()
        self.reasons: dict[str, Counter[str]] = defaultdict(Counter)

    def see(self, receipt: Receipt) -> None:
        origin = self.origins[receipt.feed]
        self.rows[origin] += receipt.rows + receipt.late
        self.reasons[origin] += receipt.reasons
        if self._judge(origin, self.STRETCH if origin in self.proven else self.UNPROVEN):
            self.proven.add(origin)
            del self.rows[origin], self.reasons[origin]

    def finish(self) -> None:
        for origin in self.reasons.keys() - self.proven:
            self._judge(origin, self.WHOLE)

    def _judge(self, origin: str, enough: int) -> bool:
        """Whether there were enough records to pass."""
        rejected = self.reasons[origin].total()
        records = rejected + self.rows[origin]
        if records >= enough and rejected > self.limit * records:
            ((reason, _),) = self.reasons[origin].most_common(1)
            raise InputError(
                f"{rejected:,} of {records:,} records in {origin} were rejected, most often for this: {reason}. "
                "Mend the input or the settings, or pass --max-rejected 1 to go past them."
            )
        return records >= enough
