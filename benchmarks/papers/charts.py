"""The charts' shared look."""

from contextlib import contextmanager

from matplotlib.figure import Figure

from benchmarks.figures import IMAGES


@contextmanager
def chart(name, rows, columns, **shared):
    """Yield a flat list of panels, then save them as NAME.png under one legend, taken from the first."""
    figure = Figure(figsize=(max(3.2 * columns, 8), 2.6 * rows + 0.8), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    yield panels
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.3)
        panel.set_axisbelow(True)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / f"{name}.png", dpi=100)
