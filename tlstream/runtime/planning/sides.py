"""Which of a table's rows and columns concern a feed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.runtime.planning.settings import Job
from tlstream.runtime.workers.reports import Feed
from tlstream.tables.frames import flattened
from tlstream.tables.names import Finder, positional, resolve
from tlstream.tables.schema import Schema
from tlstream.tables.values import identifiers


def side_of(job: Job, feed: Feed, table: pa.Table) -> np.ndarray:
    """The rows that the domain column gives to this feed. One feed takes those that lack a domain, to reject them."""
    assert job.domain
    table = flattened(table)
    column = resolve(job.domain, table.column_names)
    domains = pc.utf8_lower(identifiers(pa.nulls(len(table)) if column is None else table[column]))

    def among(names: list[str]) -> np.ndarray:
        wanted = pc.utf8_lower(identifiers(pa.array(names)))
        return pc.is_in(domains, wanted).to_numpy(zero_copy_only=False)

    unknown = domains.is_null().to_numpy(zero_copy_only=False)
    if feed.role == "target":
        return among(job.target_domain) | unknown
    chosen = among(job.source_domain) if job.source_domain else ~unknown
    return (chosen & ~among(job.target_domain)) | (unknown & (not feed.shared))


def label_columns(schema: Schema, table: pa.Table) -> pa.Table:
    """The id and label columns of a table of late labels. Without a header, they are its only ones, in that order."""
    table, wanted = flattened(table), [schema.id_name, *schema.labels]
    if table.column_names == positional(len(wanted)):
        return table.rename_columns(wanted)
    finder = Finder(table.column_names)
    return table.select([place for name in wanted for place in finder.spellings(name)])
