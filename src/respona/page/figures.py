"""Panels as a Matplotlib figure for a journal: one or two columns wide, with small type that stays editable."""

import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure

from respona.page.numbers import letter_of, numbers_of
from respona.page.panels import GREY, Mark, Panel, Picture

ONE_COLUMN, TWO_COLUMNS, PANEL_HEIGHT = 89 / 25.4, 183 / 25.4, 1.9  # inches
CHARACTERS_PER_INCH = 20  # of the notes
LINE, KEY_HANDLE = 8, 4  # a line of a note or key, in points; and a sample in a key, in characters
SHRINK = 0.7  # of lines and markers, whose sizes are those of a screen
STYLE: Any = {
    "font.size": 7, "axes.titlesize": 7, "figure.titlesize": 8, "xtick.labelsize": 6, "ytick.labelsize": 6,
    "legend.fontsize": 6, "legend.frameon": False, "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.5,
    "xtick.major.width": 0.5, "ytick.major.width": 0.5, "xtick.major.size": 2, "ytick.major.size": 2,
    "pdf.fonttype": 42, "svg.fonttype": "none", "savefig.dpi": 300,
}  # fmt: skip


class JournalFigure(Figure):
    """Pyplot does not track it, and a notebook shows it all the same."""

    panels: Sequence[Panel] = ()
    title = caption = ""

    @property
    def numbers(self) -> pd.DataFrame:
        """All that it draws, with a row for each point."""
        return numbers_of(self.panels)

    def name(self, title: str, caption: str) -> None:
        self.title, self.caption = title, caption
        if title:
            with mpl.rc_context(STYLE):
                lines = textwrap.fill(title, int(0.8 * CHARACTERS_PER_INCH * self.get_figwidth()))
                self.suptitle(lines, x=0.005, ha="left", parse_math=False)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=150)
        return image.getvalue()


@mpl.rc_context(STYLE)
def of_panels(panels: Sequence[Panel], counts: Sequence[int], columns: int) -> JournalFigure:
    """In rows of these `counts`, or else of at most so many `columns`."""
    remaining = iter(panels)
    rows = [list(islice(remaining, count)) for count in counts] or _flowed(panels, columns)
    widths = [sum(panel.width for panel in row) for row in rows]
    heights = [max(_inches_high(panel, is_strip=bool(counts)) for panel in row) for row in rows]
    inches = ONE_COLUMN if max(widths) <= 1 else TWO_COLUMNS
    figure = JournalFigure((inches, sum(heights) + 0.3), layout="constrained")
    figure.panels, letters = panels, map(letter_of, range(len(panels)))
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for place, row, width in zip(range(len(rows)), rows, widths, strict=True):
        spare = [max(widths) - width] * (width < max(widths))
        cells = grid[place].subgridspec(1, len(row) + len(spare), width_ratios=[panel.width for panel in row] + spare)
        for column, panel in enumerate(row):
            axes, letter = figure.add_subplot(cells[column]), next(letters) if len(panels) > 1 else ""
            margin = 0.2 if counts else 0.45
            room = max(int(CHARACTERS_PER_INCH * (inches * panel.width / max(widths) - margin)), 10)
            _draw_panel(axes, replace(panel, x_label=textwrap.fill(panel.x_label, room)), is_strip=bool(counts))
            _draw_heading(axes, panel, letter, room, has_key=panel.own_key and not counts)
    shared = {
        label: handle
        for axes in figure.axes
        if axes.get_legend() is None
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if shared:
        _as_typed(figure.legend(shared.values(), shared, loc="outside lower center", ncols=min(len(shared), 5)))
    return figure


def _inches_high(panel: Panel, is_strip: bool) -> float:
    """With room for its note and key, for its rows' names, for turned labels, and for a colour bar below."""
    labels = 0.04 * max(len(text) for _, text in panel.x_ticks or ()) if _has_turned_labels(panel) else 0
    key = 0.05 * sum(bool(mark.name) for mark in panel.marks) * (panel.own_key and not is_strip)
    plot = max(PANEL_HEIGHT * panel.height, 0.9 + 0.085 * len(panel.y_ticks or ()))
    return plot + 0.25 * bool(panel.note) + key + labels + 0.6 * is_strip


def _has_turned_labels(panel: Panel) -> bool:
    return sum(len(text) + 2 for _, text in panel.x_ticks or ()) > 25 * panel.width


def _flowed(panels: Sequence[Panel], columns: int) -> list[list[Panel]]:
    total = sum(panel.width for panel in panels)
    room, rows = np.ceil(total / np.ceil(total / columns)), [list[Panel]()]
    for panel in panels:
        if rows[-1] and sum(placed.width for placed in rows[-1]) + panel.width > room:
            rows.append([])
        rows[-1].append(panel)
    return rows


@mpl.rc_context(STYLE)
def of_pictures(pictures: Sequence[Picture]) -> JournalFigure:
    height, width = pictures[0].pixels.shape[:2]
    columns = min(len(pictures), max(1, round((1.6 * len(pictures) * height / width) ** 0.5)))
    rows, inches = -(-len(pictures) // columns), TWO_COLUMNS / columns
    figure = JournalFigure((TWO_COLUMNS, (inches * height / width + 0.2) * rows + 0.2), layout="constrained")
    for place, picture in enumerate(pictures, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(picture.pixels, "gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(picture.caption, parse_math=False)
        axes.set_axis_off()
    return figure


def _draw_heading(axes: Axes, panel: Panel, letter: str, room: int, has_key: bool) -> None:
    """The title, the note and the key, in lines of so many characters. They stand above the axes, clear of the data."""
    points = 3.0
    if has_key and (labels := axes.get_legend_handles_labels()[1]):
        columns = int(np.clip(room // (max(map(len, labels)) + KEY_HANDLE), 1, len(labels)))
        spacing: Any = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 0.8, "labelspacing": 0.2}
        key = axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderpad=0, borderaxespad=0.3, **spacing
        )
        key.set_in_layout(False)
        _as_typed(key)
        points += LINE * np.ceil(len(labels) / columns)
    unbroken = re.sub(r"(?<=\bp) (?=[<=])|(?<=\bp [<=]) |(?<=\d) (?=(s|Hz)\b)", "\N{NO-BREAK SPACE}", panel.note)
    if note := textwrap.wrap(unbroken, room, break_on_hyphens=False):
        place: Any = {"xycoords": "axes fraction", "xytext": (0, points), "textcoords": "offset points", "va": "bottom"}
        axes.annotate("\n".join(note), (0, 1), fontsize=6, parse_math=False, in_layout=False, **place)
    is_narrow = room < 22
    parts = re.split("(?<=:)", panel.title, maxsplit=1) if len(panel.title) > room else [panel.title]
    title = "\n".join(textwrap.fill(part.strip(), room + 2 * is_narrow) for part in parts)
    title = (letter + ("\n" if is_narrow else "  ") + title).strip()
    look: Any = {"fontweight": "bold", "fontsize": 5.5 if is_narrow else 7, "pad": points + 2 + LINE * len(note)}
    axes.set_title(title, loc="left", parse_math=False, **look)


def _draw_panel(axes: Axes, panel: Panel, is_strip: bool) -> None:
    if panel.message:
        axes.text(0.5, 0.5, panel.message, ha="center", color=GREY, parse_math=False)
        axes.set(xticks=[], yticks=[])
        return
    if panel.backdrop and panel.x_range and panel.y_range:
        axes.imshow(panel.backdrop.pixels, "gray", vmin=0, vmax=255, extent=(*panel.x_range, *panel.y_range))
    for mark in panel.marks:
        if (coloured := _draw_mark(axes, mark)) is not None and mark.name:
            place = {"location": "bottom", "aspect": 12, "pad": 0.01, "shrink": 0.8} if is_strip else {"shrink": 0.8}
            ends = [-mark.limit, 0, mark.limit] if mark.scale == "signed" else None
            bar = axes.figure.colorbar(coloured, ax=axes, ticks=ends, format="{x:g}", **place)
            bar.set_label(textwrap.fill(mark.name, 16 if is_strip else 40), fontsize=6, parse_math=False)
    axes.set(xscale="log" if panel.log_x else "linear", aspect=float(panel.equal) or "auto")
    for axis, label, ticks in ((axes.xaxis, panel.x_label, panel.x_ticks), (axes.yaxis, panel.y_label, panel.y_ticks)):
        axis.set_label_text(label, parse_math=False)
        if ticks is not None:
            size = 6 if len(ticks) < 16 else 5
            axis.set_ticks([place for place, _ in ticks], [text for _, text in ticks], fontsize=size, parse_math=False)
            axis.set_ticks([], minor=True)
    axes.set(**{name: limits for name, limits in (("xlim", panel.x_range), ("ylim", panel.y_range)) if limits})
    if _has_turned_labels(panel):
        axes.tick_params("x", labelrotation=90)


def _as_typed(key: Any) -> None:
    """A dollar in a user's label starts no formula."""
    for text in key.get_texts():
        text.set_parse_math(False)


def _draw_mark(axes: Axes, mark: Mark) -> Any:
    """Returns what a colour bar would explain, if anything."""
    look: dict = {"color": mark.colour, "alpha": mark.opacity, "label": mark.name}
    match mark.kind:
        case "line":
            axes.plot(mark.x, mark.y, "." if np.size(mark.x) == 1 else "-", lw=SHRINK * (mark.size or 1.4), **look)
        case "steps":
            axes.stairs(mark.y, mark.x, baseline=None, linewidth=SHRINK * (mark.size or 1.2), **look)
        case "band":
            axes.fill_between(mark.x, mark.low, mark.high, linewidth=0, color=mark.colour, alpha=0.25, label=mark.name)
        case "ticks":
            axes.plot(mark.x, mark.y, "|", markersize=SHRINK * (mark.size or 6), markeredgewidth=0.5, **look)
        case "dots" if mark.values is None:
            if mark.low is not None:
                axes.vlines(mark.x, mark.low, mark.high, mark.colour, linewidth=0.6, alpha=0.6)
            axes.plot(mark.x, mark.y, "o", markersize=SHRINK * (mark.size or 4), markeredgewidth=0, **look)
        case "dots":
            area = (SHRINK * (mark.size or 4)) ** 2
            return axes.scatter(mark.x, mark.y, area, mark.values, linewidths=0, **_colour_scale(mark))
        case "shades":
            extent = (mark.x[0], mark.x[1], mark.y[1], mark.y[0])
            shades = axes.imshow(mark.values, extent=extent, interpolation="none", **_colour_scale(mark))
            if mark.scale != "flat":
                return shades
            axes.plot([], [], "s", markersize=4, **look)
        case _:
            for place in mark.y if mark.kind == "level" else mark.x:
                rule = axes.axhline if mark.kind == "level" else axes.axvline
                rule(place, linewidth=SHRINK * (mark.size or 0.7), **look)
    return None


def _colour_scale(mark: Mark) -> dict[str, Any]:
    match mark.scale:
        case "signed":
            return {"cmap": "RdBu_r", "vmin": -mark.limit, "vmax": mark.limit}
        case "ink":
            return {"cmap": LinearSegmentedColormap.from_list("", ["white", mark.colour])}
        case "flat":
            return {"cmap": ListedColormap([mark.colour])}
    return {"cmap": "viridis"}
