"""The comparison as a picture: a panel for each measure."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..measure import number
from .comparison import NAMES, Comparison

_COLUMNS = 3
_COLOURS = ("#0969da", "#6e7781", "#bc4c00")
_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",  # text stays text, which keeps the file small
    "svg.hashsalt": "b4c",  # the same figures give the same file
}


def draw(compared: list[Comparison], path: Path) -> None:
    """On a white ground of its own, so that it reads the same on a dark page."""
    rows = math.ceil(len(compared) / _COLUMNS)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9.5, 1.5 * rows), facecolor="white", layout="constrained")
        figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1)
        for index, each in enumerate(sorted(compared, key=lambda each: each.tenfold is not None)):
            _panel(figure.add_subplot(rows, _COLUMNS, index + 1), each, is_first=index % _COLUMNS == 0)
        note = "Where there are two bars, the pale one is the usual size, and the full one ten times that."
        figure.supxlabel(note, fontsize=9)
        figure.savefig(path, metadata={"Date": None})


def _panel(axes: Axes, measure: Comparison, is_first: bool) -> None:
    if measure.tenfold is None:
        series = [(measure.values, 0.0, 0.7, 1.0)]
    else:
        series = [(measure.values, -0.22, 0.42, 0.4), (measure.tenfold, 0.22, 0.42, 1.0)]
    for row, (name, colour) in enumerate(zip(NAMES, _COLOURS, strict=True)):
        if name not in measure.values:
            axes.text(0, row, " has none", va="center", fontsize=8)
            continue
        for values, shift, height, alpha in series:
            bar = axes.barh(row + shift, values[name], height, color=colour, alpha=alpha)
            axes.bar_label(bar, [number(values[name])], padding=3, fontsize=8)
    better = "higher" if measure.higher_is_better else "lower"
    title = ", ".join(filter(None, [measure.name, measure.sizes]))
    axes.set_title(title, loc="left", fontsize=9, fontweight="bold", pad=15)
    axes.text(0, 1.04, f"{measure.unit}, {better} is better", transform=axes.transAxes, fontsize=8)
    axes.set_yticks(range(len(NAMES)), NAMES if is_first else [""] * len(NAMES))
    axes.set(xticks=[], ylim=(len(NAMES) - 0.5, -0.5))
    axes.margins(x=0.2)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
