"""The numbers that a figure draws, as one table."""

from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from respona.page.panels import Mark, Panel

COLUMNS = ["panel", "title", "mark", "series", "label", "x", "x_name", "y", "y_name", "low", "high", "value"]


def letter_of(index: int) -> str:
    """a to z, then aa, ab and so on."""
    return ("" if index < 26 else letter_of(index // 26 - 1)) + ascii_lowercase[index % 26]


def numbers_of(panels: Sequence[Panel]) -> pd.DataFrame:
    """A row for each point, bin or cell. Columns that no panel has are left out."""
    tables = []
    for index, panel in enumerate(panels):
        for mark in (mark for mark in panel.marks if mark.kind not in ("level", "upright")):
            table = pd.DataFrame(_points(mark)).dropna(subset="value" if mark.kind == "shades" else "x")
            names = {
                f"{axis}_name": table[axis].round().map(dict(ticks or ()))
                for axis, ticks in (("x", panel.x_ticks), ("y", panel.y_ticks))
                if axis in table and _are_categories(ticks)
            }
            about = {"panel": letter_of(index), "title": panel.title, "mark": mark.kind, "series": mark.name or None}
            tables.append(table.assign(**about, **names, x_axis=panel.x_label or None, y_axis=panel.y_label or None))
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return whole.reindex(columns=[*COLUMNS, "x_axis", "y_axis"]).dropna(axis="columns", how="all")


def _are_categories(ticks: Sequence[tuple[float, str]] | None) -> bool:
    return bool(ticks) and [place for place, _ in ticks or ()] == list(range(len(ticks or ())))


def _points(mark: Mark) -> dict[str, Any]:
    """Bins and cells are given by their middles."""
    if mark.kind == "shades":
        rows, columns = np.shape(mark.values)
        x, y = (
            _middles(np.linspace(ends[0], ends[1], count + 1)) for ends, count in ((mark.x, columns), (mark.y, rows))
        )
        labels = None if mark.labels is None else np.repeat(mark.labels, columns)
        return {"x": np.tile(x, rows), "y": y.repeat(columns), "value": np.ravel(mark.values), "label": labels}
    given = {"y": mark.y, "low": mark.low, "high": mark.high, "value": mark.values, "label": mark.labels}
    x = np.asarray(mark.x, float)
    return {"x": _middles(x) if mark.kind == "steps" else x} | {
        name: np.asarray(values) for name, values in given.items() if values is not None and len(values)
    }


def _middles(edges: np.ndarray) -> np.ndarray:
    return ((edges[1:] + edges[:-1]) / 2).round(9)
