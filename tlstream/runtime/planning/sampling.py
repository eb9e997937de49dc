"""Draw rows from across a job's inputs, and settle the schema on them. `run` and `inspect` both do."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.sides import label_columns, side_of
from tlstream.runtime.workers.reports import Feed
from tlstream.tables.names import no_column, resolve
from tlstream.tables.schema import SAMPLE_ROWS, Roles, Schema, infer_schema

SAMPLE_CELLS, SAMPLE_INPUTS = 10_000_000, 100
"""These bound the memory and the time that a sample takes, for wide tables and for folders of many files."""

LEAST_SAMPLED = 50
"""Rows from each sampled input, however small its share, so that its columns show."""

Samples = list[tuple[Feed, pa.Table]]


def sample(job: Job, feeds: list[Feed]) -> Samples:
    """Rows from across each URI's inputs, in proportion to their sizes."""
    groups = defaultdict(list)
    for feed in feeds:
        groups[feed.role, feed.origin].append(feed)
    samples = []
    for group in groups.values():
        group = group[:: -(-len(group) // SAMPLE_INPUTS)]
        sizes = np.array([feed.input.size(feed.mark) or 1 for feed in group], float)
        rows = min(SAMPLE_ROWS, SAMPLE_CELLS // len(group[0].columns or " ")) / max(1, len(groups) / 4)
        for feed, share in zip(group, sizes / sizes.sum(), strict=True):
            table = feed.input.sample(max(int(rows * share), LEAST_SAMPLED))
            samples.append(
                (feed, table.filter(side_of(job, feed, table)) if job.domain and feed.role != "labels" else table)
            )
    return samples


def check_domain(job: Job, feeds: list[Feed]) -> None:
    for feed in feeds:
        if job.domain and feed.role != "labels" and (names := feed.columns) and not resolve(job.domain, names):
            raise no_column(job.domain, names, feed.name, "--domain")


def roles_of(job: Job) -> Roles:
    """Several target domains are several sites."""
    if job.learner != "blend" and (job.site or job.incumbent):
        raise InputError(f"the learner {job.learner} takes no --site and no --incumbent; leave out --learner")
    several = len({name.casefold() for name in job.target_domain}) > 1 and job.learner == "blend"
    return Roles(
        label=tuple(job.label),
        id=job.id,
        features=tuple(job.features),
        ignore=tuple(job.ignore),
        domain=job.domain,
        task=job.task or ("classify" if job.costs or job.unlabelled_as else None),
        site=job.site or (job.domain if several else None),
        incumbent=tuple(job.incumbent),
        types=dict(job.types),
    )


def settle_schema(job: Job, samples: Samples) -> Schema:
    roles = roles_of(job)
    source, target = ([table for feed, table in samples if feed.role == role] for role in ("source", "target"))
    if not any(map(len, target)):
        # The target is still empty, and only its rows need these columns.
        wanted = filter(None, (job.id, *((job.site, *job.incumbent) if target else ())))
        absent = [name for name in wanted if not any(resolve(name, table.column_names) for table in source)]
        target = [pa.table({name: pa.array([], pa.string()) for name in absent})] if absent else target
    schema = infer_schema(roles, source, target)
    # With no source, the late labels may be all there is to tell what kind of label this is.
    if schema.labels and (late := [label_columns(schema, table) for feed, table in samples if feed.role == "labels"]):
        schema = infer_schema(roles, source, target + late)
    return schema
