"""Put the verdicts on all columns together, as the parts of a schema."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.tables import values
from tlstream.tables.encoders.columns import Date, Encoder, Incumbent, Numbers, Site
from tlstream.tables.encoders.features import Features
from tlstream.tables.encoders.labels import Classes, Measure, infer_label
from tlstream.tables.encoders.matching import restored
from tlstream.tables.encoders.sparse import PAIR, Sparse
from tlstream.tables.inference import order
from tlstream.tables.inference.readings import Reading
from tlstream.tables.inference.selection import Sample, choose
from tlstream.tables.names import key
from tlstream.tables.roles import Roles

MAX_PAIRED_DATES = 5
"""Up to this many dates give the gap between every two. More give it only between neighbours in time."""

MIN_SITE_ROWS, DISTINCT_SITES = 200, 0.98
"""In this many rows, a column of which this share is different names rows and not sites."""


class Settled(NamedTuple):
    """The arguments of `Schema`."""

    roles: Roles
    features: Features
    outcomes: list[Measure | Classes]
    columns: list[str]
    left_out: dict[str, str]
    layout: list[str] | None


def settle(
    roles: Roles, source: list[pa.Table], target: list[pa.Table], y: np.ndarray | None, keeps_rows: bool
) -> Settled:
    sample = Sample(source, target)
    if not any(map(len, sample.tables)):
        raise InputError("the input has no rows")
    roles = roles.resolved(sample.names, labels_may_come_later=not any(map(len, source)))
    if (layout := sample.layout()) is not None:
        source, target = ([restored(table, layout, roles.label) for table in side] for side in (source, target))
        sample = Sample(source, target)
    if len(roles.label) > 1:
        if roles.task == "classify":
            raise InputError("several label columns can only be regressed on; to classify, give one --label")
        roles = replace(roles, task="regress")
    outcomes = [_outcome(sample, name, roles) for name in roles.label]
    _check_site(sample, roles)
    candidates = roles.candidates(sample.names)
    pair = [name for wanted in PAIR for name in candidates if name.lower() == wanted]
    entries = _entries(sample, pair) if len(pair) == 2 else None
    others = [name for name in candidates if not (entries and name in pair)]
    verdicts = choose(sample, others, roles, _responses(sample, roles, outcomes, y), keeps_rows)
    left_out = {name: why for name, why in verdicts.items() if isinstance(why, str)}
    _check_left_out(roles, candidates, left_out)
    readings = {name: verdict for name, verdict in verdicts.items() if isinstance(verdict, Reading)}
    columns = [name for name in candidates if name not in left_out]
    return Settled(roles, _features(sample, roles, readings, entries), outcomes, columns, left_out, layout)


def _features(sample: Sample, roles: Roles, readings: dict[str, Reading], entries: Sparse | None) -> Features:
    numeric = {name: reading for name, reading in readings.items() if reading.number}
    units = {name: reading.unit for name, reading in numeric.items() if reading.unit}
    numbers = Numbers(list(numeric), np.array([reading.binary for reading in numeric.values()], bool), units)
    encoders: list[Encoder] = [reading.other for reading in readings.values() if reading.other]
    spans = _date_pairs(sample, [encoder for encoder in encoders if isinstance(encoder, Date)])
    encoders += [*([Site(roles.site)] if roles.site else []), *map(Incumbent, roles.incumbent)]
    return Features(numbers, encoders, entries, spans, [name for name, reading in readings.items() if reading.lenient])


def _date_pairs(sample: Sample, dates: list[Date]) -> list[tuple[str, str]]:
    """The pairs whose gaps are features, each from its earlier date to its later, however the columns are ordered."""

    def median(date: Date) -> float:
        seconds = np.concatenate([date.parse(part) for part in sample.parts(date.name)])
        seconds = seconds[np.isfinite(seconds)]
        return float(np.median(seconds)) if len(seconds) else np.inf

    if len(dates) < 2:
        return []
    names = [name for _, name in sorted((median(date), date.name) for date in dates)]
    return list(combinations(names, 2) if len(names) <= MAX_PAIRED_DATES else pairwise(names))


def _outcome(sample: Sample, name: str, roles: Roles) -> Measure | Classes:
    """Before any label has come, the incumbent's scores tell the task: probabilities lie between 0 and 1."""
    parts, task = sample.parts(name), roles.task
    if roles.incumbent and task is None and not any(rows.any() for rows in sample.rows_with_any([name])):
        scores = np.concatenate([values.numbers(part) for own in roles.incumbent for part in sample.parts(own)])
        scores = scores[np.isfinite(scores)]
        task = "classify" if np.all((scores >= 0) & (scores <= 1)) else "regress"
    return infer_label(name, parts, task, key(name) in sample.untyped)


def _responses(sample: Sample, roles: Roles, outcomes: list[Measure | Classes], y: np.ndarray | None) -> np.ndarray:
    """The labels that may show how a column is best read. The target's are spared for scoring, if there is a source."""
    sizes = [len(table) for table in sample.tables]
    labelled = np.arange(sum(sizes)) < (sum(sizes[: sample.sources]) or sum(sizes))
    if y is None and outcomes:
        y, has, _ = map(np.concatenate, zip(*map(outcomes[0].read, sample.parts(roles.label[0])), strict=True))
        labelled &= has
        y, classify = y[labelled], isinstance(outcomes[0], Classes)
    else:
        classify = roles.task != "regress"
    if y is None or not len(y):
        return np.empty((sum(sizes), 0))
    found = order.responses(y, classify)
    responses = np.full((sum(sizes), found.shape[1]), np.nan)
    responses[labelled] = found
    return responses


def _check_site(sample: Sample, roles: Roles) -> None:
    if roles.site is None:
        return
    names = pa.concat_arrays([values.identifiers(part) for part in sample.parts(roles.site)]).drop_null()
    # A sample of 20,000 rows repeats over 2% of its sites, even if there are 400,000.
    if len(names) >= MIN_SITE_ROWS and (distinct := len(names.unique())) > DISTINCT_SITES * len(names):
        raise InputError(
            f"the site column {roles.site!r} has {distinct:,} different values in {len(names):,} rows; a site is a "
            "place that many rows come from, such as a store or a device, and a column that names rows is an --id"
        )


def _check_left_out(roles: Roles, candidates: list[str], left_out: dict[str, str]) -> None:
    def reasons(names: Sequence[str]) -> str:
        return "; ".join(f"{name!r}: {left_out[name]}" for name in names[:5])

    if named := [name for name in left_out if roles.features or name in roles.types]:
        flag = "--features" if roles.features else "--type"
        raise InputError(f"a column in {flag} cannot be a feature ({reasons(named)})")
    if len(left_out) == len(candidates) and not roles.incumbent:
        if not candidates:
            raise InputError("the input has no column to learn from, beside the label")
        raise InputError(
            f"no column can be a feature ({reasons(candidates)}); name one in --type or --features to keep it"
        )


def _entries(sample: Sample, pair: list[str]) -> Sparse | None:
    """The sparse columns, if the two named `indices` and `values` do hold them."""
    indices, numbers = (sample.parts(name) for name in pair)
    entries = Sparse(pair, indices, numbers)
    return entries if len(entries.known) else None
