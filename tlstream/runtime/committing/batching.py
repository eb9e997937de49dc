"""Gathering the target's blocks, because each call on the learner has a cost of its own."""

from tlstream.runtime.workers.reports import Arrival
from tlstream.store.waiting.columns import stacked

MOST_ROWS, MOST_BYTES = 131_072, 24 << 20
"""A batch's limits. It stays in the driver's memory, and holds off commits, until it is complete."""


class Batcher:
    """Batches grow with the rows that came before, so a short target is still learned and scored step by step."""

    def __init__(self, rows_before: int) -> None:
        self.rows_before = rows_before
        self.held: list[Arrival] = []

    def add(self, arrival: Arrival) -> Arrival | None:
        """Return a batch when one is complete. Late labels complete it, which keeps them in order with the rows."""
        self.held.append(arrival)
        tables = [held.rows for held in self.held if held.rows]
        enough = sum(map(len, tables)) >= min(self.rows_before // 4, MOST_ROWS)
        full = sum(table.nbytes for table in tables) >= MOST_BYTES
        return self.drain() if arrival.late or enough or full else None

    def drain(self) -> Arrival | None:
        held, self.held = self.held, []
        if not (with_rows := [arrival for arrival in held if arrival.rows]):
            return held[-1] if held else None
        rows = stacked([arrival.rows for arrival in with_rows]).combine_chunks()
        carried = [arrival.carried for arrival in with_rows if arrival.carried]
        sites = set().union(*(arrival.sites for arrival in with_rows))
        self.rows_before += len(rows)
        return Arrival(rows, stacked(carried) if carried else None, held[-1].late, held[-1].filed, sites)
