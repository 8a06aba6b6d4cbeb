"""One offline page. It holds its panels' numbers, packed, and draws them in the browser."""

import base64
import gzip
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from respona.page.sections import Section
from respona.status import describe_dropped

PAGE_BYTES, ROWS_IN_PACK = 14_000_000, 16
STEPS = 300  # an array is rounded no more coarsely than its range over this


@dataclass(frozen=True)
class Page:
    title: str
    summary: Sequence[str]  # the answer, in paragraphs
    sections: Sequence[Section]  # below the table
    table_title: str
    table: pd.DataFrame  # in the order in which it opens. Its first column or columns name each row.
    details: Iterable[Section] = ()  # for the table's rows in turn, as far as the page has room
    detail_panels: bool = True  # whether those may hold any, and so need the plotting library
    no_detail: str = ""  # what a row says that has none
    methods: str = ""  # a blank line starts a paragraph
    references: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    dropped: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()  # what the answer leaves in doubt
    lead: Sequence[Section] = ()  # above the table
    order: str = ""  # of the table's rows, in words
    meanings: Mapping[str, str] = field(default_factory=dict)  # of its columns
    run: str = ""  # the name of its folder

    def render(self) -> str:
        """Users' text is escaped here, or set as text by the script."""
        table = self.table.dropna(axis="columns", how="all")
        meanings = {name: self.meanings[name] for name in table if name in self.meanings}
        sections = [*self.lead, *self.sections]
        data = {
            "table": {"columns": list(table), "rows": table.astype(object).mask(table.isna(), None).to_numpy()},
            "keyColumns": _key_columns(table),
            "meanings": meanings,
            "sections": sections,
            "noDetail": self.no_detail,
            "rowsInPack": ROWS_IN_PACK,
            "run": self.run,
        }
        drawn = self.detail_panels or any(section.panels for section in sections)
        library = files("plotly").joinpath("package_data/plotly.min.js").read_bytes() if drawn else b""
        packed = {"data": _pack(data), "library": _zip(library)}
        packs = list(_packs(iter(self.details), PAGE_BYTES - sum(map(len, packed.values()))))
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("respona.page", "."), autoescape=True, undefined=jinja2.StrictUndefined
        )
        return environment.get_template("page.html").render(
            page=self, dropped=describe_dropped(self.dropped), meanings=meanings, packs=packs, **packed
        )


def _key_columns(table: pd.DataFrame) -> int:
    """How many of the first columns it takes to tell the rows apart."""
    counts = range(1, table.shape[1])
    return next((count for count in counts if not table.iloc[:, :count].astype(str).duplicated().any()), 1)


def _packs(details: Iterator[Section], room: int) -> Iterator[str]:
    while (some := list(islice(details, ROWS_IN_PACK))) and (room := room - len(pack := _pack(some))) >= 0:
        yield pack


def _zip(contents: bytes) -> str:
    return base64.b64encode(gzip.compress(contents, 5, mtime=0)).decode()


def _pack(value: Any) -> str:
    return _zip(json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False).encode())


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in fields(value))
        return {field.name: given for field, given in pairs if given is not field.default}
    if (array := np.asarray(value)).dtype == object:  # a table's cells keep their digits
        return [[str(cell) if cell in (math.inf, -math.inf) else cell for cell in row] for row in array]
    if array.dtype.kind != "f":
        return array.tolist()
    known = np.isfinite(array)
    extent = (np.ptp(array[known]) or np.abs(array[known]).max()) if known.any() else 0
    rounded = array.astype(float).round(min(math.ceil(math.log10(STEPS) - math.log10(extent)), 99) if extent else 0)
    return (rounded if known.all() else np.where(known, rounded.astype(object), np.array(None))).tolist()
