"""The rows that have been offered for labelling. Any reader may add to them, so they live outside the versions."""

import threading
import uuid
from contextlib import suppress

import numpy as np
import pyarrow as pa

from tlstream.store.parts import from_ipc, to_ipc
from tlstream.store.store import DamagedError, Store
from tlstream.store.waiting.columns import stacked, with_columns
from tlstream.store.waiting.log import Log
from tlstream.tables.keys import last_of_each

FOLDER = "offers"
CHOSEN, WAYS_OF_CHOOSING = "chosen", ("random", "informative")
"""The column of `ask` that says how each row was chosen, and its values."""


class Offers:
    """A chain of numbered files. Only one process can create the next, so two never offer the same row.

    An offer is a copy of its row, which therefore outlasts eviction, with these columns: `picked` (not at random),
    the `holder` that it is leased to and `until` when, the `version` that it was taken from, and its `batch`.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.files: dict[int, pa.Table] = {}
        self.log = Log(store)
        self._lock = threading.Lock()

    def refresh(self) -> Log:
        with self._lock:
            while (numbers := self._numbers()) != list(self.files):
                # A file goes when a later one has taken its place.
                with suppress(FileNotFoundError):
                    self.files = {number: self._read(number) for number in numbers}
                    log = Log(self.store)
                    for table in self.files.values():
                        log.append(table)
                    self.log = log
            return self.log

    def snapshot(self) -> tuple[list[int], pa.Table | None]:
        """The numbers of the files, and the latest offer of each row in them, oldest first."""
        self.refresh()
        files = self.files
        table = stacked(list(files.values())) if files else None
        return list(files), table and table.take(last_of_each(table["row"].to_numpy()))

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".arrow") for name in self.store.files.names(FOLDER))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def _read(self, number: int) -> pa.Table:
        if number in self.files:
            return self.files[number]
        try:
            return from_ipc(self.store.files.read(_path(number)))
        except pa.ArrowInvalid:
            raise DamagedError(
                f"{self.store.uri} is damaged: {_path(number)} cannot be read. It holds no label; delete it."
            ) from None

    def add(self, rows: pa.Table, seen: list[int], kept: pa.Table | None = None) -> bool:
        """Offer `rows`, unless somebody has added to the files `seen`. `kept` takes the place of all of those."""
        batch = np.uint64(uuid.uuid4().int >> 64)
        rows, number = with_columns(rows, batch=batch), max(seen, default=0) + 1
        table = rows if kept is None else stacked([kept, rows])
        try:
            self.store.files.write(_path(number), to_ipc(table), replace=False)
        except FileExistsError:
            return False
        # The number may have been free only because a later file has replaced the one that had it.
        _, latest = self.refresh().find(rows["row"].to_numpy(), ["batch"], by="row")
        if not latest or (latest["batch"].to_numpy() != batch).any():
            return False
        if kept is not None:
            for replaced in seen:
                self.store.files.delete(_path(replaced))
        return True


def _path(number: int) -> str:
    return f"{FOLDER}/{number:010d}.arrow"
