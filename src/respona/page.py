"""The report page, and the look that all figures share."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from respona.status import describe_dropped

BLUE, ORANGE, GREY = ("#0072b2", "#d55e00", "#8a8a8a")  # from Okabe and Ito's palette, safe for colour blindness
DPI = 110


class NotebookFigure(Figure):
    """A figure that pyplot does not track, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=DPI)
        return image.getvalue()


@dataclass(frozen=True)
class Picture:
    title: str
    source: str
    width: int

    @classmethod
    def of(cls, figure: NotebookFigure, title: str) -> "Picture":
        source = "data:image/png;base64," + base64.b64encode(figure._repr_png_()).decode()
        return cls(title, source, round(figure.get_figwidth() * DPI * 0.85))


def render(
    *,
    title: str,
    summary: Sequence[str],
    caption: str,
    pictures: Sequence[Picture],
    table_title: str,
    table: pd.DataFrame,
    settings: dict[str, Any],
    dropped: Sequence[dict[str, Any]],
) -> str:
    """One offline page. Everything in it is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("respona", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=title,
        summary=summary,
        caption=caption,
        pictures=pictures,
        table_title=table_title,
        columns=table.columns,
        rows=[[_cell(value) for value in row] for row in table.itertuples(index=False)],
        settings=settings,
        dropped=describe_dropped(dropped),
    )


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 0.001 else f"{value:.1e}"
    return str(value)
