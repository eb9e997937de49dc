"""Statuses for the page, one for each state that it must read well in. The model's part always comes from a model."""

import copy
from functools import cache

import numpy as np
import pyarrow as pa

from tlstream import TransferClassifier, TransferRegressor

NOW = 1_798_888_000.0
COLUMNS = ["alcohol", "total sulfur dioxide", "chlorides", "pH"]


def _rows(rng, count, classes, shift):
    X = rng.normal(size=(count, len(COLUMNS)))
    amount = X[:, 0] + (0.7 - 1.4 * shift) * X[:, 1] + rng.normal(0, 0.4, count)
    table = pa.table(dict(zip(COLUMNS, (X + shift * np.array([0.3, 0.6, 1, 0])).T, strict=True)))
    if classes is None:
        return table, 50 + 10 * amount
    return table, np.array(classes)[np.argsort(np.argsort(amount)) * len(classes) // count]


@cache
def _learned(classes, labels, target, sources):
    rng = np.random.default_rng(0)
    model = (TransferRegressor if classes is None else TransferClassifier)(random_state=0)
    for number in range(sources):
        model.partial_fit(*_rows(rng, 400, classes, 0.2 * number), sample_domain=7 + number)
    table, y = _rows(rng, target, classes, 0.6)
    if target > labels:
        model.partial_fit(table[labels:], sample_domain=-1)
    for batch in np.array_split(np.arange(labels), 4) if labels else ():
        model.partial_fit(table.take(batch), y[batch], sample_domain=-1)
    return model.status()


def job_status(classes=("good", "poor"), *, labels=120, target=500, sources=1):
    """What a running job would say of a model that has learned so much. Without `classes`, it is a regression."""
    model = copy.deepcopy(_learned(classes, labels, target, sources))
    return {
        "version": 31,
        "committed_at": NOW,
        "pinned": None,
        "label": ["quality"],
        "rows": {"source": 400 * sources, "target": target, "labelled": labels, "rejected": 0},
        "model": model,
        "inputs": [{"name": name, "role": "source", "rows": 400, "lag": 0} for name in model["sources"]],
        "labels": None,
        "rejects": {},
        "left_out": {},
        "missing_jumps": [],
        "timeline": [
            {"at": NOW - 300 + 10 * n, "rows": 200 * n + 37 * (n % 3), "rejected": n, "lag": 40 * (30 - n)}
            for n in range(31)
        ],
        "job": {"state": "running", "heartbeat_at": NOW, "message": None},
        "versions": [
            {"version": n, "epoch": 1, "committed_at": NOW + n - 31, "labelled": labels, "score": None}
            for n in range(1, 32)
        ],
    }


STATES = {
    "labelled": job_status,
    "no labels": lambda: job_status(labels=0),
    "regression": lambda: job_status(None, sources=2),
    "source only": lambda: job_status(labels=0, target=0),
    "ten classes": lambda: job_status(tuple(f"digit {n}" for n in range(10))),
    "many classes": lambda: job_status(tuple(f"newsgroup.{n}" for n in range(14))),
    "no model": lambda: job_status(labels=0) | {"model": None, "timeline": []},
}
