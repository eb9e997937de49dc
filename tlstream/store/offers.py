"""The rows that `ask` has offered for labelling. They live outside the versions, and are never evicted."""

import uuid
from contextlib import suppress

import pyarrow as pa

from tlstream.store.parts import from_ipc, to_ipc
from tlstream.store.store import Store
from tlstream.store.waiting import Log


class Offers:
    """Any reader may add offers, so the files are never changed: a new one takes the place of those it has read."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.names: set[str] = set()
        self.log = Log(store, [])

    def refresh(self) -> Log:
        while (names := {name for name in self.store.files.names("asked") if name.endswith(".arrow")}) != self.names:
            with suppress(FileNotFoundError):
                log = Log(self.store, [])
                for name in sorted(names):
                    log.append(from_ipc(self.store.files.read(f"asked/{name}")))
                self.names, self.log = names, log
        return self.log

    def replace(self, rows: pa.Table) -> None:
        """Let `rows` stand for the offers seen at the last refresh."""
        self.store.files.write(f"asked/{uuid.uuid4().hex}.arrow", to_ipc(rows))
        for name in self.names:
            self.store.files.delete(f"asked/{name}")
