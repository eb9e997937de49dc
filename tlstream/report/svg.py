"""Matplotlib axes as inline SVG that the page's style sheet colours, so one drawing serves light and dark."""

import io
import re
import threading
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INKS = ("text", "grid", "muted", *(f"c{n}" for n in range(8)))
"""The colours that page.css defines."""

WIDTH = 440
NAME_LENGTH = 20

_STAND_INS = {name: f"#0001{number:02x}" for number, name in enumerate(INKS)}
_INK_NAMES = {colour: name for name, colour in _STAND_INS.items()}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tlstream",
    "font.size": 12,
    "text.color": _STAND_INS["muted"],
    "axes.labelcolor": _STAND_INS["muted"],
    "axes.edgecolor": _STAND_INS["grid"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.xmargin": 0.01,
    "grid.color": _STAND_INS["grid"],
    "xtick.color": _STAND_INS["grid"],
    "xtick.labelcolor": _STAND_INS["muted"],
    "ytick.labelcolor": _STAND_INS["muted"],
    "ytick.left": False,
    "lines.linewidth": 2,
}
# Matplotlib's settings are global.
_DRAWING = threading.Lock()


def ink(name: str) -> str:
    """What to pass to Matplotlib for a colour of the style sheet."""
    return _STAND_INS[name]


def draw(paint: Callable[[Axes], None], title: str, *, height: int = 230, rows: Sequence[str] = ()) -> Markup:
    """Call `paint` on fresh axes and return the drawing. `rows` name the y positions 0, 1, ... from the top.

    Matplotlib never sees those names, which are the user's: it would read `$` as mathematics and needs a font
    for every script.
    """
    left = 26 + 7 * min(NAME_LENGTH, max(map(len, rows))) if rows else 56
    with _DRAWING, matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(WIDTH / 72, height / 72))
        axes = figure.add_axes((left / WIDTH, 46 / height, (WIDTH - left - 18) / WIDTH, (height - 56) / height))
        axes.locator_params(nbins=5)
        paint(axes)
        if rows:
            axes.set_yticks(range(len(rows)), [f"row:{n}" for n in range(len(rows))])
            axes.set_ylim(len(rows) - 0.5, -0.5)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", transparent=True, metadata={"Date": None})
    root = ElementTree.fromstring(drawn.getvalue())
    _inline(root, rows)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _inline(parent: ElementTree.Element, rows: Sequence[str]) -> None:
    """Strip what only a file of its own needs, and turn styles, which the page's policy forbids, into attributes."""
    parent.tag = parent.tag.rpartition("}")[2]
    for element in list(parent):
        _inline(element, rows)
        if element.tag in ("metadata", "style"):
            parent.remove(element)
    if parent.tag == "g":
        parent.attrib.pop("id", None)
    if link := parent.attrib.pop("{http://www.w3.org/1999/xlink}href", None):
        parent.set("href", link)
    classes = []
    for name, value in re.findall(r"([\w-]+): ([^;]+)", parent.attrib.pop("style", "")):
        if value in _INK_NAMES:
            classes.append(f"{name}-{_INK_NAMES[value]}")
        elif not name.startswith("font"):
            parent.set(name, value)
    if classes:
        parent.set("class", " ".join(classes))
    if parent.text and parent.text.startswith("row:"):
        name = rows[int(parent.text.removeprefix("row:"))]
        parent.text = shorten(name, NAME_LENGTH)
        ElementTree.SubElement(parent, "title").text = name


def shorten(name: str, length: int) -> str:
    """Cut the middle, since names tend to differ at their ends.

    >>> shorten("temperature_sensor_12", 11)
    'tempe…or_12'
    """
    if len(name) <= length:
        return name
    return f"{name[: length // 2]}…{name[-((length - 1) // 2) :]}"
