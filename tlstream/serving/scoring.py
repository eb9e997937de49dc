"""Scoring one topic into another, at least once: offsets are committed only after their answers have arrived."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from tlstream.errors import InputError, UnreachableError
from tlstream.io.blocks import Block
from tlstream.io.kafka.consuming import Run, collector_paused
from tlstream.io.kafka.membership import Membership
from tlstream.io.kafka.messages import Decoder, is_arrow
from tlstream.io.kafka.payloads import WRITERS, Format
from tlstream.io.kafka.sending import Sender
from tlstream.io.kafka.survey import ELECTION_SECONDS
from tlstream.io.kafka.topic import Topic
from tlstream.query.batch import NAMED_FAULTS, predict_block
from tlstream.query.predictions import check_interval
from tlstream.serving.follower import Follower
from tlstream.serving.served import Served
from tlstream.tables.frames import flattened
from tlstream.tables.values import identifiers

log = logging.getLogger("tlstream")

RETRY_SECONDS = 1.0
SAMPLED_ROWS = 200
"""Looked at before the start, so that a topic which the model cannot read is a mistake and not a flood of errors."""
LONGEST_ID = 10_000
"""Longer ids are cut, or one could make an answer that the topic refuses, and scoring would never get past it."""
LONGEST_BATCH_KEY = 256


@dataclass
class Scoring:
    """`models` gives the version that answers. Without a `format`, a message is answered in its own kind."""

    models: Follower
    rows: Topic
    answers: Topic
    group: str
    format: Format | None = None
    interval: float | None = None
    answered: int = 0
    refused: int = 0

    def run(self, stop: threading.Event, *, until_caught_up: bool = False) -> None:
        """Score until `stop` is set. An outage of Kafka or of the schema registry is waited out."""
        self._check()
        goal = self.rows.survey(ELECTION_SECONDS) if until_caught_up else None
        if goal and goal.leaderless:
            raise UnreachableError(f"{self.rows.label}/{goal.leaderless[0]} has no leader, so its end is not known")
        decoder, trouble = Decoder(self.rows.options), None
        while not stop.is_set():
            try:
                with self.answers.connection.admin() as admin:
                    sender = Sender(self.answers.connection, admin)
                with closing(sender), closing(Membership(self.rows, self.group)) as member:
                    while not (stop.is_set() or (goal and member.has_reached(goal))):
                        if self._step(member, decoder, sender) and trouble:
                            log.warning("the input is back; carrying on")
                            trouble = None
                    return
            except UnreachableError as error:
                if trouble != (trouble := str(error)):
                    log.warning("waiting: %s", trouble)
                stop.wait(RETRY_SECONDS)

    def _check(self) -> None:
        model = self.models.current().model
        check_interval(model, self.interval)
        sample = self.rows.sample(SAMPLED_ROWS)
        if len(sample) == SAMPLED_ROWS and (schema := getattr(model, "schema_", None)):
            try:
                schema.require(flattened(sample).column_names, f"the topic {self.rows.label}")
            except InputError as error:
                # JSON may leave a missing value's key out, so only rows with no column at all are refused.
                if schema.encode(sample, labels=False).featureless.all():
                    raise
                log.warning("%s; it is taken as missing", str(error).rstrip("."))

    @collector_paused()
    def _step(self, member: Membership, decoder: Decoder, sender: Sender) -> bool:
        runs = member.poll()
        # Otherwise each retry in an outage of the registry would answer the rows before the new schema's once more.
        for _, run in runs:
            decoder.fetch_schemas(run)
        with self.answers.connection.explained():
            for split, run in runs:
                for block in decoder.blocks(split, run):
                    for table in self._answers(self.models.current(), block):
                        _send(sender, table, self.format or _format_of(block, run))
            sender.confirm()
        member.commit()
        return bool(runs)

    def _answers(self, served: Served, block: Block) -> Iterator[pa.Table]:
        """A row that cannot be predicted gets an answer too, which says why."""
        ids, reasons = [], []
        if len(block.table):
            try:
                table, faults = predict_block(served.model, replace(block, rejects=[]), block.split, self.interval)
                missing = table.column(1).is_null()
                ids, reasons = table.column(0).filter(missing).to_pylist(), [fault.reason for fault in faults]
                table = table.filter(pc.invert(missing)) if faults else table
                self.answered += len(table)
                yield _versioned(table, served)
            except InputError as error:
                ids = _ids(block, served).to_pylist()
                reasons = [str(error)] * len(ids)
        ids += [f"{block.split}:{reject.position}" for reject in block.rejects]
        reasons += [reject.reason for reject in block.rejects]
        for name, reason in list(zip(ids, reasons, strict=True))[: max(0, NAMED_FAULTS - self.refused)]:
            log.warning("no prediction for %s: %s", name, reason)
        if ids:
            self.refused += len(ids)
            blanks = {field.name: pa.nulls(len(ids), field.type) for field in served.outputs}
            table = pa.table(blanks | {served.outputs[0].name: pa.array(ids, pa.string())})
            yield _versioned(table, served).append_column("error", pa.array(reasons))


def _ids(block: Block, served: Served) -> pa.Array:
    name, places = served.outputs[0].name, block.default_ids(block.split)
    return pc.coalesce(identifiers(block.table[name]), places) if name in block.table.column_names else places


def _versioned(table: pa.Table, served: Served) -> pa.Table:
    return table.append_column("version", pa.repeat(served.version, len(table)))


def _format_of(block: Block, run: Run) -> Format:
    return (
        "arrow" if len(block.table) and is_arrow(run.values[run.offsets.searchsorted(block.positions[0])]) else "json"
    )


def _send(sender: Sender, table: pa.Table, format: Format) -> None:
    """A message's key is its row's id, or in a batch the first row's."""
    ids, done = pc.utf8_slice_codeunits(table.column(0), 0, LONGEST_ID), 0
    keys = ids.cast(pa.binary()).to_pylist() if format == "json" else None
    for message, rows in WRITERS[format](table.set_column(0, table.column_names[0], ids), sender.room):
        sender.send(message, keys[done] if keys else ids[done].as_py().encode()[:LONGEST_BATCH_KEY], rows)
        done += rows
