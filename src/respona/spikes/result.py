"""The results that users get: the plain records and tables, with their figures and their ways to other tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from respona.errors import UserError, listed
from respona.io.storage import Stored
from respona.page.sections import Section, draw
from respona.spikes.plots import cluster_panels, population_panels, report
from respona.spikes.plots.averages import EventAverages
from respona.spikes.plots.mean_psths import mean_psths
from respona.spikes.plots.timing_panels import FEWEST_UNITS, timing
from respona.spikes.plots.unit_section import TERMS_CAPTION, UnitFigures
from respona.spikes.results import exports, membership, stored
from respona.spikes.results.findings import Findings
from respona.spikes.results.population import PopulationRecord

if TYPE_CHECKING:
    from respona.page.figures import JournalFigure


class Population(PopulationRecord):
    """The fraction of units that encode each term, and their mean kernels and contrasts, in all and by group."""

    def plot(self, by: str | None = None) -> "JournalFigure":
        """The fractions and the means, by one of its columns or for `all`; by default by the first."""
        groupings = {grouping.by: grouping for grouping in self.groupings}
        if by is not None and by not in groupings:
            raise UserError(f"This population is not grouped by {by!r}. Choose from {listed(groupings)}.")
        return population_panels.section(self, groupings[by] if by else self.groupings[:2][-1]).figure()


class SpikeResult(Findings):
    """What a fit found, in any number of recordings. With several, a unit is named recording/unit.

    Each plot is a Matplotlib figure, whose `numbers` are a table of all that it draws.
    """

    def population(self, by: str | Sequence[str] | None = None, *, animal: str | None = None) -> Population:
        """The units as a whole, and by each column `by` of --units or --sessions; by default by those with few values.

        `animal` is the column that names each unit's animal, or '' for conclusions about only the animals recorded. By
        default it is the one called animal, subject, mouse, rat or monkey.
        """
        return Population.of(self.records, self.settings, by, animal)

    def plot(self, unit: object = None) -> "JournalFigure":
        """A unit's kernels, tuning and contrasts, each with its verdict; by default the best predicted unit's."""
        figures = self._figures_of(unit)
        panels = figures.terms.all()
        caption = f"{figures.verdicts.of_unit} {TERMS_CAPTION}"
        return Section(f"Unit {figures.unit.name}, every term", caption, panels).figure(3 if len(panels) <= 9 else 4)

    def plot_fit(self, unit: object = None, kernel: str | None = None) -> "JournalFigure":
        """A unit around one type of event, by default the one that it encodes best.

        That is its observed and predicted PSTHs, also by each modulator, its raster, its single events and its kernels.
        For a train of pulses it is the six panels of the method's poster.
        """
        figures = self._figures_of(unit)
        types = {
            name: event_type
            for event_type in figures.event_types
            for name in (event_type, *figures.kernels_of(event_type))
        }
        if kernel is not None and (kernel := str(kernel)) not in types:
            raise UserError(f"There is no kernel {kernel!r}. The kernels are {listed(types)}.")
        return figures.in_full(types[kernel or figures.event_types[0]], kernel).figure() if types else self.plot(unit)

    def plot_units(self, by: str | None = None) -> "JournalFigure":
        """Which units encode which terms, and each kernel's heat map; with `by`, for each value of that column."""
        self.locate()
        whole = report.Report(self)
        if by is None:
            return whole.lead[0].figure()
        groups = membership.groups_of(membership.labels_of(self.records), membership.column_of(by))
        if not (sections := whole.overview.sections(f"Heat maps by {by}", report.OVERVIEW, groups)):
            raise UserError("The run has only a map, which has no heat map by group. Leave out `by`.")
        return sections[0].figure()

    def plot_conditions(self) -> "JournalFigure":
        """The mean of all units' observed and predicted PSTHs, in each condition of each modulator."""
        if (section := mean_psths(self, report.Report(self).averages_of)) is None:
            raise UserError("The run has no conditions to draw. Fit with --modulators.")
        return section.figure()

    def plot_timing(self) -> "JournalFigure":
        """The units that encode each event, sorted by their peak in half of the time and drawn from the other half."""
        whole = report.Report(self)
        if (section := timing(whole.overview, whole.averages_of)) is None:
            raise UserError(f"No event type is encoded by {FEWEST_UNITS} units, so there is no order to show.")
        return section.figure()

    def plot_clusters(self) -> "JournalFigure":
        """The responsive units' kernels by cluster, and their similarity."""
        return draw(cluster_panels.kernel_clusters(self))

    def plot_phases(self) -> "JournalFigure":
        """The tuned units' breathing-phase histograms by cluster, and their similarity."""
        return draw(cluster_panels.phase_clusters(self))

    def figures(self) -> dict[str, "JournalFigure"]:
        """Those of the report, by their titles, with the best predicted unit's."""
        whole = report.Report(self)
        found = [section.figure() for section in (*whole.lead, *whole.sections())]
        found += [self.plot_fit(), self.plot()] if whole.overview.verdicts else []
        return {figure.title: figure for figure in found}

    def _figures_of(self, unit: object) -> UnitFigures:
        part, found = self.locate(unit)
        return UnitFigures(EventAverages(part, self.settings), found)

    def phy_table(self, recording: str | None = None) -> pd.DataFrame:
        """Columns for phy's cluster view."""
        return exports.phy_table(self.records_of(recording), self.settings)

    def to_pynapple(self, recording: str | None = None) -> dict[str, Any]:
        """`spikes`, with the units table as its metadata, and each kernel's `kernels` and `amplitudes` by unit."""
        return exports.to_pynapple(self.records_of(recording), self.settings)


def from_stored(run: Stored) -> SpikeResult:
    return SpikeResult(*stored.records_of(run))
