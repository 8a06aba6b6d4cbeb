"""One offline page. It holds its panels' numbers, packed, and draws each when it comes into view."""

import base64
import gzip
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from importlib.resources import files
from itertools import islice
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from respona.page.panels import Panel, draw
from respona.status import describe_dropped

if TYPE_CHECKING:
    from respona.page.figures import NotebookFigure

DETAIL_BYTES, ROWS_IN_PACK, MOST_DRAWN = 9_500_000, 16, 100
STEPS = 300  # an array is rounded no more coarsely than its range over this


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
class Section:
    title: str
    caption: str = ""
    panels: Sequence[Panel] = ()
    pictures: Sequence[Picture] = ()

    def figure(self) -> "NotebookFigure":
        from respona.page.figures import figure_of_pictures

        return draw(self.panels) if self.panels else figure_of_pictures(self.pictures[:MOST_DRAWN])


@dataclass(frozen=True)
class Page:
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
    table_title: str
    table: pd.DataFrame  # in the order in which it opens
    details: Iterable[Section] = ()  # for the table's rows in turn, as far as the page has room
    detail_panels: bool = True  # whether those may hold any, and so need the plotting library
    no_detail: str = ""  # what a row says that has none
    methods: str = ""
    references: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    dropped: Sequence[dict[str, Any]] = ()

    def render(self) -> str:
        """Users' text is escaped here, or set as text by the script."""
        table = self.table.dropna(axis="columns", how="all")
        data = {
            "table": json.loads(table.to_json(orient="split", index=False, double_precision=15)),
            "panels": [section.panels for section in self.sections],
            "noDetail": self.no_detail,
            "rowsInPack": ROWS_IN_PACK,
        }
        packs = list(_packs(iter(self.details)))
        drawn = self.detail_panels or any(section.panels for section in self.sections)
        library = files("plotly").joinpath("package_data/plotly.min.js").read_bytes() if drawn else b""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("respona.page", "."), autoescape=True, undefined=jinja2.StrictUndefined
        )
        return environment.get_template("page.html").render(
            page=self, dropped=describe_dropped(self.dropped), data=_pack(data), packs=packs, library=_zip(library)
        )


def _packs(details: Iterator[Section]) -> Iterator[str]:
    size = 0
    while (some := list(islice(details, ROWS_IN_PACK))) and (size := size + len(pack := _pack(some))) <= DETAIL_BYTES:
        yield pack


def _zip(contents: bytes) -> str:
    return base64.b64encode(gzip.compress(contents, 5, mtime=0)).decode()


def _pack(value: Any) -> str:
    return _zip(json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False).encode())


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((own, getattr(value, own.name)) for own in fields(value))
        return {own.name: given for own, given in pairs if given is not own.default}
    if (array := np.asarray(value)).dtype.kind != "f":
        return array.tolist()
    known = np.isfinite(array)
    extent = (np.ptp(array[known]) or np.abs(array[known]).max()) if known.any() else 0
    rounded = array.astype(float).round(math.ceil(math.log10(STEPS / extent)) if extent else 0)
    return (rounded if known.all() else np.where(known, rounded.astype(object), np.array(None))).tolist()
