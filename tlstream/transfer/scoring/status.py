"""The model's account of itself, as plain JSON data that holds no row's id or values."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tlstream.transfer.engine import COVERAGE, FRESH_ROWS, Engine
from tlstream.transfer.labels.typos import typos
from tlstream.transfer.model import Model
from tlstream.transfer.panel import TAUGHT_ROWS
from tlstream.transfer.scoring.curve import score, shares
from tlstream.transfer.scoring.validation import NEEDED, Validation
from tlstream.transfer.sites.summary import describe_sites

FRESH_LABELS = 200  # as `FRESH_ROWS`
COLUMNS, SITES = 20, 50  # that are listed, so that a manifest stays small
RARE_SHARE = 0.2  # of an equal share
EXPECTED_ROWS = 50  # how many labels the expected class shares count for
MATCH = ("effective_rows", "mmd_before", "mmd_after", "overlap")
OPTIONAL = ("rare", "confusion", "residuals", "worth", "sampling", "thresholds", "intervals", "sites", "costs")


def describe(
    engine: Engine, text: Callable[[Any], str], origin: Callable[[int], str], costs: np.ndarray | None
) -> dict[str, Any]:
    """`text` spells a class, `origin` names an encoded column, and `costs` are those of missing each class."""
    model, drifts = engine.model, engine.drifts
    classes = model.panel.classes if model else engine.classes
    weights = shares(model) if model else {"experts": {}, "sources": {}}
    reports = model.panel.shift.reports if model else {}
    current = engine.observed - drifts.at_row < FRESH_ROWS and engine.log.next_serial - drifts.at_label < FRESH_LABELS
    status: dict[str, Any] = dict.fromkeys(OPTIONAL)
    status |= {
        "task": engine.settings["task"],
        "classes": [] if classes is None else [text(label) for label in classes.tolist()],
        "labels": engine.labels,
        "copies": engine.copies.log.count,
        "set_aside": model.set_aside if model else 0,
        "target_rows": engine.observed,
        "metric": "mean_error" if classes is None else "accuracy",
        "score": score(model, costs) if model else Validation({}).score(costs, True),
        "experts": weights["experts"],
        "sources": {
            name: {"rows": summary.rows, "weight": weights["sources"].get(name, 0.0)}
            | {key: reports.get(name, {}).get(key) for key in MATCH}
            for name, summary in engine.sources.items()
        },
        "drift": {
            "detected": bool(drifts.events and current),
            "events": drifts.events,
            "last_at_row": max(drifts.at_row, drifts.at_label) if drifts.events else None,
            "level": engine.rows_drift.level,
        },
        "shift": _by_origin(model.panel.shift.columns if model else [], ("before", "after"), origin),
        "changed": _by_origin(model.changed if model else [], ("size",), origin),
        "history": copy.deepcopy(engine.history),
        "typos": [],
        "never_predicted": [],
    }
    if engine.site_moments:
        counts, worst = describe_sites(
            engine.site_moments, model.effects if model else None, engine.site_names, engine.classify, SITES
        )
        status["sites"] = counts | {"attention": worst}
    if model is None:
        return status
    scored = status["score"]["value"] is not None
    status["worth"] = dict(model.worth) if scored and model.worth else None
    if costs is not None:
        return status | _of_classes(engine, model, status["classes"], costs, scored)
    seen = float(engine.covered.mean()) if len(engine.covered) >= NEEDED else None
    if seen is None and scored:
        seen = model.calibration.coverage(model.validation.columns["errors"], COVERAGE)
    intervals = {"basis": "target" if scored else "source", "rows": len(model.validation), "coverage": seen}
    return status | {"intervals": intervals, "residuals": model.validation.residuals() if scored else None}


def _of_classes(engine: Engine, model: Model, names: list[str], costs: np.ndarray, scored: bool) -> dict[str, Any]:
    validation, found = model.validation, dict[str, Any]()
    if sampling := model.sampling:
        both = {"label_shares": sampling.label_shares, "expected_shares": sampling.expected_shares}
        found["sampling"] = {"fair": sampling.fair} | {
            key: dict(zip(names, own.tolist(), strict=True)) for key, own in both.items()
        }
    if engine.classes is not None and engine.classes.dtype.kind in "UO":
        counts = Counter(label for block in engine.log.blocks for label in block.y[-2048:].tolist())
        theirs = {str(label) for summary in engine.sources.values() for label in summary.classes}
        found["typos"] = typos({str(label): counts[label] for label in engine.classes.tolist()}, theirs)
    if (costs != 1).any():
        found["costs"] = dict(zip(names, costs.tolist(), strict=True))
    if len(names) < 2:
        return found
    told = model.labels * model.fair
    expected = (told * model.usual + EXPECTED_ROWS * bool(model.panel.active) * model.panel.expected) + 1e-12
    expected /= expected.sum()
    # A class with hardly any row may be a typo, and must not hide the one that matters.
    real = model.panel.taught * bool(model.panel.active) | (told * model.usual >= TAUGHT_ROWS)
    rarest = int(np.where(real if real.sum() > 1 else expected > 1e-9, expected, np.inf).argmin())
    if expected[rarest] < RARE_SHARE / len(names):
        found["rare"] = {"class": names[rarest]} | validation.rare(rarest, costs, model.fair)
    if scored:
        found["confusion"] = confusion = validation.confusion(costs)
        missed = (np.sum(confusion, axis=0) == 0) & (np.sum(confusion, axis=1) >= 3)
        found["never_predicted"] = [name for name, never in zip(names, missed, strict=True) if never]
        if points := validation.thresholds(rarest):
            threshold = float(costs[1 - rarest] / costs.sum()) if len(names) == 2 else None
            found["thresholds"] = {"class": names[rarest], "threshold": threshold, "points": points}
    return found


def _by_origin(columns: list[Any], keys: tuple[str, ...], origin: Callable[[int], str]) -> list[dict[str, Any]]:
    """The first entry of each input column. An encoded column's own name may hold a row's value."""
    first: dict[str, dict[str, Any]] = {}
    for column, *figures in columns:
        first.setdefault(origin(column), {"feature": origin(column)} | dict(zip(keys, figures, strict=True)))
    return list(first.values())[:COLUMNS]
