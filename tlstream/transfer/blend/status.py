"""The model's account of itself, as plain JSON data that holds no row's id or values."""

from typing import Any

from tlstream.tables.schema import Schema
from tlstream.transfer.blend.engine import Engine
from tlstream.transfer.blend.scores import RARE_SHARE

FRESH_ROWS, FRESH_LABELS = 5000, 200  # for this long, a drift counts as current
SHIFTS = 20


def describe(engine: Engine, schema: Schema | None) -> dict[str, Any]:
    weights, drifts, classes = engine.weights(), engine.drifts, engine.classes
    text = schema.label_text if schema else str
    matches = engine.panel.matches if engine.panel else {}
    rare = None
    if classes is not None and len(classes) > 1 and engine.committee:
        rarest = engine.rarest()
        if (share := engine.committee.expected_shares[rarest]) < RARE_SHARE * 2 / len(classes):
            rare = {"class": text(classes.tolist()[rarest])} | engine.scores.rare(classes[rarest], share)
    current = engine.observed - drifts.at_row < FRESH_ROWS and engine.table.count - drifts.at_label < FRESH_LABELS
    return {
        "task": engine.settings["task"],
        "classes": [] if classes is None else [text(label) for label in classes.tolist()],
        "labels": engine.labels,
        "copies": engine.labels - engine.table.count,
        "target_rows": engine.observed,
        "metric": "mean_error" if classes is None else "accuracy",
        "score": engine.scores.score(),
        "rare": rare,
        "experts": weights["experts"],
        "sources": {
            name: {"rows": summary.rows, "weight": weights["sources"][name]}
            | {key: matches.get(name, {}).get(key) for key in ("effective_rows", "mmd_before", "mmd_after", "overlap")}
            for name, summary in engine.sources.items()
        },
        "drift": {
            "detected": bool(drifts.events and current),
            "events": drifts.events,
            "last_at_row": max(drifts.at_row, drifts.at_label) if drifts.events else None,
            "level": engine.rows_drift.level,
        },
        "confusion": None if classes is None or not engine.scores.count else engine.scores.confusion(classes),
        "residuals": engine.scores.residuals() if classes is None else None,
        "shift": _shift(engine, schema),
        "history": [point | {name: dict(point[name]) for name in weights} for point in engine.scores.history],
    }


def _shift(engine: Engine, schema: Schema | None) -> list[dict[str, Any]]:
    """The widest gap of each input column. An encoded column's own name may hold a row's value."""
    widest: dict[str, dict[str, Any]] = {}
    for column, before, after in engine.panel.shift if engine.panel else ():
        name = schema.feature_origins[column] if schema else f"x{column}"
        widest.setdefault(name, {"feature": name, "before": before, "after": after})
    return list(widest.values())[:SHIFTS]
