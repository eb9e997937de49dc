"""Everything that a job commits, and loads again to resume."""

from typing import Any

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.blocks import Progress
from tlstream.runtime.committing.join import Join
from tlstream.runtime.committing.ledger import KEPT_REJECTS, REJECTS, Ledger
from tlstream.runtime.planning.phases import Orders, Phase
from tlstream.runtime.planning.settings import Job, defining, resumed
from tlstream.runtime.workers.reports import Report
from tlstream.store.parts import Part, pack, read_part, read_table, table_part, unpack
from tlstream.store.store import Manifest, Store
from tlstream.store.writer import Writer, check_writable
from tlstream.tables.schema import Schema


class Checkpoint:
    """The driver's side of a job's state. Learners stay packed here: only the crew opens them."""

    schema: Schema
    join: Join

    def __init__(self, store: Store, job: Job) -> None:
        check_writable(store)
        self.store, self.job = store, job
        self.ledger = Ledger()
        self.parts: dict[str, Part] = {}
        self.rejects = REJECTS.empty_table()
        self.latest: int | None = None
        """The store's latest version at the time of loading."""
        if store.versions() or job.from_version:
            store.read(self._load, pin=False)

    def _load(self, latest: Manifest) -> None:
        store, version = self.store, self.job.from_version
        manifest = store.read(dict, version) if version else latest
        if not manifest["job"]:
            raise InputError(f"{store.uri} holds a model saved from Python and no job to resume; use another --store")
        self.job = resumed(self.job, manifest["job"])
        self.latest = latest["version"]
        self.parts = {name: read_part(store, manifest, name) for name in manifest["parts"]}
        self.ledger = unpack(self.parts["ledger"])
        self.rejects = read_table(store, manifest, "rejects")
        # Only the latest version holds waiting rows and labels. Going back, the rows do no harm, but labels
        # from after that version must be forgotten, or they would be taken for repeats when they come again.
        self._adopt(unpack(self.parts["schema"]), latest["waiting"])
        if version:
            self.join.labels.drop_last(
                unpack(read_part(store, latest, "ledger")).labels_logged - self.ledger.labels_logged
            )

    def begin(self, schema: Schema) -> None:
        """Start a new job."""
        self.parts["schema"] = pack(schema)
        self.job = self.job.model_copy(update={"label": list(schema.labels), "task": schema.task})
        self._adopt(schema, {})

    def _adopt(self, schema: Schema, waiting: dict[str, Any]) -> None:
        self.schema = schema
        self.join = Join(self.store, self.ledger, waiting, len(schema.feature_names), self.job.waiting_mb * 2**20)

    def orders(self, phase: Phase, lanes: int, lane: int) -> Orders:
        # Copies, because a shard may be a thread of this process, and the ledger moves on while it reads.
        accounts, classes = self.ledger.accounts, set(self.ledger.classes)
        progress: dict[str, Progress] = {feed.key: dict(accounts[feed.key].progress) for feed in phase.feeds}
        parts = self.parts if any(feed.role == "source" for feed in phase.feeds) else {}
        seeds, summaries = parts.get("seeds"), parts.get(f"shard-{lane}")
        return Orders(self.job, self.schema, phase, lane, lanes, progress, classes, seeds, summaries)

    def accept(self, lane: int, report: Report) -> None:
        """Book a report's receipts and summaries. Its arrivals must reach the learner before the next commit."""
        tables = [self.ledger.enter(receipt) for receipt in report.receipts]
        if any(tables):
            rejects = pa.concat_tables([self.rejects, *tables])
            self.rejects = rejects.slice(max(0, len(rejects) - KEPT_REJECTS)).combine_chunks()
        if report.summaries:
            self.parts[f"shard-{lane}"] = report.summaries
            self.ledger.merged = False

    def shards(self) -> list[Part]:
        """Every shard's summaries, also of those that only an earlier run had."""
        return [self.parts[name] for name in sorted(self.parts) if name.startswith("shard-")]

    def commit(self, writer: Writer, model: Part, about: dict[str, Any], lag: dict[str, int]) -> int:
        self.ledger.note_time(lag)
        self.parts |= {"model": model, "ledger": pack(self.ledger), "rejects": table_part(self.rejects)}
        status = {
            **self.ledger.status(lag),
            "label": list(self.schema.labels),
            "left_out": dict(self.schema.left_out),
            "labels": self.join.status(),
            "model": about,
        }
        waiting = {"rows": self.join.rows.write(writer), "labels": self.join.labels.write(writer)}
        return writer.commit(self.parts, status, defining(self.job), waiting)
