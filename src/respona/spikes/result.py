"""The result that users get: the plain records and tables, with their figures and their ways to other tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from respona.errors import UserError, listed
from respona.io.storage import Stored
from respona.page.panels import draw
from respona.spikes.plots import cluster_panels, report
from respona.spikes.plots.unit_panels import UnitPanels
from respona.spikes.results import exports, stored
from respona.spikes.results.findings import Findings
from respona.spikes.results.population import PopulationRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Population(PopulationRecord):
    """The fraction of units that encode each term, and their mean kernels and contrasts, in all and by group."""


class SpikeResult(Findings):
    """What a fit found, in any number of recordings. With several, a unit is named recording/unit."""

    def population(self, by: str | Sequence[str] | None = None, *, animal: str | None = None) -> Population:
        """The units as a whole, and by each column `by` of --units or --sessions; by default by those with few values.

        `animal` is the column that names each unit's animal, or '' for conclusions about only the animals recorded. By
        default it is the one called animal, subject, mouse, rat or monkey.
        """
        return Population.of(self.records, self.settings, by, animal)

    def plot(self, unit: object = None) -> "Figure":
        """A unit's kernels over its rasters; by default the best predicted unit's."""
        return draw(UnitPanels(self.settings, *self.locate(unit)).kernels(), columns=5)

    def plot_fit(self, unit: object = None, kernel: str | None = None) -> "Figure":
        """The six panels of the method's poster, by default for the unit's largest kernel."""
        panels = UnitPanels(self.settings, *self.locate(unit))
        if kernel is not None and kernel not in panels.event_kernels:
            raise UserError(f"There is no kernel {kernel!r}. The kernels are {listed(panels.event_kernels)}.")
        return draw(panels.poster(kernel) or panels.kernels())

    def plot_clusters(self) -> "Figure":
        """The responsive units' kernels by cluster, and their similarity."""
        return draw(cluster_panels.kernel_clusters(self))

    def plot_phases(self) -> "Figure":
        """The tuned units' breathing-phase histograms by cluster, and their similarity."""
        return draw(cluster_panels.phase_clusters(self))

    def figures(self) -> dict[str, "Figure"]:
        """Those of the report, by their titles, with the best predicted unit's."""
        best = {"Best unit": self.plot_fit()} if any(part.fitted for part in self.records) else {}
        return {section.title: section.figure() for section in report.sections(self)} | best

    def phy_table(self, recording: str | None = None) -> pd.DataFrame:
        """Columns for phy's cluster view."""
        return exports.phy_table(self.records_of(recording), self.settings)

    def to_pynapple(self, recording: str | None = None) -> dict[str, Any]:
        """`spikes`, with the units table as its metadata, and each kernel's `kernels` and `amplitudes` by unit."""
        return exports.to_pynapple(self.records_of(recording), self.settings)


def from_stored(run: Stored) -> SpikeResult:
    return SpikeResult(*stored.records_of(run))
