"""What a figure shows, apart from how it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from respona.page.figures import NotebookFigure

# Okabe and Ito's palette, which survives colour blindness.
PALETTE = BLUE, ORANGE, GREEN, PINK, SKY, AMBER, BLACK = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#000000",
)  # fmt: skip
GREY = "#8a8a8a"


@dataclass(frozen=True)
class Mark:
    """`steps` take the bins' edges as `x`. `shades` spread (rows, columns) `values` over the ranges `x` and `y`."""

    kind: Literal["line", "steps", "band", "dots", "ticks", "shades", "level", "upright"]
    x: Any = ()  # NaN breaks a line
    y: Any = ()
    colour: str = BLUE
    size: float | None = None  # of a line or marker, in points
    opacity: float = 1
    name: str = ""  # in the legend, or of the colour bar
    low: Any = None  # of a band, or of the dots' intervals
    high: Any = None
    values: Any = None  # which colour the dots or shades
    scale: Literal["ordered", "signed", "ink"] = "ordered"
    rows: Any = None  # each dot's row in the report's table
    right: bool = False  # on a second y axis


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str = ""
    y_label: str = ""
    marks: Sequence[Mark] = ()
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    x_ticks: Sequence[tuple[float, str]] | None = None
    y_ticks: Sequence[tuple[float, str]] | None = None
    right_label: str = ""
    log_x: bool = False
    equal: bool = False  # whether x and y have one scale
    message: str = ""  # why there is nothing to draw


def as_one_line(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.tile(np.r_[x, np.nan], len(rows)), np.c_[rows, np.full(len(rows), np.nan)].ravel()


def evenly(count: int, most: int) -> np.ndarray:
    """Indices of at most so many of `count` things."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def histogram(values: np.ndarray, edges: np.ndarray, **look: Any) -> Mark:
    """Values beyond the edges count in the outer bins."""
    return Mark("steps", edges, np.histogram(values[np.isfinite(values)].clip(edges[0], edges[-1]), edges)[0], **look)


def draw(panels: Sequence[Panel], columns: int = 3) -> "NotebookFigure":
    """With Matplotlib, which only this loads."""
    from respona.page.figures import figure_of

    return figure_of(panels, columns)
