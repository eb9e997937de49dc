"""The page for labelling, and what its script is told: the rows to show, and the progress in the report's words."""

import shlex
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from tlstream.report.answers import quality
from tlstream.report.facts import Facts
from tlstream.report.notices import before_first_version
from tlstream.report.phrases import count
from tlstream.report.templating import fill, policy

SCRIPT = "label.js"
POLICY = policy(SCRIPT)
LISTED_NUMBERS = 12
"""Nobody reads an embedding, so only its start is shown."""


class Row(BaseModel):
    row: str
    """Names this very row, even if its id has since been given to another."""
    id: str
    values: list[tuple[str, str | None]]


class Sheet(BaseModel):
    """The job's column names, its classes unless it is a regression, and rows to label."""

    id: str
    labels: list[str]
    classes: list[str] | None
    rows: list[Row]


class Progress(BaseModel):
    version: int | None
    labelled: int = 0
    score: str = ""
    sentence: str
    note: str = ""


def render(scope: str) -> str:
    """The page holds no data. `scope` names the store in the browser's own storage."""
    return fill("label.html", SCRIPT, scope=scope)


def sheet(form: Mapping[str, Any], offered: pa.Table | None, hidden: Collection[str]) -> Sheet:
    """Whatever hints at a model's guess is left out: how a row was chosen, and the `hidden` columns."""
    rows = []
    if offered is not None:
        # The row's own name, its id, the empty labels and how it was chosen come before its values.
        first = len(form["labels"]) + 3
        shown = [(n, name) for n, name in enumerate(offered.column_names) if n >= first and name not in hidden]
        for cells in zip(*(column.to_pylist() for column in offered.columns), strict=True):
            rows.append(Row(row=cells[0], id=str(cells[1]), values=[(name, _text(cells[n])) for n, name in shown]))
    classes = form["classes"] if form["task"] == "classify" else None
    return Sheet(id=form["id"], labels=form["labels"], classes=classes, rows=rows)


def _text(value: object) -> str | None:
    """
    >>> _text(7.0), _text("007"), _text(True), _text(list(range(20)))[-24:]
    ('7', '007', 'true', '9, 10, 11, … (20 values)')
    """
    if isinstance(value, list):
        more = f", … ({len(value):,} values)" if len(value) > LISTED_NUMBERS else ""
        return ", ".join(_text(item) or "–" for item in value[:LISTED_NUMBERS]) + more
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return None if value is None else str(value)


def progress(about: dict[str, Any], store: str, *, server_learns: bool) -> Progress:
    status, store = Facts.of(about), shlex.quote(store)
    if status["version"] is None:
        headline, step = before_first_version(status, store)
        return Progress(version=None, sentence=headline, note=str(step))
    notes = []
    waiting = status["labels"] and status["labels"]["posted_waiting"]
    if waiting and not (server_learns or (status["job"] and status["job"]["state"] in ("running", "waiting"))):
        notes.append(f"{count(waiting, 'answer', 'is/are')} saved, and will be learned by the next")
        notes.append(f"“tlstream run --store {store}”. A server that is started with --learn learns them at once.")
    if status["pinned"]:
        notes.append(f"Version {status['pinned']} is pinned, so new labels change no prediction until it is unpinned.")
    answer = quality(status)
    return Progress(
        version=status["version"],
        labelled=status["rows"]["labelled"],
        score=answer.short,
        sentence=answer.sentence,
        note=" ".join(notes),
    )
