"""The one page: served live at `/`, and written as a single file that works offline. It runs no script."""

import base64
import hashlib
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from tlstream.errors import InputError
from tlstream.query.status import status as read_status
from tlstream.report import charts, verdict
from tlstream.report.svg import INKS, shorten
from tlstream.store.store import Store

Data = Mapping[str, Any]

MATRIX_CLASSES = 12
REFRESH_SECONDS = 15

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tlstream.report"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    score=verdict.show,
    shorten=shorten,
    number=lambda value: "–" if value is None else f"{value:,.0f}",
    percent=lambda value: "–" if value is None else f"{value:.0%}",
    figure=lambda value: "–" if value is None else f"{value:.2g}",
    time=lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
)


def write_report(store: Store, path: str | os.PathLike[str]) -> None:
    """Write the page for the store's current version to `path`."""
    page = render(read_status(store))
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the report to {path}: {error.strerror}. Name another file with -o.") from None


def render(status: Data | None, *, live: bool = False, problem: str | None = None) -> str:
    """The page for what `tlstream status --json` holds, or for a store whose status cannot be read.

    >>> "No version" in render(None)
    True
    """
    page = {"css": _style_sheet(), "policy": policy(), "refresh": REFRESH_SECONDS if live else None}
    warnings = [problem] if problem else []
    if status is None:
        return _TEMPLATES.get_template("frame.html").render(page, warnings=warnings)
    model = status["model"]
    return _TEMPLATES.get_template("report.html").render(
        page,
        status=status,
        model=model,
        score=verdict.scored(status),
        headline=verdict.headline(status),
        evidence=verdict.evidence(status),
        warnings=warnings + verdict.warnings(status),
        error_curve=model and charts.error_curve(model),
        experts=model and charts.weights(model, "experts"),
        sources=model and charts.weights(model, "sources"),
        shift=model and charts.shift(model),
        residuals=model and charts.residuals(model),
        confusion=model and _confusion(model),
        throughput=charts.throughput(status["timeline"]),
        lag=charts.lag(status["timeline"]),
    )


@cache
def policy() -> str:
    """The content security policy: the page's own style sheet, and nothing else."""
    digest = base64.b64encode(hashlib.sha256(_style_sheet().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"


@cache
def _style_sheet() -> str:
    return _TEMPLATES.get_template("page.css").render(inks=INKS)


def _confusion(model: Data) -> Data | None:
    """The whole matrix while it can be read; with more classes, its largest cells off the diagonal."""
    counts = np.array(model["confusion"] or [[0]])
    if not counts.any():
        return None
    classes, totals = model["classes"], counts.sum(axis=1)
    if len(classes) <= MATRIX_CLASSES:
        shades = np.ceil(5 * counts / np.maximum(totals, 1)[:, None]).astype(int)
        return {"classes": classes, "matrix": np.dstack([counts, shades]).tolist()}
    wrong = counts - np.diag(np.diag(counts))
    worst = zip(*np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:10], wrong.shape), strict=True)
    mistakes = [(classes[i], classes[j], wrong[i, j], wrong[i, j] / totals[i]) for i, j in worst if wrong[i, j]]
    return {"classes": classes, "matrix": None, "mistakes": mistakes}
