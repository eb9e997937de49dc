"""How a job would read its inputs, column by column, without a store."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.runtime.planning.feeds import open_feeds
from tlstream.runtime.planning.sampling import check_domain, sample, settle_schema
from tlstream.runtime.planning.settings import Job
from tlstream.tables import summary, values
from tlstream.tables.encoders import dates
from tlstream.tables.encoders.matching import restored
from tlstream.tables.inference.selection import Sample
from tlstream.tables.left_out import keeping
from tlstream.tables.schema import Schema

SHOWN_VALUES = 3
SHOWN_CHARACTERS = 24
"""So many example values of a column, each cut to this length, fit a line of the terminal."""


def inspection(job: Job) -> dict[str, Any]:
    """The task, and for each column how it is read and what each side's sample holds. docs/data.md has the fields."""
    feeds = open_feeds(job)
    check_domain(job, feeds)
    for feed in feeds:
        feed.mark = feed.input.mark(None, {})
    samples = sample(job, feeds)
    if not samples:
        raise InputError("name a file to inspect")
    schema = settle_schema(job, samples)
    sides = {
        side: [restored(table, schema.layout, schema.labels) for feed, table in samples if feed.role == side]
        for side in ("source", "target")
    }
    both = Sample(sides["source"], sides["target"])
    kinds, details = _roles(schema) | summary.kinds_of(schema), summary.details(schema)
    columns = []
    for name in both.names:
        column: dict[str, Any] = {"name": name, "read_as": kinds.get(name, []), "details": details.get(name, [])}
        if not column["read_as"]:
            why = schema.left_out.get(name)
            column["left_out"] = f"{why}; {keeping(name, why)}" if why else _unwanted(schema, name)
        for side, held in (("source", both.columns[: both.sources]), ("target", both.columns[both.sources :])):
            if sides[side]:
                parts = [own.get(name, pa.nulls(len(table))) for own, table in zip(held, sides[side], strict=True)]
                column[side] = _contents(parts) if any(name in own for own in held) else None
        columns.append(column)
    return {
        "task": schema.task if schema.labels else None,
        "summary": summary.task_line(schema),
        "columns": columns,
        **{side: _rows(schema, tables) for side, tables in sides.items() if tables},
    }


def _roles(schema: Schema) -> dict[str, list[str]]:
    named = [(schema.roles.id, "id"), (schema.roles.domain, "domain"), *((name, "label") for name in schema.labels)]
    return {name: [role] for name, role in named if name}


def _unwanted(schema: Schema, name: str) -> str:
    return "it is in --ignore" if name in schema.roles.ignore else "it is not in --features"


def _contents(parts: list[pa.Array]) -> dict[str, Any]:
    """The share of gaps, and the commonest values; among values that are all as common, the first."""
    texts = (
        dates.written(dates.seconds(part).clip(max=dates.LATEST)) if dates.is_date(part.type) else values.text(part)
        for part in parts
    )
    strings = values.present(pa.concat_arrays(list(texts)))
    tally = strings.drop_null().value_counts()
    usual = np.argsort(-tally.field("counts").to_numpy(), kind="stable")[:SHOWN_VALUES]
    shown = tally.field("values").take(usual).to_pylist()
    shown = [word if len(word) <= SHOWN_CHARACTERS else word[: SHOWN_CHARACTERS - 1] + "…" for word in shown]
    return {"gaps": strings.null_count / max(1, len(strings)), "values": shown}


def _rows(schema: Schema, tables: list[pa.Table]) -> dict[str, Any]:
    encoded = [schema.encode(table) for table in tables]
    return {
        "rows": sum(map(len, tables)),
        "labelled": sum(int(rows.labelled.sum()) for rows in encoded),
        "rejected": dict(Counter(reason for rows in encoded for reason in rows.bad.values())),
    }
