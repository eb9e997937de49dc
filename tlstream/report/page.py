"""The report: served live at `/`, and written as a single file that works offline. It runs no script."""

import os
import shlex
import time
from pathlib import Path
from typing import Any

import numpy as np

from tlstream.errors import InputError
from tlstream.query.status import status as read_status
from tlstream.report import charts, details
from tlstream.report.answers import answers
from tlstream.report.facts import Facts, scored
from tlstream.report.notices import Notice, before_first_version, notices
from tlstream.report.templating import fill
from tlstream.store.store import Store

MATRIX_CLASSES, LISTED_CONFUSIONS, LISTED_VERSIONS = 12, 10, 6
"""What fits a card on a phone."""

SHADES = 5
"""The style sheet has this many for a cell of the confusion matrix."""

REFRESH_SECONDS = 15
"""A reload loses the reader's selection, so it is seldom."""


def write_report(store: Store, path: str | os.PathLike[str]) -> None:
    """Write the page for the store's current version to `path`."""
    page = render(read_status(store), store.uri)
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the report to {path}: {error.strerror}. Name another file with -o.") from None


def render(about: dict[str, Any] | None, store: str, *, live: bool = False, problem: str | None = None) -> str:
    """The page for what `tlstream status --json` holds, or for a store whose status cannot be read.

    >>> "No version" in render(None, "runs/wine")
    True
    """
    store = shlex.quote(store)
    status = Facts.of(about or {})
    frame = {"status": status, "refresh": REFRESH_SECONDS if live else None, "written": None if live else time.time()}
    problems = [Notice("Server", problem)] if problem else []
    if status["version"] is None and status["job"]:
        headline, step = before_first_version(status, store)
        return fill("report_frame.html", **frame, headline=headline, notices=[step])
    if status["rows"] is None:
        return fill(
            "report_frame.html", **frame, headline="No version of the model can be shown now.", notices=problems
        )
    model = status["model"] or Facts()
    return fill(
        "report.html",
        **frame,
        store=store,
        model=model,
        score=scored(model),
        answers=answers(status),
        notices=problems + notices(status, store),
        details=details,
        charts=_charts(status, model),
        confusion=_confusion(model) if scored(model) else None,
        versions=_versions(status),
    )


def _charts(status: Facts, model: Facts) -> dict[str, charts.Chart | None]:
    return {
        "curve": charts.learning_curve(model),
        "thresholds": charts.thresholds(model),
        "residuals": charts.residuals(model),
        "changed": charts.changed(model),
        "shift": charts.shift(model),
        "experts": charts.weights(model, "experts"),
        "sources": charts.weights(model, "sources"),
        "throughput": charts.throughput(status["timeline"]),
        "lag": charts.lag(status["timeline"]),
    }


def _versions(status: Facts) -> list[Facts]:
    """The newest few, and the one that answers however old it is."""
    newest_first = sorted(status["versions"], key=lambda kept: -kept["version"])
    return [kept for n, kept in enumerate(newest_first) if n < LISTED_VERSIONS or kept["version"] == status["version"]]


def _confusion(model: Facts) -> dict[str, Any] | None:
    """The whole matrix while it can be read; with more classes, its largest cells off the diagonal."""
    counts = np.array(model["confusion"] or [[0]])
    if not counts.any():
        return None
    classes, totals = model["classes"], counts.sum(axis=1)
    if len(classes) <= MATRIX_CLASSES:
        shades = np.ceil(SHADES * counts / np.maximum(totals, 1)[:, None]).astype(int)
        return {"classes": classes, "matrix": np.dstack([counts, shades]).tolist()}
    wrong = counts - np.diag(np.diag(counts))
    largest = np.argsort(-wrong, axis=None, kind="stable")[:LISTED_CONFUSIONS]
    worst = zip(*np.unravel_index(largest, wrong.shape), strict=True)
    mistakes = [(classes[i], classes[j], wrong[i, j], wrong[i, j] / totals[i]) for i, j in worst if wrong[i, j]]
    return {"classes": classes, "matrix": None, "mistakes": mistakes} if mistakes else None
