"""The report's charts, each drawn from a part of the status. One with nothing to show is None."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from tlstream.report.facts import FEWEST_SCORED, Facts, scored
from tlstream.report.phrases import compact, percent, shorten
from tlstream.report.svg import Axis, Mark, axis, boxes, draw

COLOURS = 8
"""As many as the style sheet has."""
BARS, LEGEND_NAME = 12, 40
"""The groups of bars, and the characters of a name, that fit a card."""
SHORT = 170
"""The height of a chart that shares its card with a table."""
FEWEST_POINTS = 3
"""A line between two noisy scores looks like a trend, and is none."""
LEAST_CHANGE = 0.005
"""Weights that move by less would be drawn as flat lines."""
FEWEST_STEPS = 5
"""Fewer steps with any rows are a file or two read in one go, which would make a lone spike."""
CURVES = {
    "value": ("This model", "c0", "solid"),
    "target_only": ("Target labels alone", "c2", "dotted"),
    "no_labels": ("Before any label", "c1", "dashed"),
    "incumbent": ("The incumbent", "c4", "dashed"),
}


class Chart(NamedTuple):
    svg: Markup
    legend: Sequence[tuple[str, str]] = ()
    """Each series' name, with its colour in the style sheet."""


def learning_curve(model: Facts) -> Chart | None:
    """The held-out score against labels, in the units of the sentences, beside what it is compared with."""
    # A score on a handful of labels swings so far that it would flatten the rest.
    points = [p for p in model["history"] or () if p["value"] is not None and p["labels"] >= FEWEST_SCORED]
    if len(points) < FEWEST_POINTS or not scored(model):
        return None
    keys = [key for key in CURVES if np.isfinite(_column(points, key)).sum() > 1]
    keys = [key for key in keys if model["sources"] or key not in ("target_only", "no_labels")]
    scores = np.array([_column(points, key) for key in keys])
    y = axis(scores, _percentage, least=0.001) if model["metric"] == "accuracy" else axis([0, np.nanmax(scores)])
    marks = [Mark(_column(points, "labels"), line, *CURVES[key][1:]) for key, line in zip(keys, scores, strict=True)]
    return Chart(draw("Score against labels", _labels(points), y, marks[::-1]), [CURVES[key][:2] for key in keys])


def thresholds(model: Facts) -> Chart | None:
    """Precision and recall of one class against the probability from which a row is flagged."""
    found = model["thresholds"]
    if not found or len(points := found["points"] or ()) < 2:
        return None
    at, used = _column(points, "threshold"), found["threshold"]
    marks = [Mark(at, _column(points, "precision"), "c0"), Mark(at, _column(points, "recall"), "c1")]
    legend = [("Precision", "c0"), ("Recall", "c1")]
    # With more than two classes, no one threshold decides.
    if used is not None:
        marks.insert(0, Mark([used, used], [0, 1], "c7", "dashed"))
        legend.append((f"Threshold in use: {percent(used)}", "c7"))
    x, y = axis([0, used, *at], _percentage, "threshold"), axis([0, 1], _percentage)
    return Chart(draw("Precision and recall against the threshold", x, y, marks), legend)


def changed(model: Facts) -> Chart | None:
    """The columns whose effect on the label differs most between the domains."""
    svg = _bars(
        "Change in effect by column",
        model["changed"] or [],
        {"size": "c4"},
        "share of the error before any label",
        _percentage,
    )
    return Chart(svg) if svg else None


def shift(model: Facts) -> Chart | None:
    """The columns whose means differ most between the domains, before and after reweighting."""
    widest = sorted(model["shift"] or (), key=lambda row: -abs(row["before"]))
    svg = _bars("Gap between the domains by column", widest, {"before": "c1", "after": "c0"}, "standard deviations")
    return Chart(svg, [("As it is", "c1"), ("After reweighting", "c0")]) if svg else None


def weights(model: Facts, of: str) -> Chart | None:
    """The weights of the "experts", stacked, or of the "sources", against labels."""
    points = [point for point in model["history"] or () if point[of]]
    names = list(dict.fromkeys(name for point in points for name in point[of]))
    shares = np.array([[point[of][name] or 0 for point in points] for name in names], float)
    if len(points) < FEWEST_POINTS or np.ptp(shares, axis=1).max() < LEAST_CHANGE:
        return None
    order = np.argsort(-(shares.mean(axis=1) + shares[:, -1]), kind="stable")
    names, shares = [names[i] for i in order], shares[order]
    if len(names) > COLOURS:
        names = [*names[: COLOURS - 1], f"{len(names) - COLOURS + 1} others"]
        shares = np.vstack([shares[: COLOURS - 1], shares[COLOURS - 1 :].sum(axis=0)])
    at, tops = _column(points, "labels"), shares.cumsum(axis=0) if of == "experts" else shares
    marks = [
        Mark(np.r_[at, at[::-1]], np.r_[top, (top - share)[::-1]], f"c{n}", "filled")
        if of == "experts"
        else Mark(at, share, f"c{n}")
        for n, (share, top) in enumerate(zip(shares, tops, strict=True))
    ]
    y = axis([0, max(1, round(tops.max(), 2))], _percentage, least=0.5)
    legend = [(f"{shorten(name, LEGEND_NAME)}: {percent(shares[n, -1])}", f"c{n}") for n, name in enumerate(names)]
    return Chart(draw(f"Weights of the {of}", _labels(points), y, marks, SHORT), legend)


def residuals(model: Facts) -> Chart | None:
    """A histogram of the held-out residuals of a regression."""
    found = model["residuals"]
    if not found or not any(found["counts"]) or not scored(model):
        return None
    edges = np.array(found["edges"], float)
    space = 0.05 * np.diff(edges)
    bars = boxes(edges[:-1] + space, edges[1:] - space, 0, found["counts"], "c0")
    return Chart(
        draw("Residuals", axis(edges, title="error", tight=True), axis([0, *found["counts"]], least=1), [bars])
    )


def throughput(timeline: Sequence[Facts]) -> Chart | None:
    """Rows read and rejected per second, between the points of the timeline."""
    seconds = np.diff(_column(timeline, "at"))
    read, rejected = (
        np.maximum(0, np.diff(_column(timeline, key))) / np.where(seconds > 0, seconds, np.inf)
        for key in ("rows", "rejected")
    )
    if np.count_nonzero(read + rejected) < FEWEST_STEPS:
        return None
    ago, x = _time_before(timeline)
    marks = [Mark(ago.repeat(2)[1:-1], rate.repeat(2), colour) for rate, colour in ((read, "c0"), (rejected, "c3"))]
    return Chart(
        draw("Rows per second", x, axis([0, *read, *rejected]), marks, SHORT), [("Read", "c0"), ("Rejected", "c3")]
    )


def lag(timeline: Sequence[Facts]) -> Chart | None:
    """Records still unread at each commit."""
    points = [point for point in timeline if point["lag"] is not None]
    unread = _column(points, "lag")
    if len(points) < 2 or not unread.any():
        return None
    ago, x = _time_before(points)
    return Chart(draw("Unread records", x, axis([0, *unread], least=1), [Mark(ago, unread, "c4")], SHORT))


def _column(points: Sequence[Facts], key: str) -> np.ndarray:
    return np.array([point[key] for point in points], float)


def _percentage(share: float) -> str:
    return f"{100 * share:g}%"


def _labels(points: Sequence[Facts]) -> Axis:
    return axis(_column(points, "labels"), title="target labels", tight=True, least=1)


def _bars(
    title: str,
    features: Sequence[Facts],
    colours: dict[str, str],
    measure: str,
    spell: Callable[[float], str] = compact,
) -> Markup | None:
    """A group of bars for each of the first features, with one bar for each key of `colours`."""
    features = features[:BARS]
    sizes = np.nan_to_num(np.abs([_column(features, key) for key in colours]))
    if not sizes.any():
        return None
    thickness = 0.72 / len(colours)
    tops = [np.arange(len(features)) - 0.36 + n * thickness for n in range(len(colours))]
    marks = [
        boxes(0, size, top, top + thickness, colour)
        for size, top, colour in zip(sizes, tops, colours.values(), strict=True)
    ]
    names = [str(row["feature"]) for row in features]
    return draw(title, axis([0, sizes.max()], spell, measure), names, marks, 60 + 21 * len(names))


def _time_before(points: Sequence[Facts]) -> tuple[np.ndarray, Axis]:
    """The points' times, counted back from the last in a unit that suits them, and an axis that runs down to 0."""
    ago = points[-1]["at"] - _column(points, "at")
    units = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
    unit, seconds = next((pair for pair in units if ago[0] >= 3 * pair[1]), ("seconds", 1))
    forwards = axis(ago / seconds, title=f"{unit} before this version", tight=True)
    return ago / seconds, forwards._replace(start=forwards.end, end=forwards.start)
