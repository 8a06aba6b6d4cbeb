"""Panels as a Matplotlib figure."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from respona.page.html import Picture
from respona.page.panels import BLUE, GREY, Mark, Panel


class NotebookFigure(Figure):
    """A figure that pyplot does not track, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def figure_of(panels: Sequence[Panel], columns: int) -> NotebookFigure:
    rows = -(-len(panels) // columns)
    columns = -(-len(panels) // rows)
    figure = NotebookFigure(
        figsize=((4.2 if columns < 4 else 3) * columns, (3.2 if rows < 3 else 2.4) * rows), layout="constrained"
    )
    for place, panel in enumerate(panels, start=1):
        _draw_panel(figure.add_subplot(rows, columns, place), panel)
    return figure


def figure_of_pictures(pictures: Sequence[Picture]) -> NotebookFigure:
    height, width = pictures[0].pixels.shape[:2]
    columns = min(len(pictures), max(1, round((1.6 * len(pictures) * height / width) ** 0.5)))
    rows, inches = -(-len(pictures) // columns), max(1.5, 7 / columns)
    figure = NotebookFigure((inches * columns, (inches * height / width + 0.25) * rows), layout="constrained")
    for place, picture in enumerate(pictures, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(picture.pixels, "gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(picture.caption, fontsize=9)
        axes.set_axis_off()
    return figure


def _draw_panel(axes: Axes, panel: Panel) -> None:
    axes.set_title(panel.title, loc="left", fontsize=10, parse_math=False)
    if panel.message:
        axes.text(0.5, 0.5, panel.message, ha="center", color=GREY)
        axes.set(xticks=[], yticks=[])
        return
    right = axes
    if panel.right_label:
        (right := axes.twinx()).set_ylabel(panel.right_label, color=BLUE)
    for mark in panel.marks:
        _draw_mark(right if mark.right else axes, mark)
    axes.set(xscale="log" if panel.log_x else "linear", aspect="equal" if panel.equal else "auto")
    axes.set(**{name: own for name, own in (("xlim", panel.x_range), ("ylim", panel.y_range)) if own})
    for axis, label, ticks in ((axes.xaxis, panel.x_label, panel.x_ticks), (axes.yaxis, panel.y_label, panel.y_ticks)):
        axis.set_label_text(label, parse_math=False)
        if ticks is not None:
            axis.set_ticks([place for place, _ in ticks], [text for _, text in ticks], fontsize=8, parse_math=False)
            axis.set_ticks([], minor=True)
    if sum(len(text) for _, text in panel.x_ticks or ()) > 45:
        axes.tick_params("x", labelrotation=30)
    if axes.get_legend_handles_labels()[0]:
        for text in axes.legend(frameon=False, fontsize=8).get_texts():
            text.set_parse_math(False)


def _draw_mark(axes: Axes, mark: Mark) -> None:
    look: dict = {"color": mark.colour, "alpha": mark.opacity, "label": mark.name if mark.values is None else ""}
    ink = LinearSegmentedColormap.from_list("", ["white", mark.colour])
    scales: dict = {
        "ordered": {"cmap": "viridis"},
        "signed": {"cmap": "RdBu_r", "vmin": -1, "vmax": 1},
        "ink": {"cmap": ink},
    }
    coloured: Any = None
    match mark.kind:
        case "line":
            axes.plot(mark.x, mark.y, "." if np.size(mark.x) == 1 else "-", linewidth=mark.size or 1.5, **look)
        case "steps":
            axes.stairs(mark.y, mark.x, baseline=None, linewidth=mark.size or 1.2, **look)
        case "band":
            axes.fill_between(mark.x, mark.low, mark.high, linewidth=0, color=mark.colour, alpha=0.25)
        case "ticks":
            axes.plot(mark.x, mark.y, "|", markersize=mark.size or 6, markeredgewidth=0.8, **look)
        case "dots" if mark.values is None:
            if mark.low is not None:
                axes.vlines(mark.x, mark.low, mark.high, mark.colour, linewidth=1, alpha=0.6)
            axes.plot(mark.x, mark.y, "o", markersize=mark.size or 4, markeredgewidth=0, **look)
        case "dots":
            coloured = axes.scatter(
                mark.x, mark.y, (mark.size or 4) ** 2, mark.values, linewidths=0, **scales[mark.scale]
            )
        case "shades":
            extent = (mark.x[0], mark.x[1], mark.y[1], mark.y[0])
            coloured = axes.imshow(mark.values, extent=extent, interpolation="nearest", **scales[mark.scale])
        case _:
            for place in mark.y if mark.kind == "level" else mark.x:
                (axes.axhline if mark.kind == "level" else axes.axvline)(place, linewidth=mark.size or 0.7, **look)
    if coloured is not None and mark.name:
        axes.figure.colorbar(coloured, ax=axes, label=mark.name, shrink=0.8)
