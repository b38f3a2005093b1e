"""The comparison as a picture: a panel for each measure."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..measure import median, number
from .comparison import NAMES, Comparison

_COLUMNS = 3
_COLOURS = ("#0969da", "#6e7781", "#bc4c00", "#54aeff", "#8250df")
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
        figure = Figure(figsize=(9.5, 1.7 * rows), facecolor="white", layout="constrained")
        figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1)
        for index, each in enumerate(compared):
            _panel(figure.add_subplot(rows, _COLUMNS, index + 1), each, is_first=index % _COLUMNS == 0)
        figure.savefig(path, metadata={"Date": None})


def _panel(axes: Axes, measure: Comparison, is_first: bool) -> None:
    for row, (name, colour) in enumerate(zip(NAMES, _COLOURS, strict=True)):
        if name in measure.values:
            value = median(measure.values[name])
            axes.bar_label(axes.barh(row, value, 0.7, color=colour), [number(value)], padding=3, fontsize=8)
        else:
            axes.text(0, row, " not measured", va="center", fontsize=8, color="#6e7781")
    better = "higher" if measure.higher_is_better else "lower"
    axes.set_title(measure.name, loc="left", fontsize=9, fontweight="bold", pad=15)
    axes.text(0, 1.04, f"{measure.unit}, {better} is better", transform=axes.transAxes, fontsize=8)
    axes.set_yticks(range(len(NAMES)), NAMES if is_first else [""] * len(NAMES))
    axes.set(xticks=[], ylim=(len(NAMES) - 0.5, -0.5))
    axes.margins(x=0.2)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
