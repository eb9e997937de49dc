"""Dynamic batching: one-row requests that arrive together share one call of the model.

A call costs about as much for one row as for thirty. No request waits for company: a batch is whatever the event
loop has read in one turn.
"""

import asyncio
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from tlstream.serving.served import Served, as_records

Record = dict[str, Any]


class _Batch:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.answers: list[Record] | None = None


class Batcher:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self) -> None:
        self._open: dict[Hashable, _Batch] = {}

    async def answer(self, served: Served, record: Record, interval: float | None) -> Record:
        """What `record` would get alone. The first request to wake answers its whole batch."""
        key = (served, interval, *record)
        if (batch := self._open.get(key)) is None:
            batch = self._open[key] = _Batch()
        place = len(batch.records)
        batch.records.append(record)
        try:
            await asyncio.sleep(0)
        finally:
            if not place:
                del self._open[key]
        if not place and len(batch.records) > 1 and _are_alike(batch.records):
            with suppress(Exception):  # Each then tries alone, so that only the one at fault fails.
                batch.answers = as_records(served.answer(batch.records, interval, apart=True))
        return batch.answers[place] if batch.answers else as_records(served.answer([record], interval))[0]


def _are_alike(records: list[Record]) -> bool:
    """Whether each key holds plain values of one kind, so that no request can change how another's is read."""
    rows = {tuple(map(type, record.values())) for record in records}
    columns = ({*kinds} - {type(None)} for kinds in zip(*rows, strict=True))
    return all(kinds <= {int, float} or kinds in ({str}, {bool}) for kinds in columns)
