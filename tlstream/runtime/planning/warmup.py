"""Before anything starts: open, sample and check the inputs, and settle the encoding."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError, UnreachableError
from tlstream.io.files.base import FileInput
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.planning.feeds import open_feeds
from tlstream.runtime.planning.naming import check_target_alone, join_known_sources, name_sources
from tlstream.runtime.planning.sampling import Samples, check_domain, sample, settle_schema
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.sides import label_columns, side_of
from tlstream.runtime.workers.reports import Feed, Rows
from tlstream.tables.names import no_column, resolve
from tlstream.tables.schema import Schema
from tlstream.tables.summary import short_form, warn_of_absent

log = logging.getLogger("tlstream")

LEAST_LIVE_ROWS = 200
"""A live job waits for so many rows, since fewer can misread a column for good."""
RARE_ROWS = 50
"""Of classes that the sample missed: enough to search for settings on."""
ROWS_AN_ID = 5
"""A column whose values come more often than this in one file is no id."""


@dataclass
class WarmUp:
    feeds: list[Feed]
    samples: dict[str, Rows]
    """Encoded rows from across each source that the store has not met before."""


def warm_up(state: Checkpoint) -> WarmUp:
    job, ledger = state.job, state.ledger
    if state.latest is None and not (job.source or job.target):
        raise InputError(f"{job.store} holds no job for these labels yet; give --source, --target or both")
    feeds = ledger.enrol(open_feeds(job))
    check_domain(job, feeds)
    sources = [feed for feed in feeds if feed.role == "source"]
    if state.latest is None:
        samples = _first_samples(job, feeds, state)
        state.begin(_checked(job, settle_schema(job, samples)))
    else:
        samples = sample(job, join_known_sources(job, ledger, sources))
    for feed in feeds:
        _check_columns(state.schema, feed)
    of_sources = [(feed, table) for feed, table in samples if feed.role == "source"]
    new = name_sources(state, sources, of_sources + _rare_rows(job, state.schema, sources, of_sources))
    if state.schema.task == "classify":
        ledger.classes.update(*(np.unique(y).tolist() for _, y in new.values()))
    for feed in sources:
        ledger.accounts[feed.key].source = feed.source
    if state.latest is None and not sources and not job.incumbent and not any(feed.live for feed in feeds):
        check_target_alone(state.schema, samples)
    if state.latest is None:
        target = [table for feed, table in samples if feed.role == "target"]
        if job.repeated_ids != "replace":
            _check_ids(state.schema, [table for feed, table in samples if feed.role == "target" and not feed.live])
        _announce(state.schema, target)
    return WarmUp(feeds, new)


def _first_samples(job: Job, feeds: list[Feed], state: Checkpoint) -> Samples:
    """A live job waits for enough rows to settle the encoding on, since that cannot be changed later."""
    role = "source" if any(feed.role == "source" for feed in feeds) else "target"
    patient = not job.until_caught_up and any(feed.live for feed in feeds if feed.role == role)
    wanted, said = [feed for feed in feeds if feed.role != "labels" or role == "target"], False
    samples = sample(job, wanted)
    while True:
        rows = sum(len(table) for feed, table in samples if feed.role == role)
        if not patient or rows >= LEAST_LIVE_ROWS:
            break
        if not said:
            log.info("waiting for %d %s rows to settle the columns on; there are %d", LEAST_LIVE_ROWS, role, rows)
        said = True
        time.sleep(1)
        with suppress(UnreachableError):
            state.ledger.enrol(feeds)
            samples = sample(job, wanted)
    for side in ("source", "target"):
        own = [(feed, table) for feed, table in samples if feed.role == side]
        if own and not any(len(table) for _, table in own) and (side == role or not any(f.live for f, _ in own)):
            where = f" for that side of the column {job.domain!r}" if job.domain else ""
            raise InputError(f"the {side} {', '.join(sorted({feed.origin for feed, _ in own}))} has no rows{where}")
    return samples


def _rare_rows(job: Job, schema: Schema, feeds: list[Feed], samples: Samples) -> Samples:
    """If the sample holds one class, search the files for rows of others before calling that a mistake."""
    encoded = [schema.encode(table) for _, table in samples if schema.task == "classify"]
    seen = {label for rows in encoded for label in np.unique(rows.y[rows.labelled]).tolist()}
    found: Samples = []
    if len(seen) != 1:
        return found
    (usual,), origins = seen, {feed.origin for feed, _ in samples}
    for feed in feeds:
        for block in feed.input.all_blocks() if feed.origin in origins and isinstance(feed.input, FileInput) else ():
            rows = schema.encode(block.table)
            rare = rows.labelled & (rows.y != usual) & (side_of(job, feed, block.table) if job.domain else True)
            if rare.any():
                found.append((feed, block.table.filter(rare)))
            if sum(len(table) for _, table in found) >= RARE_ROWS:
                return found
    return found


def _checked(job: Job, schema: Schema) -> Schema:
    if not schema.labels:
        raise InputError("name the column to predict with --label")
    if job.learner != "blend" and schema.task != "classify":
        raise InputError(f"the learner {job.learner} classifies, and this job's task is to regress (--task)")
    if job.matrix.shape and np.prod(job.matrix.shape) != (width := len(schema.feature_names)):
        raise InputError(f"the matrix shape {job.matrix.shape} does not hold the {width} encoded columns")
    return schema


def _check_columns(schema: Schema, feed: Feed) -> None:
    if (names := feed.columns) is None:
        return
    if feed.role == "labels":
        found = label_columns(schema, pa.table([pa.nulls(0)] * len(names), names)).column_names
        for name in (schema.id_name, *schema.labels):
            if not resolve(name, found):
                raise no_column(name, names, feed.name, "--labels takes an id and a label")
        return
    schema.require(names, feed.name, label=feed.role == "source")
    if isinstance(feed.input, FileInput):
        feed.input.numeric = schema.numeric(names)
    if feed.role == "target" and schema.roles.id and not resolve(schema.roles.id, names):
        raise no_column(schema.roles.id, names, feed.name, "--id")
    if feed.role == "target":
        warn_of_absent(schema, names, feed.name)


def _check_ids(schema: Schema, target: list[pa.Table]) -> None:
    """A label goes to one row of its id, so a column that is no id would mislead. Ids may start again in each file."""
    for rows in (schema.encode(table) for table in target if schema.roles.id):
        ids = pa.nulls(0) if rows.ids is None else rows.ids.filter(~rows.featureless).drop_null()
        if len(ids) > ROWS_AN_ID * (distinct := len(ids.unique())):
            raise InputError(
                f"{schema.id_name!r} has {distinct:,} values in {len(ids):,} target rows, so it is no id (--id)"
            )


def _announce(schema: Schema, target: list[pa.Table]) -> None:
    for line in short_form(schema):
        log.info("%s", line)
    if not schema.roles.id and any(resolve(schema.id_name, table.column_names) for table in target):
        log.info(
            "late labels will find target rows by their place, as ask lists them, and not by the column %r; "
            "for that, start a new store with --id",
            schema.id_name,
        )
