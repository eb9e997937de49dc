"""How a schema reads each column, in words."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Sequence

from tlstream.tables import values
from tlstream.tables.encoders.columns import Category, Date, Duration, Encoder, Incumbent, Site
from tlstream.tables.left_out import keeping
from tlstream.tables.names import listed
from tlstream.tables.schema import Schema

log = logging.getLogger("tlstream")

_KINDS = {Category: "category", Date: "date", Duration: "duration", Site: "site", Incumbent: "incumbent"}


def task_line(schema: Schema) -> str:
    if not schema.labels:
        return "task: none yet; name the column to predict with --label"
    verb = "classifying" if schema.task == "classify" else "regressing on"
    return f"task: {verb} {', '.join(map(repr, schema.labels))} from {len(schema.columns)} columns"


def kinds_of(schema: Schema) -> dict[str, list[str]]:
    """The one or two ways in which each encoded column is read: "number", "category" and so on."""
    features = schema.features
    found = defaultdict(list, {name: ["number"] for name in features.numbers.names})
    for other in features.others:
        found[other.name].append(_KINDS.get(type(other), "list of numbers"))
    for name in features.entries.names if features.entries else ():
        found[name].append("sparse entries")
    return {name: found[name] for name in (*schema.columns, *schema.optional)}


def details(schema: Schema) -> dict[str, list[str]]:
    """What else there is to know of how each column is read."""
    features, found = schema.features, defaultdict[str, list[str]](list)
    for name, unit in features.numbers.units.items():
        found[name].append(f"with {unit}" if unit == values.SCALED else f"in {unit}")
    for other in features.others:
        found[other.name] += _details(other)
    for start, end in features.spans:
        found[end].append(f"days since {start}")
    for name in set(features.lenient) - {other.name for other in features.others if isinstance(other, Category)}:
        found[name].append("other text is a gap")
    return found


def _details(encoder: Encoder) -> list[str]:
    if isinstance(encoder, Category):
        return [f"{len(encoder.known):,} values"]
    if isinstance(encoder, Date):
        order = {"dmy": ["day first"], "mdy": ["month first"]}.get(encoder.order or "", [])
        return order + [part for part in encoder.parts if part in ("weekday", "hour", "season", "year")]
    return ["12:34 is minutes and seconds"] if isinstance(encoder, Duration) and encoder.minutes_first else []


def short_form(schema: Schema) -> list[str]:
    """The task, a line for each way of reading, and a line for each column that is left out."""
    groups = defaultdict(list)
    for name, kinds in kinds_of(schema).items():
        groups[" and ".join(kinds)].append(name)
    return [
        task_line(schema),
        *(f"read as {kinds}: {listed(names, 8)}" for kinds, names in groups.items()),
        *(_number_or_date(name) for name in groups.get("number and date", ())),
        *(f"left out {name!r}: {why}; {keeping(name, why)}" for name, why in schema.left_out.items()),
    ]


def _number_or_date(name: str) -> str:
    option = shlex.quote(f"{name}=date")
    return f"{name!r} may be amounts or dates saved as numbers; to settle it, give --type {option} (or =number)"


def warn_of_absent(schema: Schema, names: Sequence[str], where: str) -> None:
    """Say what it means that a file lacks the site's or the incumbent's column."""
    for name in schema.optional:
        if not schema.has(names, name):
            fallback = "the model that all sites share" if name == schema.roles.site else "the other experts alone"
            log.warning("%s has no column %r, so its rows get %s", where, name, fallback)
