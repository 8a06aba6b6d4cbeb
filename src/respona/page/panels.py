"""What a figure shows, apart from how it is drawn."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from PIL import Image

# Okabe and Ito's palette, which survives colour blindness.
PALETTE = BLUE, ORANGE, GREEN, PINK, SKY, AMBER, BLACK = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#000000",
)  # fmt: skip
GREY, PALE = "#8a8a8a", "#ececec"
_ORDERED = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (230, 190, 20)])  # dark to light


@dataclass(frozen=True)
class Mark:
    """`steps` take the bins' edges as `x`. `shades` spread (rows, columns) `values` over the ranges `x` and `y`."""

    kind: Literal["line", "steps", "band", "dots", "ticks", "shades", "level", "upright"]
    x: Any = ()  # NaN breaks a line
    y: Any = ()
    colour: str = BLUE
    size: float | None = None  # of a line or marker, in points
    opacity: float = 1
    name: str = ""  # in the key, or of the colour bar
    low: Any = None  # of a band, or of the dots' intervals
    high: Any = None
    values: Any = None  # which colour the dots or shades; NaN is blank
    # How they do: dark to light, blue to red about zero, white to `colour`, or all in `colour`.
    scale: Literal["ordered", "signed", "ink", "flat"] = "ordered"
    limit: float = 1  # the value at which a signed scale ends
    rows: Any = None  # the row in the report's table of each dot, or of each row of the shades
    labels: Sequence[str] | None = None  # the name of each of those, for the table of a figure's numbers


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str

    @property
    def pixels(self) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(self.source.partition(",")[2]))))

    @classmethod
    def of(cls, pixels: np.ndarray, caption: str) -> "Picture":
        """From (height, width) or (height, width, 3) bytes."""
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return cls(caption, "data:image/png;base64," + base64.b64encode(file.getvalue()).decode())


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
    log_x: bool = False
    equal: float = 0  # if true, x and y have one scale; or a step of y is drawn this many times as long as one of x
    message: str = ""  # why there is nothing to draw
    note: str = ""  # under the title: its verdict, or how much of the data it shows
    own_key: bool = True  # or whether it is one of many alike, whose caption says what the marks are
    width: float = 1  # in usual panels
    height: float = 1
    backdrop: Picture | None = None  # which fills the two ranges, behind the marks


def colours_of(count: int, ordered: bool = False) -> list[str]:
    """For so many conditions. Those that have an order, or are too many for the palette, go from dark to light."""
    if count <= len(PALETTE) and not ordered:
        return list(PALETTE[:count])
    places = np.linspace(0, len(_ORDERED) - 1, count)
    channels = np.transpose([np.interp(places, range(len(_ORDERED)), channel) for channel in _ORDERED.T])
    return ["#{:02x}{:02x}{:02x}".format(*colour) for colour in channels.round().astype(int)]


def range_of(*values: Any) -> tuple[float, float]:
    """An axis that holds all these, with a margin."""
    joined = np.concatenate([np.ravel(array) for array in values]).astype(float)
    if not len(known := joined[np.isfinite(joined)]):
        return 0, 1
    margin = 0.05 * (np.ptp(known) or 1)
    return float(known.min() - margin), float(known.max() + margin)


def as_one_line(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.tile(np.r_[x, np.nan], len(rows)), np.c_[rows, np.full(len(rows), np.nan)].ravel()


def evenly(count: int, most: int) -> np.ndarray:
    """Indices of at most so many of `count` things."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def coarsened(values: np.ndarray, most: int, axis: int) -> np.ndarray:
    """The means of at most so many runs of neighbours along an axis. NaN is a missing value."""
    if (count := values.shape[axis]) <= most:
        return values
    starts, known = np.arange(most) * count // most, np.isfinite(values)
    sums, counts = (np.add.reduceat(array, starts, axis, dtype=float) for array in (np.where(known, values, 0), known))
    return sums / np.where(counts > 0, counts, np.nan)


def histogram(values: np.ndarray, edges: np.ndarray, **look: Any) -> Mark:
    """Values beyond the edges count in the outer bins."""
    return Mark("steps", edges, np.histogram(values[np.isfinite(values)].clip(edges[0], edges[-1]), edges)[0], **look)
