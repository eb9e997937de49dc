"""The page's charts, each drawn from a part of the status. One with nothing to show is None."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, PercentFormatter

from tlstream.report.svg import draw, ink
from tlstream.report.verdict import FEW_LABELS

Data = Mapping[str, Any]

COLOURS = 8
SHIFT_ROWS = 12


class Chart(NamedTuple):
    svg: Markup
    legend: Sequence[tuple[str, str]] = ()
    """Each series' name, with its colour in the style sheet."""


def error_curve(model: Data) -> Chart | None:
    """Held-out error against labels, beside the source alone and the target's labels alone."""
    points = [point for point in model["history"] if point["value"] is not None]
    if not points:
        return None
    # A score on a handful of labels swings so far that it would flatten the rest.
    if len(steady := [point for point in points if point["labels"] >= FEW_LABELS]) >= 3:
        points = steady
    accuracy = model["metric"] == "accuracy"
    series = [
        (name, colour, dashes, np.array([point[key] for point in points], float))
        for key, name, colour, dashes in (
            ("value", "This model", "c0", "-"),
            ("source_only", "Source only", "c1", "--"),
            ("target_only", "Target only", "c2", ":"),
        )
        if any(point[key] is not None for point in points)
    ]

    def paint(axes: Axes) -> None:
        labels = [point["labels"] for point in points]
        for _, colour, dashes, values in reversed(series):
            errors = 1 - values if accuracy else values
            axes.plot(labels, errors, dashes, color=ink(colour), marker="o", markevery=[-1], ms=5, clip_on=False)
        _from_zero(axes)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{100 * y:g}%") if accuracy else _compact())
        _count_labels(axes)

    return Chart(draw(paint, "Error against labels", height=250), [(name, colour) for name, colour, _, _ in series])


def weights(model: Data, of: str) -> Chart | None:
    """The weights of the "experts" or the "sources" against labels."""
    points = [point for point in model["history"] if point[of]]
    if len(points) < 2:
        return None
    names = list(dict.fromkeys(name for point in points for name in point[of]))
    shares = np.array([[point[of].get(name) or 0 for point in points] for name in names], float)
    order = np.argsort(-(shares.mean(axis=1) + shares[:, -1]), kind="stable")
    names, shares = [names[i] for i in order], shares[order]
    colours = [f"c{n}" for n in range(min(len(names), COLOURS))]
    if len(names) > COLOURS:
        names = [*names[: COLOURS - 1], f"{len(names) - COLOURS + 1} others"]
        shares = np.vstack([shares[: COLOURS - 1], shares[COLOURS - 1 :].sum(axis=0)])

    def paint(axes: Axes) -> None:
        labels = [point["labels"] for point in points]
        if of == "experts":
            axes.stackplot(labels, shares, colors=[ink(colour) for colour in colours], lw=0, alpha=0.85)
        else:
            for share, colour in zip(shares, colours, strict=True):
                axes.plot(labels, share, color=ink(colour), clip_on=False)
        axes.set_ylim(0, 1)
        axes.margins(x=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        _count_labels(axes)

    legend = [(f"{name} {share[-1]:.0%}", colour) for name, share, colour in zip(names, shares, colours, strict=True)]
    return Chart(draw(paint, f"Weights of the {of}", height=230 if of == "experts" else 170), legend)


def shift(model: Data) -> Chart | None:
    """The features whose means differ most between the domains, before and after reweighting."""
    features = sorted(model["shift"] or (), key=lambda row: -abs(row["before"]))[:SHIFT_ROWS]
    if not features:
        return None
    before, after = (np.abs(np.array([row[key] for row in features], float)) for key in ("before", "after"))

    def paint(axes: Axes) -> None:
        at = np.arange(len(features))
        axes.barh(at - 0.19, before, 0.36, color=ink("c1"))
        axes.barh(at + 0.19, after, 0.36, color=ink("c0"))
        axes.grid(False, axis="y")
        axes.grid(True, axis="x")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(_compact())
        axes.set_xlabel("gap in standard deviations")

    names = [str(row["feature"]) for row in features]
    svg = draw(paint, "Gap between the domains by feature", height=60 + 21 * len(names), rows=names)
    return Chart(svg, [("Before KMM", "c1"), ("After KMM", "c0")])


def residuals(model: Data) -> Chart | None:
    """A histogram of the held-out residuals of a regression."""
    found = model["residuals"]
    if not found or not any(found["counts"]):
        return None

    def paint(axes: Axes) -> None:
        edges = np.array(found["edges"], float)
        axes.bar((edges[:-1] + edges[1:]) / 2, found["counts"], 0.9 * np.diff(edges), color=ink("c0"))
        axes.xaxis.set_major_formatter(_compact())
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(_compact())
        axes.set_xlabel("residual")

    return Chart(draw(paint, "Residuals"))


def throughput(timeline: Sequence[Data]) -> Chart | None:
    """Rows read and rejected per second, between the points of the timeline."""
    steps = [(earlier, later) for earlier, later in pairwise(timeline) if later["at"] > earlier["at"]]
    if not any(later[key] > earlier[key] for earlier, later in steps for key in ("rows", "rejected")):
        return None
    series = [("rows", "Read", "c0"), ("rejected", "Rejected", "c3")]

    def paint(axes: Axes) -> None:
        edges = _time_before(axes, [steps[0][0]["at"], *(later["at"] for _, later in steps)])
        for key, _, colour in series:
            rates = [max(0, later[key] - earlier[key]) / (later["at"] - earlier["at"]) for earlier, later in steps]
            axes.stairs(rates, edges, baseline=None, color=ink(colour), lw=2, clip_on=False)
        _from_zero(axes)
        axes.yaxis.set_major_formatter(_compact())

    return Chart(draw(paint, "Rows per second", height=170), [(name, colour) for _, name, colour in series])


def lag(timeline: Sequence[Data]) -> Chart | None:
    """Records still unread at each commit."""
    points = [point for point in timeline if point["lag"] is not None]
    if len(points) < 2:
        return None

    def paint(axes: Axes) -> None:
        unread = [point["lag"] for point in points]
        axes.plot(_time_before(axes, [point["at"] for point in points]), unread, color=ink("c4"), clip_on=False)
        axes.set_ylim(0, max(1, 1.05 * max(unread)))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_formatter(_compact())

    return Chart(draw(paint, "Unread records", height=170))


def _compact() -> FuncFormatter:
    """Short tick labels at any magnitude: 0.25, 12k, 3M."""
    large = EngFormatter(sep="")
    return FuncFormatter(lambda value, _: large(value) if abs(value) >= 1000 else f"{value:.4g}")


def _from_zero(axes: Axes) -> None:
    """Run the y axis from zero to a round number."""
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, axes.dataLim.ymax if axes.dataLim.ymax > 0 else 1)
    axes.set(yticks=ticks, ylim=(0, ticks[-1]))


def _count_labels(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(_compact())
    axes.set_xlabel("target labels")


def _time_before(axes: Axes, times: Sequence[float]) -> np.ndarray:
    """Label the x axis in a unit that suits `times`, and return them in it, counted back from the last."""
    ago = times[-1] - np.array(times, float)
    units = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
    unit, seconds = next((pair for pair in units if ago[0] >= 3 * pair[1]), ("seconds", 1))
    axes.invert_xaxis()
    axes.xaxis.set_major_formatter(_compact())
    axes.set_xlabel(f"{unit} before this version")
    return ago / seconds
