"""Which source each source row belongs to. Each URI is one, or else each value of the domain column."""

from collections import defaultdict

import numpy as np
import pyarrow.compute as pc

from tlstream.errors import InputError
from tlstream.runtime.committing.accounts import unused
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.planning.sampling import Samples
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.workers.reports import Feed, Rows, stacked
from tlstream.tables.schema import Schema

MOST_KEPT_APART = 8
"""More sources than this are pooled into one, since each costs a model of its own."""

POOLED = "source"


def join_known_sources(job: Job, ledger: Ledger, feeds: list[Feed]) -> list[Feed]:
    """Put new source feeds in the store's sources where they belong there, and return those that start new ones."""
    named = {account.origin: account.source for account in ledger.accounts.values() if account.source}
    default = POOLED if ledger.pooled else None if _has_target(ledger) else next(iter(named.values()), None)
    for feed in feeds:
        feed.source = feed.source or named.get(feed.origin) or default
    if job.domain and any(ledger.accounts[feed.key].rows for feed in feeds):
        return []
    return [feed for feed in feeds if feed.source is None]


def name_sources(state: Checkpoint, feeds: list[Feed], samples: Samples) -> dict[str, Rows]:
    """Name the sources that were sampled, and return each one's encoded sample. Pieces unfit to stand alone pool."""
    schema, ledger = state.schema, state.ledger
    if not samples:
        return {}
    found = _by_origin(schema, samples)
    if state.latest is None:
        apart = len(found) <= MOST_KEPT_APART and not any(_lacks_classes(schema, y) for _, y in found.values())
        ledger.pooled = not apart or (len(found) > 1 and not _has_target(ledger))
    if ledger.pooled:
        found = {POOLED: stacked(list(found.values()))}
    for name, (_, y) in found.items():
        _require_classes(schema, "the source" if ledger.pooled else f"the source {name}", y)
    if state.job.domain and not ledger.pooled:
        return found
    taken = {account.source or "" for account in ledger.accounts.values()}
    titles = {name: unused(name, taken) for name in found}
    for feed in feeds:
        feed.source = feed.source or titles[POOLED if ledger.pooled else feed.origin]
    return {titles[name]: rows for name, rows in found.items()}


def check_target_alone(schema: Schema, samples: Samples) -> None:
    """With no source, having no label yet is the start of a round of `ask`, but one class throughout is a mistake."""
    encoded = [schema.encode(table) for _, table in samples]
    if all(rows.labelled.all() for rows in encoded):
        _require_classes(schema, "the target", np.concatenate([rows.y for rows in encoded]))


def _by_origin(schema: Schema, samples: Samples) -> dict[str, Rows]:
    pieces: dict[str, list[Rows]] = defaultdict(list)
    faults = {feed.origin: "has no rows" for feed, _ in samples}
    usable = set()
    for feed, table in samples:
        encoded = schema.encode(table)
        good = encoded.labelled.copy()
        good[list(encoded.bad)] = False
        names = np.full(len(good), feed.origin, object)
        if schema.roles.domain and encoded.domains is not None:
            names = pc.utf8_lower(encoded.domains).fill_null("").to_numpy(zero_copy_only=False)
            good &= names != ""
        if good.any():
            usable.add(feed.origin)
        elif len(good):
            faults[feed.origin] = f"has no row that can be used: {next(iter(encoded.bad.values()), 'none has a label')}"
        for name in np.unique(names[good]):
            rows = good & (names == name)
            pieces[name].append((encoded.X[rows], encoded.y[rows]))
    for origin, fault in faults.items():
        # With a domain column, a URI may hold target rows only.
        if origin not in usable and not (schema.roles.domain and usable):
            raise InputError(f"the source {origin} {fault}")
    return {name: stacked(rows) for name, rows in pieces.items()}


def _has_target(ledger: Ledger) -> bool:
    return any(account.role == "target" for account in ledger.accounts.values())


def _lacks_classes(schema: Schema, y: np.ndarray) -> bool:
    return schema.task == "classify" and len(np.unique(y)) < 2


def _require_classes(schema: Schema, name: str, y: np.ndarray) -> None:
    if _lacks_classes(schema, y):
        raise InputError(
            f"{name} has one class only: {schema.labels[0]!r} is {schema.label_text(y[0])} in all {len(y):,} rows "
            "drawn from across it; check --label"
        )
