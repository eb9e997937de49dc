"""Small charts as inline SVG that the page's style sheet colours, so one drawing serves light and dark."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from tlstream.report.phrases import compact, shorten
from tlstream.report.templating import fragment

WIDTH, TOP, RIGHT, BOTTOM, LEFT = 440, 10, 18, 46, 56
"""The drawing's width and margins, in its own units. The page scales it."""
NAME_LENGTH, LETTER_WIDTH = 20, 7.5
MOST_STEPS = 5


class Axis(NamedTuple):
    """The values at the left or bottom and at the other end, and the text at each tick."""

    start: float
    end: float
    ticks: dict[float, str]
    title: str = ""


class Mark(NamedTuple):
    """Lines through points, or filled polygons. `x` and `y` hold one row for each, and NaN breaks a line."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    style: str = "solid"
    """solid, dashed, dotted or filled."""


def axis(
    values: ArrayLike,
    spell: Callable[[float], str] = compact,
    title: str = "",
    *,
    tight: bool = False,
    least: float = 0,
) -> Axis:
    """An axis for `values`, ticked at round steps of at least `least`. Unless it is `tight`, it ends on ticks.

    >>> axis([0.61, float("nan"), 0.78])
    Axis(start=0.6, end=0.8, ticks={0.6: '0.6', 0.65: '0.65', 0.7: '0.7', 0.75: '0.75', 0.8: '0.8'}, title='')
    >>> axis([3, 2500], tight=True).ticks
    {500.0: '500', 1000.0: '1k', 1500.0: '1.5k', 2000.0: '2k', 2500.0: '2.5k'}
    """
    numbers = np.array(values, float)
    low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
    if low == high:
        low, high = sorted((0.0, high or 1.0))
    rough = max((high - low) / MOST_STEPS, least)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough * (1 - 1e-9))
    multiples = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ticks = [float(f"{step * multiple:.12g}") for multiple in multiples]
    start, end = (low, high) if tight else (ticks[0], ticks[-1])
    return Axis(start, end, {tick: spell(tick) for tick in ticks if start <= tick <= end}, title)


def boxes(left: ArrayLike, right: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> Mark:
    """Rectangles, as the bars of a chart."""
    x0, x1, y0, y1 = np.broadcast_arrays(*(np.array(edge, float) for edge in (left, right, low, high)))
    return Mark(np.column_stack([x0, x1, x1, x0]), np.column_stack([y0, y0, y1, y1]), colour, "filled")


def draw(title: str, x: Axis, y: Axis | Sequence[str], marks: Iterable[Mark], height: int = 230) -> Markup:
    """For bars that run along x, `y` is a list of names, which stand at 0, 1, ... from the top."""
    left, named = LEFT, not isinstance(y, Axis)
    if not isinstance(y, Axis):
        left = round(16 + LETTER_WIDTH * min(NAME_LENGTH, max(map(len, y))))
        y = Axis(len(y) - 0.5, -0.5, dict(enumerate(y)))
    right, bottom = WIDTH - RIGHT, height - BOTTOM

    def across(values: ArrayLike) -> Any:
        return _place(values, x, left, right)

    def down(values: ArrayLike) -> Any:
        return _place(values, y, bottom, TOP)

    return fragment(
        "chart.html",
        title=title,
        box={"width": WIDTH, "height": height, "left": left, "right": right, "top": TOP, "bottom": bottom},
        named=named,
        x_title=x.title,
        x_ticks=[(across(value), text) for value, text in x.ticks.items()],
        y_ticks=[(down(value), shorten(text, NAME_LENGTH), text) for value, text in y.ticks.items()],
        paths=[(_path(across(mark.x), down(mark.y)), mark) for mark in marks],
    )


def _place(values: ArrayLike, along: Axis, start: float, end: float) -> Any:
    return np.round(start + (np.array(values, float) - along.start) / (along.end - along.start) * (end - start), 1)


def _path(xs: np.ndarray, ys: np.ndarray) -> str:
    """
    >>> _path(np.array([0, 1, 2, 3]), np.array([5, 6, np.nan, 7]))
    'M0 5L1 6M3 7'
    """
    steps = []
    for shape in zip(np.atleast_2d(xs), np.atleast_2d(ys), strict=True):
        pen = "M"
        for x, y in zip(*shape, strict=True):
            if known := math.isfinite(x + y):
                steps.append(f"{pen}{x:g} {y:g}")
            pen = "L" if known else "M"
    return "".join(steps)
