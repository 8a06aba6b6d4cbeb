"""The report of a spike fit: which units respond to what, and how?"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from respona.page.html import Page
from respona.page.references import cited_in
from respona.page.sections import Section
from respona.settings import Progress, no_progress
from respona.spikes.plots import cluster_panels, methods, population_panels
from respona.spikes.plots.averages import CELLS, EventAverages
from respona.spikes.plots.mean_psths import mean_psths
from respona.spikes.plots.overview_panels import Overview
from respona.spikes.plots.timing_panels import timing
from respona.spikes.plots.unit_section import POINTS, UnitFigures
from respona.spikes.results import summary
from respona.spikes.results.findings import Findings
from respona.spikes.results.population import PopulationRecord
from respona.spikes.results.records import Part
from respona.status import OK

# What all units share, so that a page of many stays small and quick: points to draw, and bins to predict.
PAGE_POINTS, PAGE_CELLS = 2_400_000, 30_000_000
OVERVIEW = (
    "Each row is a unit, in the same order throughout: by the term that it needs most on held-out time. In the heat "
    "maps, red is more firing and blue is less, and a black edge marks the units that pass the test. Choose a row to "
    "see its unit."
)
MEANINGS = {
    "encodes": "The terms that pass their test, the most important first. ↑ is mainly more firing, and ↓ less.",
    "bits_per_spike": "How much better the model predicts held-out spikes than the baseline alone. Zero is no better.",
    "variance_explained": "The share of the held-out trace that the terms explain, beyond the baseline.",
    "p_value": "Against no term having any effect.",
    "responsive": "Whether that test passes, with false discoveries held to 5% of the responsive units.",
    "baseline_hz": "The mean rate without events.",
    "psth_explained": "The share of the PSTHs' variance, beyond noise, that the model predicts on held-out time.",
    "ks_distance": "How far the spike intervals are from the model's, from 0 to 1. Bursts raise it.",
    "cluster": "Of responsive units whose kernels have like shapes.",
    "preferred_phase": "The phase of the breath, in radians, at which events get the largest response.",
    "shared_variance": "The share of its amplitudes' variance that the other units predict.",
}
NOT_SHOWN = ["ks_p", "observed_start", "observed_stop", "recording"]  # units.csv has them


def page(result: Findings, progress: Progress = no_progress) -> Page:
    report = Report(result)
    return Page(
        title="What the units respond to" if not result.records[0].events_were_found else "The units' own events",
        summary=[
            *summary.paragraphs(result.records, result.settings),
            *filter(None, [" ".join(result.usual_population[1])]),
        ],
        notes=result.notes,
        lead=report.lead,
        sections=report.sections(),
        table_title="Units",
        order="the best predicted first" * (None not in result.scores.values()),
        table=report.table(),
        meanings=MEANINGS,
        details=report.details(progress),
        no_detail="The page has no room to draw this unit. In Python, respona.load(RUN).plot_fit(unit) does.",
        methods=(text := methods.methods(result)),
        references=cited_in(text),
        settings=result.settings.model_dump(exclude={"n_jobs"}),
        dropped=result.dropped,
    )


def population_page(result: Findings, population: PopulationRecord) -> Page:
    compared = len(population.comparisons) > 0
    return Page(
        title="The population",
        summary=[population.summary],
        lead=list(population_sections(Overview(result), population)),
        sections=[],
        table_title="Comparisons" if compared else "Fractions",
        table=population.comparisons if compared else population.fractions,
        methods=(text := methods.of_population(population)),
        references=cited_in(text),
    )


def population_sections(overview: Overview, population: PopulationRecord) -> Iterator[Section]:
    """Those of the groups, and then that of all units."""
    for grouping in population.groupings[1:]:
        yield population_panels.section(population, grouping)
        yield from overview.sections(f"Heat maps by {grouping.by}", OVERVIEW, grouping.groups)[:1]
    yield population_panels.section(population, population.groupings[0])


@dataclass(frozen=True)
class Report:
    result: Findings
    _averages: dict[int, EventAverages] = field(default_factory=dict, init=False)

    @cached_property
    def overview(self) -> Overview:
        return Overview(self.result)

    @cached_property
    def of_all_units(self) -> list[Section]:
        """The first is the main figure."""
        if not self.overview.verdicts:
            return []
        if self.result.records[0].events_were_found:
            return self.overview.sections("The shape of each unit's events", "Each row is a unit.")
        return [*self.overview.sections("Which units respond to what", OVERVIEW), *self.overview.maps()]

    @property
    def lead(self) -> list[Section]:
        return self.of_all_units[:1]

    def sections(self) -> list[Section]:
        """Those below the table."""
        result, found = self.result, self.of_all_units[1:]
        found += filter(None, [mean_psths(result, self.averages_of)])
        if (population := result.usual_population[0]) is not None:
            found += population_sections(self.overview, population)
        found += filter(None, [timing(self.overview, self.averages_of)])
        if None not in result.scores.values():
            caption = "Of the whole model, over the baseline alone. Choose a dot to see its unit."
            found.append(Section("Gain on held-out time", caption, [self.overview.gains()]))
        if cluster_panels.has_kernel_clusters(result):
            caption = "The responsive units, by the shape of their kernels. Thick lines are the clusters' means."
            found.append(Section("Kernel clusters", caption, cluster_panels.kernel_clusters(result)))
        if any(unit.phase and unit.phase.cluster for _, unit in result.all_units):
            caption = "The units with a preferred phase, by their mean amplitude in each twelfth of the breath."
            found.append(Section("Breathing-phase clusters", caption, cluster_panels.phase_clusters(result)))
        return found

    def averages_of(self, part: Part) -> EventAverages:
        cells = min(PAGE_CELLS // len(self.overview.verdicts), CELLS)
        return self._averages.setdefault(id(part), EventAverages(part, self.result.settings, cells))

    def table(self) -> pd.DataFrame:
        table = self.result.units
        is_fitted = (table["status"] == OK).to_numpy()
        encodes = np.full(len(table), None, object)
        encodes[is_fitted] = [
            (verdict.in_short if self.overview.counts else "") or None for verdict in self.overview.verdicts
        ]
        hidden = NOT_SHOWN + ["status"] * bool(is_fitted.all())
        hidden += ["cluster"] * (not cluster_panels.has_kernel_clusters(self.result))
        table = table.drop(columns=hidden, errors="ignore").rename(columns={"encodes": "unit_encodes"})
        table = table.assign(encodes=encodes)
        population = self.result.usual_population[0]
        groups = [grouping.by for grouping in population.groupings[1:]] if population else []
        first = ["unit", "encodes", *groups, "bits_per_spike", "variance_explained", "p_value", "responsive"]
        return table[list(dict.fromkeys([*(name for name in first if name in table), *table]))].iloc[self.result.ranked]

    def details(self, progress: Progress) -> Iterator[Section]:
        units = self.result.all_units
        for done, index in enumerate(self.result.ranked, start=1):
            progress("Drawing units", done, len(units))
            part, unit = units[index]
            if unit.status != OK:
                yield Section(f"Unit {unit.name}", f"It was not fitted: {unit.status}.")
            else:
                points = min(PAGE_POINTS // len(self.overview.verdicts), POINTS)
                yield UnitFigures(self.averages_of(part), unit, points).section()
