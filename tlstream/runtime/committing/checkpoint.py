"""Everything that a job commits, and loads again to resume."""

import logging
from typing import Any

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.blocks import Progress
from tlstream.runtime.committing.ledger import KEPT_REJECTS, REJECTS, Ledger
from tlstream.runtime.joining.join import Join
from tlstream.runtime.planning.phases import Orders, Phase
from tlstream.runtime.planning.remembering import recalled, remembered
from tlstream.runtime.planning.settings import Job, defining, resumed
from tlstream.runtime.workers.reports import Report
from tlstream.store.manifest import JobEntries, Manifest
from tlstream.store.parts import Part, pack, read_part, read_table, table_part, unpack
from tlstream.store.store import DamagedError, Store
from tlstream.store.upgrades import upgraded
from tlstream.store.waiting.room import WaitingRoom
from tlstream.store.writer import Writer, check_writable
from tlstream.tables.schema import Schema

log = logging.getLogger("tlstream")


class Checkpoint:
    """The driver's side of a job's state. Learners stay packed here: only the workers open them."""

    schema: Schema
    join: Join
    settings: dict[str, Any]
    """What the next run gets, unless it is given something else."""
    changed: bool
    """Whether there is anything to commit."""

    def __init__(self, store: Store, job: Job) -> None:
        check_writable(store)
        self.store, self.job = store, job
        self.ledger = Ledger()
        self.parts: dict[str, Part] = {}
        self.rejects = REJECTS.empty_table()
        self.abandoned: list[list[int]] = []
        self.latest: int | None = None
        """The store's latest version at the time of loading."""
        if job.from_version:
            self._go_back(job.from_version)
        elif store.versions():
            self._resume()
        elif job.source or job.target or job.labels:
            self.settings, self.changed = remembered(job, {}), False
            self.job = recalled(job, {})
        else:
            raise InputError("there is nothing to learn from; give --source, --target or both")

    def _resume(self) -> None:
        try:
            self.store.read(self._load, pin=False)
        except DamagedError as error:
            earlier = ", ".join(map(str, self.store.versions()[-6:-1]))
            hint = f". Go on from an earlier version with --from-version ({earlier})" if earlier else ""
            raise DamagedError(f"{error}{hint}") from None

    def _go_back(self, version: int) -> None:
        """Nothing is taken from a later version, which may be damaged."""
        latest = self.store.latest()
        self.store.read(self._load, version)
        self.latest, self.changed = latest, True
        if version < latest:
            self.abandoned.append([version + 1, latest])
        room, counts = self.join.room, self.ledger.join
        # With a gap among the rows, a reused id would name an earlier row again.
        lost = {name: kept.drop_unreadable(and_older=counts.reused_ids > 0) for name, kept in room.logs.items()}
        counts.lost_rows += lost["rows"]
        if any(lost.values()):
            log.warning(
                "%s waiting rows and %s logged labels of version %d are damaged or pruned, and are left out",
                *(f"{lost['rows']:,}", f"{lost['labels'] + lost['pending']:,}", version),
            )

    def _load(self, manifest: Manifest) -> None:
        store, before = self.store, manifest.get("settings", {})
        if not (bound_to := manifest["job"]):
            raise InputError(f"{store.uri} holds a model saved from Python and no job to resume; use another --store")
        manifest = upgraded(store, manifest)
        self.parts = {name: read_part(store, manifest, name) for name in manifest["parts"]}
        self.ledger = Ledger.read(store, manifest)
        self.rejects = read_table(store, manifest, "rejects")
        self.latest, self.abandoned = manifest["version"], manifest.get("abandoned", [])
        self.settings = remembered(self.job, before)
        self.changed = self.settings != before
        self.job = resumed(recalled(self.job, before), bound_to)
        self._adopt(unpack(self.parts["schema"]), manifest["waiting"])

    def begin(self, schema: Schema) -> None:
        """Start a new job."""
        self.parts["schema"] = pack(schema)
        self.job = self.job.model_copy(update={"label": list(schema.labels), "task": schema.task})
        self._adopt(schema, {})

    def _adopt(self, schema: Schema, waiting: dict[str, Any]) -> None:
        self.schema = schema
        room = WaitingRoom(self.store, waiting, self.abandoned, self.job.waiting_bytes)
        self.join = Join(room, self.ledger, len(schema.feature_names), classify=schema.task == "classify")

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
        self.changed |= bool(report.receipts)
        if report.summaries:
            self.parts[f"shard-{lane}"] = report.summaries
            self.ledger.merged = False

    def shards(self) -> list[Part]:
        """Every shard's summaries, also of those that only an earlier run had."""
        return [self.parts[name] for name in sorted(self.parts) if name.startswith("shard-")]

    def commit(self, writer: Writer, model: Part, about: dict[str, Any], lag: dict[str, int]) -> int:
        self.ledger.note_time(lag)
        self.parts |= {"model": model, "ledger": self.ledger.to_part(), "rejects": table_part(self.rejects)}
        status = {
            **self.ledger.status(lag),
            "label": list(self.schema.labels),
            "left_out": dict(self.schema.left_out),
            "site": self.schema.roles.site,
            "incumbent": list(self.schema.roles.incumbent),
            "labels": self.join.status() | {"unlabelled_as": self.job.unlabelled_as or None, "after": self.job.after},
            "model": about,
        }
        entries: JobEntries = {
            "job": defining(self.job),
            "waiting": self.join.room.write(writer),
            "settings": self.settings,
            "abandoned": self.abandoned,
        }
        version, self.changed = writer.commit(self.parts, status, entries), False
        return version
