"""Evaluation plots as PNG bytes. They need matplotlib, which Slicer lacks."""

import io
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np


def available() -> bool:
    return find_spec("matplotlib") is not None


def _plain(text: str) -> str:
    """Keep matplotlib from reading a name as a formula."""
    return text.replace("$", r"\$")


def _figure(width: float, height: float, columns: int = 1) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure((width, height), dpi=100, layout="constrained")
    return figure, figure.subplots(1, columns, squeeze=False)[0]


def _png(figure: Any) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def box_plots(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> bytes:
    """Draw a panel for each measure, with a box for each name."""
    rows = max(len(boxes) for boxes in panels.values())
    figure, axes = _figure(max(3.6 * len(panels), 6), min(1.3 + 0.3 * rows, 60), len(panels))
    for ax, (measure, boxes) in zip(axes, panels.items(), strict=True):
        values = [[value for value in box if np.isfinite(value)] for box in boxes.values()]
        ax.boxplot(values, orientation="horizontal", tick_labels=[_plain(name) for name in boxes], widths=0.6)
        ax.set_xlabel(measure.replace("_", " "))
        ax.invert_yaxis()
        ax.grid(axis="x", alpha=0.3)
    return _png(figure)


def line_plot(lines: Mapping[str, Sequence[tuple[float, float]]], across: str, up: str) -> bytes:
    figure, (ax,) = _figure(6, 4)
    handles = [ax.plot(*zip(*points, strict=True), marker="o")[0] for points in lines.values()]
    ax.set(xlabel=across, ylabel=up.replace("_", " "))
    ax.legend(handles, [_plain(name) for name in lines])
    ax.grid(alpha=0.3)
    return _png(figure)
