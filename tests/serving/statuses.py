"""Made-up statuses for the page, one for each state that it must read well in."""

import numpy as np

NOW = 1_798_888_000.0


def made_up(classes=("good", "poor"), *, labels=240, regress=False, target=4898, features=None, sources=("red.csv",)):
    rng = np.random.default_rng(0)
    features = features or ["alcohol", "total sulfur dioxide", "chlorides", "volatile acidity", "density", "pH"]
    experts = ["source", "tlmpm", "parameter", "target"]

    def scores(n):
        errors = {"value": 0.21 + 0.15 / (1 + n / 25), "source_only": 0.37, "target_only": 0.27 + 0.25 / (1 + n / 40)}
        return {key: 70 * error if regress else 1 - error for key, error in errors.items()}

    def shares(names):
        return dict(zip(names, rng.dirichlet(np.arange(1, len(names) + 1) * 40.0).tolist(), strict=True))

    now = scores(labels) if labels else dict.fromkeys(("value", "source_only", "target_only"))
    counts = rng.poisson(labels / len(classes) ** 2 / 3, (len(classes),) * 2) + np.eye(len(classes), dtype=int) * 70
    distance = {"mmd_before": 0.41, "mmd_after": 0.12, "overlap": True} if target else {}
    unknown = dict.fromkeys(("mmd_before", "mmd_after", "overlap", "effective_rows"))
    model = {
        "task": "regress" if regress else "classify",
        "classes": [] if regress else list(classes),
        "labels": labels,
        "metric": "mean_error" if regress else "accuracy",
        "score": {
            "rows": labels,
            **now,
            "interval": [now["value"] * 0.94, now["value"] * 1.06] if labels else None,
            "baseline": (40.0 if regress else 0.6) if labels else None,
        },
        "rare": None,
        "experts": shares(experts) if target else {"source": 1.0},
        "sources": {name: {"rows": 1599, "weight": w, **unknown, **distance} for name, w in shares(sources).items()},
        "drift": {"detected": False, "events": 0, "last_at_row": None, "level": 0.1},
        "confusion": counts.tolist() if labels and not regress else None,
        "residuals": {"edges": list(range(0, 45, 5)), "counts": [20, 61, 70, 42, 25, 12, 7, 3]} if regress else None,
        "shift": [
            {"feature": name, "before": 2 / (n + 1), "after": 0.7 / (n + 1)}
            for n, name in enumerate(features)
            if target
        ],
        "history": [
            {"labels": n, **scores(n), "experts": shares(experts), "sources": shares(sources)}
            for n in range(8, labels + 1, 8)
        ],
    }
    return {
        "version": 31,
        "committed_at": NOW,
        "pinned": None,
        "label": ["quality"],
        "rows": {"source": 1599 * len(sources), "target": target, "labelled": labels, "rejected": 30},
        "model": model,
        "inputs": [{"name": name, "role": "source", "rows": 1599, "lag": 0} for name in sources],
        "labels": None,
        "rejects": {f"{features[0]} is not a number": 30},
        "left_out": {},
        "missing_jumps": [],
        "timeline": [
            {"at": NOW - 300 + 10 * n, "rows": 200 * n + int(rng.integers(90)), "rejected": n, "lag": 40 * (30 - n)}
            for n in range(31)
        ],
        "job": {"state": "running", "heartbeat_at": NOW, "message": None},
        "versions": [{"version": 31, "committed_at": NOW, "labelled": labels, "score": now["value"]}],
    }


STATES = {
    "labelled": made_up(),
    "no labels": made_up(labels=0),
    "regression": made_up(regress=True, sources=("floor-1", "floor-2", "floor-3")),
    "source only": made_up(labels=0, target=0),
    "ten classes": made_up([f"digit {n}" for n in range(10)], labels=900),
    "many classes": made_up([f"newsgroup.{n}" for n in range(40)], labels=4000),
    "no model": made_up(labels=0, sources=()) | {"model": None, "timeline": []},
}
