"""Panels that belong together: a part of a page, and one figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from respona.page.panels import Panel, Picture

if TYPE_CHECKING:
    from respona.page.figures import JournalFigure

MOST_PICTURES = 100  # in one figure


@dataclass(frozen=True)
class Section:
    title: str
    caption: str = ""
    panels: Sequence[Panel] = ()
    pictures: Sequence[Picture] = ()
    rows: Sequence[int] = ()  # how many panels stand in each row, with their y axes level. By default they flow.
    tabs: Sequence["Section"] = ()  # of which the page shows one at a time, above the panels
    parts: Sequence["Section"] = ()  # which follow the panels

    def figure(self, columns: int = 3) -> "JournalFigure":
        """Of its own panels, or else of its pictures. Only this loads Matplotlib."""
        from respona.page import figures

        if self.panels:
            figure = figures.of_panels(self.panels, self.rows, columns)
        else:
            figure = figures.of_pictures(self.pictures[:MOST_PICTURES])
        figure.name(self.title, self.caption)
        return figure


def draw(panels: Sequence[Panel], columns: int = 3) -> "JournalFigure":
    return Section("", panels=panels).figure(columns)
