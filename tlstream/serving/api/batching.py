"""Dynamic batching: one-row requests that arrive together share one call of the model.

A call costs about as much for one row as for thirty. No request waits for company: a batch is whatever the event
loop has read in one turn.
"""

import asyncio
from collections.abc import Hashable
from typing import Any

from tlstream.serving.served import Served, as_records
from tlstream.tables.frames import to_arrow

Record = dict[str, Any]

_KINDS = {float: float, int: float, type(None): float, str: str, bool: bool}
"""Values of one kind make a column of one type, so no request can change how another's is read."""


def lone_record(parsed: Any) -> Record | None:
    """The record of a body that holds just one, with plain values.

    >>> lone_record([{"pH": 3.2}]), lone_record([{"pH": 3.2}] * 2), lone_record({"pH": [3.2]})
    ({'pH': 3.2}, None, None)
    """
    record = parsed[0] if type(parsed) is list and len(parsed) == 1 else parsed
    return record if type(record) is dict and _KINDS.keys() >= set(map(type, record.values())) else None


class Batcher:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[Record, asyncio.Future[Record]]]] = {}

    def answer(self, served: Served, record: Record, interval: float | None) -> "asyncio.Future[Record]":
        loop = asyncio.get_running_loop()
        shape = (served, interval, *record, *map(_KINDS.get, map(type, record.values())))
        if not (batch := self._waiting.setdefault(shape, [])):
            loop.call_soon(lambda: _settle(served, self._waiting.pop(shape), interval))
        batch.append((record, future := loop.create_future()))
        return future


def _settle(served: Served, batch: list[tuple[Record, "asyncio.Future[Record]"]], interval: float | None) -> None:
    if not (batch := [(record, future) for record, future in batch if not future.cancelled()]):
        return
    records, futures = zip(*batch, strict=True)
    try:
        answer = served.answer if len(batch) == 1 else served.answer_apart
        answers = as_records(answer(to_arrow(list(records)), interval))
    except Exception as error:  # Only the request that is at fault may fail.
        if len(batch) == 1:
            futures[0].set_exception(error)
        else:
            for one in batch:
                _settle(served, [one], interval)
    else:
        for future, found in zip(futures, answers, strict=True):
            future.set_result(found)
