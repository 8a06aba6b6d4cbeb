"""The results that users get: the plain records, with their figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.images.experiments.cluster_record import ClusterRecord
from respona.images.experiments.mei_record import MeiRecord
from respona.images.experiments.tuning_record import TuningRecord
from respona.images.plots import clusters, gallery, panels, report, tuning
from respona.images.results.fit import FitRecord
from respona.page.sections import MOST_PICTURES, Section, draw

if TYPE_CHECKING:
    from respona.page.figures import JournalFigure

MOST_NEURONS_DRAWN = 20  # with their controls, each in a figure of its own


class ImageResult(FitRecord):
    """Fitted networks with their scores, as a run folder holds them."""

    def plot(self, scan: str | None = None) -> "JournalFigure":
        """The training curves, and each neuron's score and position."""
        chosen, curves = self.scan(scan), panels.training(self)
        scores = [panels.scores(chosen.neurons)] if curves else []
        return draw([*curves, *scores, panels.positions(chosen, chosen.neurons)], columns=2)

    def plot_neuron(self, neuron: int, scan: str | None = None) -> "JournalFigure":
        """Where it looks, and its mean response to each test image against the model's."""
        if neuron not in range(count := len(self.scan(scan).statuses)):
            raise UserError(f"There is no neuron {neuron!r}. They count from 0 to {count - 1}.")
        chosen = self.scan(scan)
        place = panels.place_of(chosen, panels.image_frame(chosen), *chosen.neurons[["x", "y"]].iloc[neuron])
        title = f"Neuron {neuron}" + f" of {chosen.name}" * (len(self.scans) > 1)
        return Section(title, panels=[place, *panels.predictions(chosen, np.array([neuron]))]).figure()

    def figures(self) -> dict[str, "JournalFigure"]:
        """Those of the report, by their titles."""
        found: dict[str, JournalFigure] = {section.title: section.figure() for section in report.sections(self)}
        if len(scored := self.neurons.dropna(subset="correlation").nlargest(1, "correlation")):
            best = self.plot_neuron(scored["neuron"].iloc[0], scored["scan"].iloc[0])
            found[best.title] = best
        return found

    def embeddings(self, scan: str | None = None) -> np.ndarray:
        """(neurons, features) unit vectors. A cosine is the correlation that two neurons would have at one position."""
        from respona.images.experiments.clusters import embeddings_of  # scikit-learn is slow to load

        return embeddings_of(self.scan(scan))


class MeiResult(MeiRecord):
    """Most exciting inputs. A neuron that is neither `ok` nor `fragile` has blank images, no PNG and no activation."""

    def plot(self, most: int = 50) -> "JournalFigure":
        """The first neurons' images, side by side."""
        if not len(self.found):
            raise UserError("No neuron has a most exciting input to draw. See the status column.")
        return Section("", pictures=gallery.pictures_of(self)[:most]).figure()

    def plot_neuron(self, neuron: int) -> "JournalFigure":
        """Its most exciting input, with any controls and diverse images."""
        return gallery.neuron_section(self, _row_of(neuron, self.table, self.found)).figure()

    def figures(self) -> dict[str, "JournalFigure"]:
        """Those of the report, by their titles."""
        detailed = self.table["neuron"][self.found[:MOST_NEURONS_DRAWN]] if len(self.arrays) > 1 else []
        return {"Most exciting inputs": self.plot(MOST_PICTURES)} | {
            f"Neuron {n}": self.plot_neuron(n) for n in detailed
        }

    def page(self) -> str:
        """As report.html."""
        return gallery.gallery(self)


class TuningResult(TuningRecord):
    """Receptive fields and tuning curves."""

    def plot(self) -> "JournalFigure":
        """The population's receptive fields and indices."""
        if not (found := tuning.sections(self)):
            raise UserError("No neuron has tuning curves to draw. See the status column.")
        return draw([panel for section in found for panel in section.panels], columns=4)

    def plot_neuron(self, neuron: int) -> "JournalFigure":
        """Its receptive field and its five curves."""
        return draw(tuning.neuron_panels(self, _row_of(neuron, self.table, np.flatnonzero(self.fields.any((1, 2))))))

    def figures(self) -> dict[str, "JournalFigure"]:
        """Those of the report, by their titles."""
        found = {section.title: section.figure() for section in tuning.sections(self)}
        return found | {"Best neuron": self.plot_neuron(self.table["neuron"][tuning.best_row(self)])}

    def page(self) -> str:
        """As report.html."""
        return tuning.page(self)


class ClusterResult(ClusterRecord):
    """Functional types, with their stability and a most exciting input for each."""

    def plot(self) -> "JournalFigure":
        """The embeddings, their likeness, and each cluster's stability."""
        return clusters.sections(self)[0].figure()

    def figures(self) -> dict[str, "JournalFigure"]:
        """Those of the report, by their titles."""
        return {
            section.title: section.figure() for section in clusters.sections(self) if section.panels or section.pictures
        }

    def page(self) -> str:
        """As report.html."""
        return clusters.page(self)


def _row_of(neuron: int, table: pd.DataFrame, rows: np.ndarray) -> int:
    if not len(found := rows[table["neuron"].to_numpy()[rows] == neuron]):
        raise UserError(f"There is nothing to draw for neuron {neuron!r}. See the table's neurons and their status.")
    return int(found[0])


def read_experiment(folder: Path, manifest: dict[str, Any]) -> MeiResult | TuningResult | ClusterResult:
    """From the --out folder of `mei`, `tune` or `cluster`."""
    kinds: tuple[type[MeiResult | TuningResult | ClusterResult], ...] = (MeiResult, TuningResult, ClusterResult)
    return next(kind for kind in kinds if kind.family == manifest["family"]).read(folder, manifest)


from_stored = ImageResult.from_stored  # by this name `workflows.runs` opens a run of any family
