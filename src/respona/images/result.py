"""The results that users get: the plain records, with their figures."""

from typing import TYPE_CHECKING

import numpy as np

from respona.errors import UserError
from respona.images.experiments.mei_record import MeiRecord
from respona.images.plots import gallery, panels, report
from respona.images.results.fit import FitRecord
from respona.page.html import Section
from respona.page.panels import draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ImageResult(FitRecord):
    """Fitted networks with their scores, as a run folder holds them."""

    def plot(self, scan: str | None = None) -> "Figure":
        """The training curves, and each neuron's score and position."""
        chosen, curves = self.scan(scan), panels.training(self)
        scores = [panels.scores(chosen.neurons)] if curves else []
        return draw([*curves, *scores, panels.positions(chosen, chosen.neurons)], columns=2)

    def plot_neuron(self, neuron: int, scan: str | None = None) -> "Figure":
        """Its mean response to each test image against the model's."""
        if neuron not in range(count := len(self.scan(scan).statuses)):
            raise UserError(f"There is no neuron {neuron!r}. They count from 0 to {count - 1}.")
        return draw(list(panels.predictions(self.scan(scan), np.array([neuron]))))

    def figures(self) -> dict[str, "Figure"]:
        """Those of the report, by their titles."""
        found: dict[str, Figure] = {section.title: section.figure() for section in report.sections(self)}
        if len(scored := self.neurons.dropna(subset="correlation").nlargest(1, "correlation")):
            found["Best neuron"] = self.plot_neuron(scored["neuron"].iloc[0], scored["scan"].iloc[0])
        return found


class MeiResult(MeiRecord):
    """Most exciting inputs. A neuron whose status is not `ok` has blank images, no PNG and no activation."""

    def plot(self, most: int = 50) -> "Figure":
        """The first neurons' images, side by side."""
        if not len(self.found):
            raise UserError("No neuron has a most exciting input to draw. See the status column.")
        return Section("", pictures=gallery.pictures_of(self)[:most]).figure()


from_stored = ImageResult.from_stored  # by this name `workflows.runs` opens a run of any family
