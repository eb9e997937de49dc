"""Signs that an input has gone wrong: columns that stop being filled, and records that are nearly all rejected."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tlstream.errors import InputError
from tlstream.runtime.workers.reports import Feed, Receipt

RECENT_ROWS = 1000
"""The recent rate fades over about this many target rows."""
JUMP = 0.2
"""A rise in a column's missing rate that is worth a warning."""
FEWEST_USUAL_ROWS, FEWEST_RECENT_ROWS = 100, 50
"""With fewer rows behind the two rates, chance could make such a rise."""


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
        if usual or self.usual_rows < FEWEST_USUAL_ROWS:
            self.usual, self.usual_rows = added(self.usual, 1), self.usual_rows + rows
        if not usual:
            fade = (1 - 1 / RECENT_ROWS) ** rows
            self.recent, self.recent_rows = added(self.recent, fade), fade * self.recent_rows + rows

    def jumps(self) -> list[dict[str, Any]]:
        if self.recent_rows < FEWEST_RECENT_ROWS:
            return []
        rates = (
            {"column": name, "usual": self.usual.get(name, 0) / self.usual_rows, "recent": count / self.recent_rows}
            for name, count in self.recent.items()
        )
        return [rate for rate in rates if rate["recent"] - rate["usual"] > JUMP]  # type: ignore[operator]


@dataclass
class _Tally:
    title: str
    proven: bool = False
    """Whether the input has given good rows before."""
    good: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    @property
    def records(self) -> int:
        return self.good + self.reasons.total()


class RejectGuard:
    """Stops a job that is throwing an input away, before the job commits that.

    Each file is judged by itself, so that it can be mended in place, and each URI as a whole.
    """

    STRETCH, UNPROVEN, WHOLE = 20_000, 1000, 20
    """The fewest records to judge: of an input that has been good, of a new one, and of one that has ended."""

    def __init__(self, limit: float, feeds: list[Feed], accepted: dict[str, int]) -> None:
        self.limit, self.feeds = limit, {feed.key: feed for feed in feeds}
        self.new_files = {feed.key for feed in feeds if not (feed.live or accepted[feed.key])}
        self.proven = {(feed.role, feed.origin) for feed in feeds if accepted[feed.key]}
        self.stretches: dict[tuple[str, str], _Tally] = {}
        self.files: dict[str, _Tally] = {}
        self.batches: dict[str, _Tally] = {}
        """For each URI, its new files together."""
        self._doubted: set[str] = set()

    def see(self, receipt: Receipt) -> None:
        feed = self.feeds[receipt.feed]
        uri, title = (feed.role, feed.origin), f"the {feed.role} {feed.origin}"
        tallies = [stretch := self.stretches.setdefault(uri, _Tally(title, uri in self.proven))]
        if not feed.live:
            # By its name and not its key: with a domain column, one file is two feeds.
            tallies.append(file := self.files.setdefault(feed.input.name, _Tally(f"the {feed.role} {feed.name}")))
        if feed.key in self.new_files:
            tallies.append(self.batches.setdefault(feed.origin, _Tally(title)))
        for tally in tallies:
            tally.good += receipt.rows + receipt.late
            tally.reasons += receipt.reasons
        if not feed.live:
            self._judge(file, self.UNPROVEN if feed.key in self.new_files else self.STRETCH)
            (self._doubted.add if self._fails(file) else self._doubted.discard)(feed.input.name)
        if self._judge(stretch, self.STRETCH if stretch.proven else self.UNPROVEN):
            self.stretches[uri] = _Tally(title, proven=True)

    @property
    def doubtful(self) -> bool:
        """Whether a file may yet be refused, so that the job had better not commit."""
        return any(self.files[name].records >= self.WHOLE for name in self._doubted)

    def finish(self) -> None:
        for tally in [*self.files.values(), *(tally for tally in self.stretches.values() if not tally.proven)]:
            self._judge(tally, self.WHOLE)
        for tally in self.batches.values():
            self._judge(tally, self.WHOLE if tally.good else 1)

    def _fails(self, tally: _Tally) -> bool:
        return tally.reasons.total() > self.limit * tally.records

    def _judge(self, tally: _Tally, enough: int) -> bool:
        """Whether there were enough records to pass."""
        if tally.records >= enough and self._fails(tally):
            ((reason, _),) = tally.reasons.most_common(1)
            raise InputError(
                f"{tally.reasons.total():,} of {tally.records:,} records in {tally.title} were rejected, most often "
                f"for this: {reason}. Mend the input or the settings, or pass --max-rejected 1 to go past them."
            )
        return tally.records >= enough
